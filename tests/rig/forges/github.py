"""A stand-in for GitHub Enterprise Server, held to GitHub's own descriptions of it and of github.com."""

import json
from functools import cache

import graphql

from tests.rig import forge_tools
from tests.rig.forges.double import PAGE, Double, Refusal
from tests.rig.forges.openapi import Description

_REPO = "/repos/{owner}/{repo}"


@cache
def _descriptions():
    return [Description(file) for file in forge_tools.github_descriptions()]


@cache
def _schema():
    return graphql.build_client_schema(json.loads(forge_tools.github_graphql_schema().read_bytes()), assume_valid=True)


class GitHubDouble(Double):
    name = "GitHub"

    def __init__(self, folder):
        super().__init__(folder)
        _descriptions(), forge_tools.github_graphql_schema()

    def project(self):
        owner = self.account()
        return self.add(owner, f"{owner.name}/app")

    def api(self, method, call):
        call.headers["X-GitHub-Enterprise-Version"] = "3.19.0"
        if not call.user:
            raise Refusal(401, {"message": "Bad credentials"}, call.headers)
        if call.path == "/api/graphql":
            return 200, self._graphql(call), call.headers
        routes = {
            ("GET", "/user"): lambda call: {"login": call.user.name},
            ("GET", _REPO): self._repository,
            ("GET", _REPO + "/pulls"): self._list,
            ("POST", _REPO + "/pulls"): self._create,
            ("GET", _REPO + "/pulls/{pull_number}"): lambda call, base, n: self._pull(base.requests[int(n) - 1]),
            ("PATCH", _REPO + "/pulls/{pull_number}"): self._update,
            ("GET", _REPO + "/pulls/{pull_number}/reviews"): self._reviews,
            ("GET", _REPO + "/commits/{ref}/check-runs"): self._checks,
            ("GET", _REPO + "/commits/{ref}/status"): self._statuses,
            ("GET", _REPO + "/issues/{issue_number}"): self._issue,
        }
        template, handler, values = self.route(routes, method, call.path.removeprefix("/api/v3"))
        for description in _descriptions():
            description.check_request(method, template, call.query, call.body)
        try:
            place = [self.find("/".join(values[:2])), *values[2:]] if values else []
            status, reply = 201 if method == "POST" else 200, handler(call, *place)
        except Refusal as refusal:
            status, reply, _ = refusal.reply
        replies = [description.reply(method, template, status, reply) for description in _descriptions()]
        return status, replies[0], call.headers

    def _repository(self, call, hosted):
        parent = {"parent": {"full_name": hosted.parent.path}} if hosted.parent else {}
        return {"id": hosted.id, "full_name": hosted.path, "permissions": {"push": call.user == hosted.owner}, **parent}

    def _pull(self, pull):
        return {
            "number": pull.number,
            "html_url": f"{self.url}/{pull.base.path}/pull/{pull.number}",
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": "2025-01-01T00:00:00Z" if pull.state == "merged" else None,
            "title": pull.title,
            "body": pull.body or None,
            "draft": pull.draft,
            "head": {"ref": pull.branch, "sha": self.head(pull), "repo": {"id": pull.source.id}},
            "base": {"ref": pull.target},
        }

    def _list(self, call, base):
        wanted = call.query["state"], call.query["head"]
        pulls = [pull for pull in base.requests if (pull.state, f"{pull.source.owner.name}:{pull.branch}") == wanted]
        return [self._pull(pull) for pull in self.paged(call, pulls)]

    def _create(self, call, base):
        owner, _, branch = call.body["head"].rpartition(":")
        source, given = self.find(f"{owner}/app") if owner else base, call.body
        if len(given["body"]) > 65_536 or len(given["title"]) > 256:
            problem = "body is too long (maximum is 65536 characters)"
        elif pull := self.open(base, source, branch, given["base"], given["title"], given["body"], given["draft"]):
            return self._pull(pull)
        else:
            problem = f"A pull request already exists for {given['head']}."
        raise Refusal(422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": problem}]})

    def _update(self, call, base, number):
        base.edit(int(number), **{"target" if name == "base" else name: value for name, value in call.body.items()})
        return self._pull(base.requests[int(number) - 1])

    def _reviews(self, call, base, number):
        said = [("bob", "CHANGES_REQUESTED", "Settled"), ("bob", "APPROVED", "Good"), ("cy", "DISMISSED", "Settled")]
        said += [("reviewer", "CHANGES_REQUESTED", text) for text in base.requests[int(number) - 1].reviews]
        reviews = [
            {"id": at, "user": {"login": who}, "state": state, "body": text}
            for at, (who, state, text) in enumerate(said)
        ]
        return self.paged(call, reviews)

    def _checks(self, call, base, commit):
        runs = [("passing", "success"), ("running", None)]
        runs += [(name, "failure") for failed, name in self.failures[::2] if failed == commit]
        return {
            "check_runs": self.paged(call, [{"id": at, "name": n, "conclusion": c} for at, (n, c) in enumerate(runs)])
        }

    def _statuses(self, call, base, commit):
        failed = [{"context": name, "state": "failure"} for failed, name in self.failures[1::2] if failed == commit]
        return {"statuses": self.paged(call, [{"context": "passing", "state": "success"}] * 2 + failed)}

    def _issue(self, call, base, number):
        return dict(zip(["title", "body"], base.issues[int(number) - 1], strict=True))

    def _graphql(self, call):
        def threads(pull, first, after="0"):
            end, nodes = int(after) + min(first, PAGE), []
            for at, (path, line, text, resolved) in list(enumerate(pull.threads))[int(after) : end]:
                comment = {"id": f"C{at}", "body": text, "url": self.url, "state": "SUBMITTED", "author": None}
                nodes.append({"isResolved": resolved, "path": path, "line": line, "comments": {"nodes": [comment]}})
            return {"nodes": nodes, "pageInfo": {"hasNextPage": end < len(pull.threads), "endCursor": str(end)}}

        def repository(_, owner, name, **defaults):
            pulls = self.find(f"{owner}/{name}").requests
            return {
                "pullRequest": lambda _, number: {"reviewThreads": lambda _, **page: threads(pulls[number - 1], **page)}
            }

        root = {"repository": repository}
        result = graphql.graphql_sync(_schema(), call.body["query"], root, variable_values=call.body["variables"])
        assert not result.errors, result.errors
        return result.formatted
