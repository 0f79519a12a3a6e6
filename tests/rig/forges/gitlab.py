"""A stand-in for GitLab under a sub-path. GitLab's OpenAPI description is in no package, so it is held to Gitbeaker's:
the routes that this client calls, and the names in its declarations of parameters and replies."""

import re
from functools import cache

from tests.rig import forge_tools
from tests.rig.forges.double import Double, Refusal

_PULL = "/projects/{id}/merge_requests/{iid}"
# Fields that GitLab's own entities expose (lib/api/entities/note.rb and project.rb), and that Gitbeaker leaves out.
_UNDECLARED = {"resolved", "forked_from_project"}
_PAGING = {"page", "per_page"}


@cache
def _source(name):
    return (forge_tools.gitbeaker() / name).read_text()


@cache
def _names(declared):
    """Of an interface or a type, with those of the ones that it is built from."""
    found = re.search(rf"^(?:interface|type) {declared}\b(.*?)^(?=\w)", _source("index.d.ts"), re.S | re.M)
    assert found, declared
    names = {*re.findall(r"(\w+)\??:", found[1]), *re.findall(r"'(\w+)'", found[1])}
    parents = re.findall(r"(?:extends|=) (\w+Schema)", found[1].partition("\n")[0])
    return {re.sub("[A-Z]", lambda upper: f"_{upper[0].lower()}", name) for name in names}.union(*map(_names, parents))


def _shaped(declared, **values):
    assert not (unknown := set(values) - _names(declared) - _UNDECLARED), f"{declared} lacks {unknown}"
    return values


def _check_route(template):
    # It builds these two from a resource's type and a prefix.
    generic = {_PULL + "/discussions": "{id}/{type}/{iid}/discussions", "/user": None}
    if route := generic.get(template, template[1:]):
        assert re.search("`" + re.sub(r"\{\w+\}", r"\\$\\{[\\w.]+\\}", route) + "`", _source("index.js")) or re.search(
            r"`\$\{prefix\}" + route.rpartition("/")[2] + "`", _source("index.js")
        ), template


class GitLabDouble(Double):
    name, prefix, separator = "GitLab", "/gitlab", "/-"

    def __init__(self, folder):
        super().__init__(folder)
        _source("index.js")

    def project(self):
        return self.add(self.account(), f"group/subgroup-{next(self.ids)}/app")

    def api(self, method, call):
        if not call.path.startswith("/api/v4/"):
            raise Refusal(404, {"error": "404 Not Found"})
        if not call.user:
            raise Refusal(401, {"message": "401 Unauthorized"})
        routes = {
            ("GET", "/user"): lambda call: _shaped("UserSchema", username=call.user.name),
            ("GET", "/projects/{id}"): self._project,
            ("GET", "/projects/{id}/merge_requests"): self._list,
            ("POST", "/projects/{id}/merge_requests"): self._create,
            ("GET", _PULL): lambda call, base, number: self._pull(base.requests[int(number) - 1]),
            ("PUT", _PULL): self._update,
            ("GET", _PULL + "/discussions"): self._discussions,
            ("GET", "/projects/{id}/repository/commits/{sha}/statuses"): self._statuses,
            ("GET", "/projects/{id}/issues/{iid}"): self._issue,
        }
        template, handler, values = self.route(routes, method, call.path.removeprefix("/api/v4"))
        _check_route(template)
        assert set(call.query) - _PAGING <= (_names("AllMergeRequestsOptions") if handler == self._list else set())
        reply = handler(call, *map(self.find, values[:1]), *values[1:])
        return 201 if method == "POST" else 200, reply, call.headers

    def _project(self, call, hosted):
        access = {"project_access": {"access_level": 30 if call.user == hosted.owner else 20}, "group_access": None}
        parent = {"forked_from_project": {"path_with_namespace": hosted.parent.path}} if hosted.parent else {}
        return _shaped("ProjectSchema", id=hosted.id, path_with_namespace=hosted.path, permissions=access, **parent)

    def _pull(self, pull):
        head = self.head(pull)
        return _shaped(
            "ExpandedMergeRequestSchema",
            iid=pull.number,
            web_url=f"{self.url}/{pull.base.path}/-/merge_requests/{pull.number}",
            state="opened" if pull.state == "open" else pull.state,
            title="Draft: " * pull.draft + pull.title,
            description=pull.body or None,
            source_project_id=pull.source.id,
            source_branch=pull.branch,
            target_branch=pull.target,
            sha=head,
            head_pipeline=_shaped("PipelineSchema", project_id=pull.source.id, sha=head, web_url=self.url),
        )

    def _list(self, call, base):
        assert call.query["state"] == "opened"
        pulls = [pull for pull in base.requests if (pull.state, pull.branch) == ("open", call.query["source_branch"])]
        return [self._pull(pull) for pull in self.paged(call, pulls)]

    def _create(self, call, source):
        given = dict(call.body)
        branch, target = given.pop("source_branch"), given.pop("target_branch")
        base = self.find(str(_shaped("CreateMergeRequestOptions", **given)["target_project_id"]))
        title = given["title"].removeprefix("Draft: ")
        if not (pull := self.open(base, source, branch, target, title, given["description"], title != given["title"])):
            raise Refusal(409, {"message": ["Another open merge request already exists for this source branch: !1"]})
        return self._pull(pull)

    def _update(self, call, base, number):
        given, pull = _shaped("EditMergeRequestOptions", **call.body), base.requests[int(number) - 1]
        pull.body, pull.target = given.get("description", pull.body), given.get("target_branch", pull.target)
        if title := given.get("title"):
            pull.title, pull.draft = title.removeprefix("Draft: "), title.startswith("Draft: ")
        return self._pull(pull)

    def _discussions(self, call, base, number):
        pull, author = base.requests[int(number) - 1], {"username": "reviewer"}
        notes = [{"body": "added 1 commit", "system": True, "resolvable": False}]
        notes += [{"body": text, "system": False, "resolvable": True, "resolved": False} for text in pull.reviews]
        for path, line, text, resolved in pull.threads:
            at = _shaped("DiscussionNotePositionTextSchema", new_path=path, new_line=line)
            notes.append({"body": text, "system": False, "resolvable": True, "resolved": resolved, "position": at})
        notes = [_shaped("MergeRequestDiscussionNoteSchema", id=at, author=author, **n) for at, n in enumerate(notes)]
        return self.paged(call, [_shaped("DiscussionSchema", notes=[note]) for note in notes])

    def _statuses(self, call, source, commit):
        jobs = [("passing", "success", False), ("optional", "failed", True)]
        jobs += [(name, "failed", False) for failed, name in self.failures if failed == commit]
        blank = {"description": None, "target_url": None}
        fields = ({"id": at, "name": n, "status": s, "allow_failure": a} for at, (n, s, a) in enumerate(jobs))
        return self.paged(call, [_shaped("CommitStatusSchema", **each, **blank) for each in fields])

    def _issue(self, call, base, number):
        title, body = base.issues[int(number) - 1]
        return _shaped("IssueSchema", title=title, description=body)
