"""A member's checkout and a host's store, with commits made straight in the store."""

import os
from typing import NamedTuple

import pytest

from plait_integration.checkout import Checkout
from plait_integration.combining.combine import Writer, combine
from plait_integration.combining.resolutions import record
from plait_integration.store import Store
from tests.rig import repos


class Entry(NamedTuple):
    mode: str
    content: str


class Project:
    def __init__(self, folder, files):
        self.repo = repos.make_repo(folder / "my repo", files)
        self.checkout = Checkout.find(self.repo)
        self.store = Store.open(folder / "store")
        self.base = self.checkout.head()
        assert self.store.take(self.checkout, self.base)

    def writer(self, name, files, start=None):
        start = start or self.base
        return Writer(name, start, self.store.commit(edited(self.store, start, files), [start], name))

    def combine(self, *writers, resolutions=()):
        return combine(self.store, self.base, writers, resolutions)

    def resolve(self, combined, files):
        return record(self.store, combined.conflict.commit, edited(self.store, combined.conflict.commit, files))

    def files(self, commit):
        entries = [line.split(b"\t", 1) for line in self.store.git.records("ls-tree", "-r", "-z", commit)]
        contents = self.store.read([entry.split()[2].decode() for entry, _ in entries])
        return {os.fsdecode(path): os.fsdecode(content) for (_, path), content in zip(entries, contents, strict=True)}


def edited(store, commit, files):
    """The commit's tree with text, bytes or an Entry by path; None deletes."""
    with store.scratch() as folder:
        git = store.git.having(GIT_INDEX_FILE=folder / "index")
        git.run("read-tree", commit)
        records = []
        for path, file in files.items():
            mode, content = file if isinstance(file, Entry) else ("100644", file)
            if content is None:
                mode, blob = "0", "0" * len(commit)
            else:
                blob = git.text("hash-object", "-w", "--stdin", input=os.fsencode(content))
            records.append(f"{mode} {blob}\t".encode() + os.fsencode(path) + b"\0")
        git.run("update-index", "-z", "--index-info", input=b"".join(records))
        return git.text("write-tree")


def numbered(count=20, **replaced):
    """Distinct lines, such as numbered(l3="new") for a file whose third line differs."""
    return "".join(replaced.get(f"l{n}", f"line {n}") + "\n" for n in range(1, count + 1))


def on_disk(folder):
    """Every file under a folder with its content, to show that nothing changed."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def new_member(monkeypatch, folder):
    """Git as a member who has configured nothing."""
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_")) or name == "EMAIL"]:
        monkeypatch.delenv(name)
    (folder / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder / "home"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


def shared_project(tmp_path_factory, files):
    """The body of a fixture that outlasts one test, and so cannot have `monkeypatch`."""
    folder = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as monkeypatch:
        new_member(monkeypatch, folder)
        yield Project(folder, files)
