"""A member with a finished work of two writers."""

from dataclasses import replace

import pytest

from plait_integration.checkout import Checkout
from plait_integration.publishing.publish import Request, Step, plan, publish
from plait_integration.store import Store
from plait_proto.errors import PlaitError
from tests.rig.repos import commit, git
from tests.rig.stores import Project, new_member, numbered


class Member(Project):
    def __init__(self, folder, monkeypatch):
        new_member(monkeypatch, folder)
        self.folder, self.home, self.record = folder, folder / "home", folder / "record"
        (self.home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.invalid\n")
        super().__init__(folder, {"a": numbered(), ".github/PULL_REQUEST_TEMPLATE.md": "- [ ] Tested\n"})
        self.work(api={"a": numbered(l1="api")}, docs={"b": "docs\n"})

    def join(self, forge):
        """A new repository there becomes the origin, and git can sign in to it."""
        hosted = forge.project()
        hosted.adopt(self.repo)
        hosted.sign_in(self.home)
        return hosted

    def plain_remote(self):
        git(self.folder, "clone", "--bare", self.repo, "remote.git")
        git(self.repo, "remote", "add", "origin", self.folder / "remote.git")
        return self.folder / "remote.git"

    def move_to(self, repo):
        self.repo, self.checkout, self.store = repo, Checkout.find(repo), Store.open(self.folder / "other store")
        self.base = self.checkout.head()

    def teammate(self, files, branch="main"):
        """Someone else pushes a commit to the plain remote."""
        if not (clone := self.folder / "teammate").exists():
            git(self.folder, "clone", "-b", branch, "remote.git", clone)
        pushed = commit(clone, files)
        git(clone, "push", "origin", f"HEAD:{branch}")
        return pushed

    def work(self, base=None, **writers):
        """Each writer's files, on top of the last one's."""
        base = last = base or self.base
        self.store.take(self.checkout, base)
        steps = [
            Step(name, last := self.writer(name, files, last).commit, f"Did {name}.") for name, files in writers.items()
        ]
        self.request = Request("w1", "Add rate limits", base, steps, last, ["tests: passed"], "main")

    def plan(self, **changes):
        return plan(self.store, self.checkout, replace(self.request, **changes))

    def publish(self, **changes):
        return publish(self.store, self.checkout, replace(self.request, **changes), self.record)

    def refusal(self, **changes):
        with pytest.raises(PlaitError) as raised:
            self.publish(**changes)
        assert raised.value.hint
        return raised.value

    def tree(self):
        return self.store.git.text("rev-parse", f"{self.request.result}^{{tree}}")
