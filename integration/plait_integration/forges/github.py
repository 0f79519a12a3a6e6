"""GitHub, GitHub Enterprise Cloud and GitHub Enterprise Server."""

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import httpx2

from plait_integration.forges.api import MOST_PAGES
from plait_integration.forges.forge import Forge, Proposal, Pull, Repository, joined, tool_says
from plait_proto.errors import refused
from plait_proto.publishing import Remark

# The REST API does not say which threads are resolved.
_THREADS = """
query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) {
      reviewThreads(first: 50, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { isResolved path line comments(first: 100) { nodes { id body url state author { login } } } }
      }
    }
  }
}
"""
_FAILED = ("failure", "error", "timed_out", "action_required", "startup_failure")


class GitHubLike(Forge):
    """What Gitea's API has in common with GitHub's, on which it was modelled."""

    def whoami(self) -> str:
        return str(self.api.get("/user")["login"])

    def repository(self, path: str) -> Repository:
        found = self.api.get(f"/repos/{path}")
        can_push = (found.get("permissions") or {}).get("push", True)
        return Repository(found["full_name"], found["id"], can_push, (found.get("parent") or {}).get("full_name"))

    def pull(self, base: Repository, number: int) -> Pull:
        return self._pull(self.api.get(f"/repos/{base.path}/pulls/{number}"))

    def update(self, base: Repository, pull: Pull, title: str | None, body: str | None, target: str | None) -> None:
        self.api.send("PATCH", f"/repos/{base.path}/pulls/{pull.number}", title=title, body=body, base=target)

    def issue(self, path: str, number: int) -> tuple[str, str]:
        found = self.api.get(f"/repos/{path}/issues/{number}")
        return found["title"], found.get("body") or ""

    def new_pull_url(self, base: str, head: str, branch: str, target: str) -> str:
        return f"{self.site.url}/{base}/compare/{quote(target)}...{quote(self._label(base, head, branch), '/:')}"

    def _label(self, base: str, head: str, branch: str) -> str:
        return branch if head == base else f"{head.partition('/')[0]}:{branch}"

    def _create(self, base: Repository, head: Repository, proposal: Proposal, **more: object) -> Pull:
        source = self._label(base.path, head.path, proposal.branch)
        fields = {"head": source, "base": proposal.target, "title": proposal.title, "body": proposal.body, **more}
        return self._pull(self.api.send("POST", f"/repos/{base.path}/pulls", **fields))

    def _pull(self, found: Any) -> Pull:
        head = found["head"]
        return Pull(
            found["number"],
            found["html_url"],
            "merged" if found["merged_at"] else found["state"],
            found["title"],
            found["body"] or "",
            found.get("draft", False),
            (head["repo"] or {}).get("id"),
            head["ref"],
            found["base"]["ref"],
            head["sha"],
        )

    def _statuses(self, base: Repository, pull: Pull, state: str, **query: int) -> Iterator[Remark]:
        for each in self.api.pages(f"/repos/{base.path}/commits/{pull.head}/status", "statuses", **query):
            if each[state] in _FAILED:
                text = joined(f"{each['context']}: {each[state]}", each["description"])
                yield Remark(f"status-{each['id']}", each["context"], text, url=each["target_url"] or None)

    def _standing(self, reviews: list[Any]) -> Iterator[Remark]:
        """An approval settles what its author said before it."""
        approved = {login(each["user"]): at for at, each in enumerate(reviews) if each["state"] == "APPROVED"}
        for at, each in enumerate(reviews):
            author, objects = login(each["user"]), "CHANGES" in each["state"]
            said = each["body"] or ("Changes are requested." if objects else "")
            stands = (objects or "COMMENT" in each["state"]) and not each.get("dismissed")
            if said and stands and at > approved.get(author, -1):
                yield Remark(f"review-{each['id']}", author, said, url=each["html_url"])


class GitHub(GitHubLike):
    name = "GitHub"
    hosts = r"github\.com|[^.]+\.ghe\.com"
    probe = "/api/v3/meta"
    sign_in_hint = "Run `gh auth login --hostname {host}`"

    @staticmethod
    def recognises(answer: httpx2.Response) -> bool:
        return "x-github-enterprise-version" in answer.headers or "x-github-request-id" in answer.headers

    def api_root(self) -> str:
        hosted = re.fullmatch(self.hosts, self.site.host)
        return f"https://api.{self.site.host}" if hosted else f"{self.site.url}/api/v3"

    def tool_token(self) -> str:
        host = self.site.authority
        env = {"GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false"}
        # gh gives these variables' tokens for whichever host it is asked about.
        if os.environ.get("GH_HOST", "github.com").lower() != host:
            env |= dict.fromkeys(["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"], "")
            env |= dict.fromkeys(["GH_TOKEN", "GITHUB_TOKEN"] if host != "github.com" else [], "")
        return tool_says("gh", "auth", "token", "--hostname", host, env=env)

    def open_pulls(self, base: Repository, head: Repository, branch: str) -> Iterator[Pull]:
        query = {"state": "open", "head": f"{head.owner}:{branch}"}
        return map(self._pull, self.api.pages(f"/repos/{base.path}/pulls", **query))

    def create(self, base: Repository, head: Repository, proposal: Proposal) -> Pull:
        # The owner's name alone is not enough where one organisation has both repositories.
        sibling = head.path if head != base and head.owner == base.owner else None
        return self._create(base, head, proposal, draft=proposal.draft, head_repo=sibling)

    def failing(self, base: Repository, pull: Pull) -> Iterator[Remark]:
        for run in self.api.pages(f"/repos/{base.path}/commits/{pull.head}/check-runs", "check_runs", per_page=100):
            if run["conclusion"] in _FAILED:
                output = run["output"]
                text = joined(f"{run['name']}: {run['conclusion']}", output["title"], output["summary"], output["text"])
                yield Remark(f"check-{run['id']}", run["name"], text, url=run["html_url"])
        yield from self._statuses(base, pull, "state", per_page=100)

    def comments(self, base: Repository, pull: Pull) -> Iterator[Remark]:
        yield from self._standing(list(self.api.pages(f"/repos/{base.path}/pulls/{pull.number}/reviews", per_page=100)))
        for thread in self._threads(base, pull):
            for each in [] if thread["isResolved"] else thread["comments"]["nodes"]:
                if each["state"] != "PENDING":
                    author = login(each["author"])
                    yield Remark(each["id"], author, each["body"], thread["path"], thread["line"], each["url"])

    def _threads(self, base: Repository, pull: Pull) -> Iterator[Any]:
        variables = {"owner": base.owner, "name": base.path.partition("/")[2], "number": pull.number}
        url = f"{self.api.root.removesuffix('/v3')}/graphql"
        for _ in range(MOST_PAGES):
            reply = self.api.send("POST", url, query=_THREADS, variables=variables)
            if reply.get("errors"):
                said = self.api.quoted(reply["errors"][0]["message"])
                raise refused(f"{self.api.host} answered: {said}", "Check that your token may read pull requests.")
            threads = reply["data"]["repository"]["pullRequest"]["reviewThreads"]
            yield from threads["nodes"]
            if not threads["pageInfo"]["hasNextPage"]:
                return
            variables["after"] = threads["pageInfo"]["endCursor"]


def login(user: Any) -> str:
    return str(user["login"]) if user else "ghost"
