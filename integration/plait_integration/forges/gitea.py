"""Gitea, and Forgejo, which keeps its API."""

import re
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import httpx2

from plait_integration.forges.forge import Proposal, Pull, Repository
from plait_integration.forges.github import GitHubLike, login
from plait_proto.publishing import Remark

_DRAFT = re.compile(r"^(WIP:|\[WIP\])\s*", re.I)


class Gitea(GitHubLike):
    name = "Gitea"
    hosts = r"codeberg\.org|gitea\.com"
    probe = "/api/v1/version"
    sign_in_hint = "Give git's credential helper a token for {host} (write:repository, read:user, read:issue)"

    @staticmethod
    def recognises(answer: httpx2.Response) -> bool:
        return bool(re.match(r'\{"version":"[^"]*"\}|\{"message":"Only signed in user', answer.text))

    def api_root(self) -> str:
        return f"{self.site.url}/api/v1"

    def authorization(self, user: str, secret: str) -> str:
        # In this form it takes a password as well as a token.
        return f"Basic {b64encode(f'{user}:{secret}'.encode()).decode()}"

    def open_pulls(self, base: Repository, head: Repository, branch: str) -> Iterator[Pull]:
        return map(self._pull, self.api.pages(f"/repos/{base.path}/pulls", state="open", limit=50))

    def create(self, base: Repository, head: Repository, proposal: Proposal) -> Pull:
        return self._create(base, head, proposal, title="WIP: " * proposal.draft + proposal.title)

    def update(self, base: Repository, pull: Pull, title: str | None, body: str | None, target: str | None) -> None:
        super().update(base, pull, title and "WIP: " * pull.draft + title, body, target)

    def failing(self, base: Repository, pull: Pull) -> Iterator[Remark]:
        return self._statuses(base, pull, "status", limit=50)

    def comments(self, base: Repository, pull: Pull) -> Iterator[Remark]:
        path = f"/repos/{base.path}/pulls/{pull.number}/reviews"
        reviews = list(self.api.pages(path, limit=50))
        yield from self._standing(reviews)
        threads: dict[tuple[str, int, int], list[Any]] = {}
        for review in reviews:
            if review["comments_count"] and review["state"] != "PENDING":
                for each in self.api.get(f"{path}/{review['id']}/comments"):
                    threads.setdefault((each["path"], each["position"], each["original_position"]), []).append(each)
        for (file, line, _), thread in threads.items():
            # Resolving a conversation marks only its first comment.
            for each in [] if any(each["resolver"] for each in thread) else thread:
                author = login(each["user"])
                yield Remark(f"comment-{each['id']}", author, each["body"], file, line or None, each["html_url"])

    def _pull(self, found: Any) -> Pull:
        title, marks = _DRAFT.subn("", found["title"])
        # Once the branch is deleted, only the label still names it.
        return replace(super()._pull(found), title=title, draft=bool(marks), branch=found["head"]["label"])
