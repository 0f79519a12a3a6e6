"""GitLab, hosted or self-managed. Its name for a pull request is merge request."""

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

import httpx2

from plait_integration.forges.addresses import Address
from plait_integration.forges.forge import Forge, Proposal, Pull, Repository, joined, tool_says
from plait_proto.publishing import Remark, State

_DRAFT = re.compile(r"^(Draft:|\[Draft\]|\(Draft\))\s*", re.I)
_DEVELOPER = 30
_STATES: dict[str, State] = {"merged": "merged", "closed": "closed"}


class GitLab(Forge):
    name = "GitLab"
    hosts = r"gitlab\.com"
    probe = "/api/v4/version"
    has_subgroups = True
    sign_in_hint = "Run `glab auth login --hostname {host}`"

    @staticmethod
    def recognises(answer: httpx2.Response) -> bool:
        return answer.status_code == 401 and '"401 Unauthorized"' in answer.text

    def api_root(self) -> str:
        return f"{self.site.url}/api/v4"

    def tool_token(self) -> str:
        host, usual = self.site.authority, os.environ.get("GITLAB_HOST") or "gitlab.com"
        env = {"GLAB_CHECK_UPDATE": "false", "GLAB_SEND_TELEMETRY": "false"}
        ask = ("glab", "config", "get", "token")
        if Address.parse(usual if "://" in usual else f"https://{usual}").authority == host:
            return tool_says(*ask, "--host", host, env=env)
        # glab gives these variables' tokens, and one that is set for no host, for whichever host it is asked about.
        env |= dict.fromkeys(["GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "OAUTH_TOKEN"], "")
        token = tool_says(*ask, "--host", host, env=env)
        return token if token and token != tool_says(*ask, env=env) else ""

    def whoami(self) -> str:
        return str(self.api.get("/user")["username"])

    def repository(self, path: str) -> Repository:
        found = self.api.get(f"/projects/{quote(path, '')}")
        levels = [access["access_level"] for access in (found.get("permissions") or {}).values() if access]
        can_push = max(levels, default=0) >= _DEVELOPER
        parent = (found.get("forked_from_project") or {}).get("path_with_namespace")
        return Repository(found["path_with_namespace"], found["id"], can_push, parent)

    def pull(self, base: Repository, number: int) -> Pull:
        return _pull(self.api.get(f"/projects/{base.id}/merge_requests/{number}"))

    def open_pulls(self, base: Repository, head: Repository, branch: str) -> Iterator[Pull]:
        return map(_pull, self.api.pages(f"/projects/{base.id}/merge_requests", state="opened", source_branch=branch))

    def create(self, base: Repository, head: Repository, proposal: Proposal) -> Pull:
        created = self.api.send(
            "POST",
            f"/projects/{head.id}/merge_requests",
            source_branch=proposal.branch,
            target_branch=proposal.target,
            target_project_id=base.id,
            title="Draft: " * proposal.draft + proposal.title,
            description=proposal.body,
        )
        return _pull(created)

    def update(self, base: Repository, pull: Pull, title: str | None, body: str | None, target: str | None) -> None:
        path = f"/projects/{base.id}/merge_requests/{pull.number}"
        self.api.send(
            "PUT", path, title=title and "Draft: " * pull.draft + title, description=body, target_branch=target
        )

    def failing(self, base: Repository, pull: Pull) -> Iterator[Remark]:
        # The pipeline may be a fork's, or run on a trial merge and not on the head itself.
        if pipeline := self.api.get(f"/projects/{base.id}/merge_requests/{pull.number}").get("head_pipeline"):
            path = f"/projects/{pipeline['project_id']}/repository/commits/{pipeline['sha']}/statuses"
            for each in self.api.pages(path, per_page=100):
                if each["status"] == "failed" and not each["allow_failure"]:
                    text = joined(f"{each['name']}: failed", each["description"])
                    yield Remark(
                        f"status-{each['id']}", each["name"], text, url=each["target_url"] or pipeline["web_url"]
                    )

    def comments(self, base: Repository, pull: Pull) -> Iterator[Remark]:
        for thread in self.api.pages(f"/projects/{base.id}/merge_requests/{pull.number}/discussions", per_page=100):
            for note in thread["notes"]:
                if note["resolvable"] and not note["resolved"] and not note["system"]:
                    at, url = note.get("position") or {}, f"{pull.url}#note_{note['id']}"
                    author = note["author"]["username"]
                    yield Remark(
                        f"note-{note['id']}", author, note["body"], at.get("new_path"), at.get("new_line"), url
                    )

    def issue(self, path: str, number: int) -> tuple[str, str]:
        found = self.api.get(f"/projects/{quote(path, '')}/issues/{number}")
        return found["title"], found["description"] or ""

    def new_pull_url(self, base: str, head: str, branch: str, target: str) -> str:
        query = urlencode({"merge_request[source_branch]": branch, "merge_request[target_branch]": target})
        return f"{self.site.url}/{head}/-/merge_requests/new?{query}"


def _pull(found: Any) -> Pull:
    title, marks = _DRAFT.subn("", found["title"])
    return Pull(
        found["iid"],
        found["web_url"],
        _STATES.get(found["state"], "open"),
        title,
        found["description"] or "",
        bool(marks),
        found["source_project_id"],
        found["source_branch"],
        found["target_branch"],
        found["sha"],
    )
