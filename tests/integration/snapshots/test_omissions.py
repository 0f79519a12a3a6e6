"""What stays behind, and how it is named."""

import os
import socket

import pytest

from plait_integration.snapshots import rules
from plait_proto.errors import PlaitError
from tests.rig.copies import Host, files_of, omitted, run_unprivileged
from tests.rig.repos import git, write

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nY2FuYXJ5\n-----END OPENSSH PRIVATE KEY-----\n"


def test_new_secrets_stay_behind_and_are_named(host):
    copy = host.take()
    secrets = dict.fromkeys([".env", "app/.env.local", "prod.env", "id_ed25519", ".aws/credentials"], "canary")
    secrets |= {"deploy": KEY, "sa.json": '{"type": "x", "private_key": "-----BEGIN PRIVATE KEY-----\\n"}'}
    secrets |= {".npmrc": "//registry.invalid/:_authToken=canary\n"}
    public = dict.fromkeys([".env.example", ".env.local.sample", ".env.template", "env.py", "id_rsa.pub"], "x")
    public |= {"keys.py": f'KEY = """{KEY}"""', "secrets.py": "x", "web/.npmrc": "_authToken=${TOKEN}\n", ".env.ts": ""}
    write(copy.path, secrets | public)
    snapshot = copy.snapshot()
    assert set(host.changed(copy.start, snapshot)) == set(public)
    assert omitted(snapshot) == set(secrets)
    assert "canary" not in git(host.store.path, "cat-file", "--batch-all-objects", "--batch")


def test_an_ignored_secret_does_not_travel_when_the_agent_edits_gitignore(tmp_path):
    host = Host(tmp_path, {".gitignore": ".env\n"})
    copy = host.take()
    write(copy.path, {".env": "canary"})
    assert copy.snapshot().omissions == []
    write(copy.path, {".gitignore": "!.env\n"})
    assert host.changed(copy.start, copy.snapshot()) == {".gitignore": "M"}


def test_committed_fixtures_that_look_like_secrets_can_be_edited_and_moved(tmp_path):
    host = Host(tmp_path, {".env": "A=1", "test.key": KEY})
    copy = host.take()
    write(copy.path, {".env": "A=2", "test.key": None, "fixtures/test.key": KEY})
    assert host.tree(copy.snapshot().commit) == files_of(copy.path)


def test_what_only_the_member_ignores_stays_behind_and_is_named_unless_it_is_junk(host, tmp_path):
    write(host.repo, {".git/info/exclude": "private.txt\nnotes/"})
    write(tmp_path, {".config/git/ignore": ".DS_Store\n*.mine\n"})
    copy = host.take()
    write(copy.path, dict.fromkeys(["private.txt", "notes/a/b", "src/x.mine", ".DS_Store", "x.log"], "x"))
    assert git(copy.path, "status", "--porcelain") == ""
    write(copy.path, {".git/info/exclude": ""})
    snapshot = copy.snapshot()
    assert (snapshot.files, omitted(snapshot)) == (0, {"private.txt", "notes/", "src/x.mine"})


def test_an_asset_travels_while_huge_special_and_countless_files_are_named(host, monkeypatch):
    copy = host.take()
    write(copy.path, {"asset": os.urandom(20 << 20), "web/src/app.js": "app", "sparse": ""})
    os.truncate(copy.path / "sparse", 2 << 30)
    os.mkfifo(copy.path / "src/pipe")
    monkeypatch.chdir(copy.path)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    for package in range(21):
        folder = f"web/node_modules/p{package}"
        os.makedirs(folder)
        for number in range(1000):
            os.link("web/src/app.js", f"{folder}/{number}.js")
    snapshot = copy.snapshot()
    assert set(host.changed(copy.start, snapshot)) == {"asset", "web/src/app.js"}
    assert {omission.path: omission.why for omission in snapshot.omissions} == {
        "sparse": "larger than 1 GiB",
        "src/pipe": "a FIFO, socket or device",
        "socket": "a FIFO, socket or device",
        "web/node_modules/": "more than 20,000 new files",
    }
    assert not [*host.store.path.rglob("tmp_*"), *host.store.path.glob("tmp/*")]


def test_past_the_total_size_the_largest_new_files_stay_behind(host, monkeypatch):
    monkeypatch.setattr(rules, "TOTAL_LIMIT", 1000)
    copy = host.take()
    write(copy.path, {"src/dump": "x" * 900, "src/new.py": "x" * 200} | {f"data/{n}": "x" * 400 for n in range(5)})
    snapshot = copy.snapshot()
    assert (host.changed(copy.start, snapshot), omitted(snapshot)) == ({"src/new.py": "A"}, {"data/", "src/dump"})


def test_many_omissions_are_told_by_folder(host):
    copy = host.take()
    write(copy.path, {f"keys/{n}/id_rsa": "" for n in range(50)})
    assert omitted(copy.snapshot()) == {"keys/"}
    write(copy.path, {f"{n}.env": "" for n in range(50)})
    assert len(copy.snapshot().omissions) == 21


def test_a_tracked_file_that_cannot_travel_blocks_and_is_not_deleted(host):
    copy = host.take()
    os.truncate(copy.path / "a.txt", (1 << 30) + 1)
    (copy.path / "b.txt").unlink()
    os.mkfifo(copy.path / "b.txt")
    snapshot = copy.snapshot()
    assert (snapshot.files, omitted(snapshot, blocking=True)) == (0, {"a.txt", "b.txt"})


def test_unreadable_files_are_named_and_block_when_they_are_tracked(host, tmp_path):
    code = """
copy = host.take()
for name in "a.txt", "new":
    (copy.path / name).write_text("edit")
(copy.path / "closed").mkdir()
for name in "a.txt", "new", "src", "closed", ".git":
    (copy.path / name).chmod(0)
snapshot = copy.snapshot()
assert (snapshot.files, omitted(snapshot, True), omitted(snapshot)) == (0, {"a.txt", "src/"}, {"new", "closed/"})
host.copies.release("a")
assert everything(host.take().path) == everything(host.repo)
"""
    run_unprivileged(tmp_path, code)


def test_a_fifo_that_git_would_read_is_an_error_rather_than_a_hang(host):
    copy = host.take()
    os.mkfifo(copy.path / "src/.gitignore")
    with pytest.raises(PlaitError, match=r"src/\.gitignore is a FIFO"):
        copy.snapshot()
