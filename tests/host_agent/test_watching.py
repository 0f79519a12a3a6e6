import asyncio
import os
import shutil
import subprocess
import tempfile
import threading
from contextlib import aclosing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from watchfiles import _rust_notify

from plait_host_agent.holdings import copies, watching, writes
from plait_host_agent.holdings.copies import Copy, remove_tree
from plait_integration.snapshots import blobs, rules
from plait_proto.errors import PlaitError
from tests.rig.copies import Host, everything, files_of
from tests.rig.repos import git, write

FILES = {"a": "a\n", "d/a": "da\n", "d/d/b": "ddb\n", ".gitignore": "*.log\nnode_modules/\n"}
KEY = "-----BEGIN PRIVATE KEY-----\nnot one\n-----END PRIVATE KEY-----\n"
NEVER = 10**6


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(copies, "DISK_RESERVE", 0)
    monkeypatch.setattr(watching, "START_SECONDS", 0)
    monkeypatch.setattr(watching, "SHARE", 1)
    # Without the safety net, only the watcher can show a change.
    for name in "AFTER_WRITES", "UNWATCHED", "IDLE":
        monkeypatch.setattr(watching, name, NEVER)
    return Host(tmp_path, FILES)


@pytest.fixture
def looks(monkeypatch):
    """For each rolling snapshot, the paths that it was told of, or None if it looked at all."""
    told, snapshot = [], Copy.snapshot

    def noted(copy, author=None, trail=None):
        if trail:
            told.append(trail.suspects)
        return snapshot(copy, author, trail)

    monkeypatch.setattr(Copy, "snapshot", noted)
    return told


@pytest.fixture
async def watched(host):
    """A copy that is being watched, and a function that writes files and waits until a snapshot has caught up."""
    copy = host.take()
    async with aclosing(watching.snapshots(copy)) as rolling:

        async def shown(files=None):
            write(copy.path, files or {})
            tree = copy.snapshot().tree
            async with asyncio.timeout(30):
                while (snapshot := await anext(rolling)).tree != tree:
                    pass
            return set(host.changed(copy.start, snapshot))

        await shown({"a": "first"})
        yield copy, shown


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def watched_inodes():
    lines = subprocess.run(f"cat /proc/{os.getpid()}/fdinfo/*", shell=True, capture_output=True, text=True).stdout
    return {int(line.split()[2][4:], 16) for line in lines.splitlines() if line.startswith("inotify")}


async def test_saves_show_and_so_does_going_back(watched):
    copy, shown = watched
    assert await shown({"d/d/b": "new"}) == {"a", "d/d/b"}
    (copy.path / "d/a").unlink()
    assert await shown() == {"a", "d/a", "d/d/b"}
    assert await shown(FILES) == set()


async def test_restored_files_are_no_news(host, looks):
    write((first := host.take("first")).path, {"a": "restored"})
    copy = host.take(restore=first.snapshot().commit)
    async with aclosing(watching.snapshots(copy)) as rolling:
        waiting = asyncio.ensure_future(anext(rolling))
        await until(lambda: looks)
        (copy.path / "d/a").unlink()
        assert host.changed(copy.start, await waiting) == {"a": "M", "d/a": "D"}


@pytest.mark.parametrize("recursive", [False, True])
async def test_new_moved_and_remade_folders_are_followed(host, monkeypatch, recursive):
    monkeypatch.setattr(writes, "RECURSIVE", recursive)
    copy = host.take()
    async with aclosing(watching.snapshots(copy)) as rolling:
        for script in [
            "mkdir -p n/e/w; echo 1 >n/e/w/f",
            "echo 2 >n/e/w/f",
            "mv n m",
            "echo 3 >m/e/w/f",
            "rm -r d; mkdir -p d/d; echo 4 >d/d/b",
            "echo 5 >d/d/b",
            "mv d x; mv m d; mv x m",
            "echo 6 >d/e/w/f",
            "echo 7 >m/d/b",
            "rm -r d; echo 8 >d",
            "echo 9 >m/d/b",
            "mkdir o; echo 10 >o/f",
            "echo 11 >o/f",
        ]:
            subprocess.run(script, shell=True, cwd=copy.path, check=True)
            async with asyncio.timeout(30):
                while host.tree((await anext(rolling)).commit) != files_of(copy.path):
                    pass


async def test_ignored_folders_have_no_watch_and_cause_no_snapshot(watched, looks):
    copy, shown = watched
    noise = {"node_modules/x/y/f": "1", "out/deep/f": "1", "app.log": "1"}
    assert await shown(noise) == {"a", "out/deep/f"}
    await shown({"out/deep/f": "2"})
    await shown({".gitignore": FILES[".gitignore"] + "out/\n"})
    await shown({"a": "second"})
    ignored = {(copy.path / name).stat().st_ino for name in ("node_modules", "node_modules/x", "out/deep", ".git")}
    await until(lambda: not ignored & watched_inodes())
    assert (copy.path / "d/d").stat().st_ino in watched_inodes()

    looks.clear()
    write(copy.path, dict.fromkeys(noise, "3"))
    git(copy.path, "commit", "--allow-empty", "-m", "only in .git")
    await shown({"a": "third"})
    assert set().union(*looks) <= {"a", ".gitignore", "out"}

    assert "node_modules/x/y/f" in await shown({".gitignore": ""})
    await shown({"node_modules/x/y/f": "4"})


async def test_files_that_stay_out_cause_no_further_snapshots(watched, looks, monkeypatch):
    copy, shown = watched
    monkeypatch.setattr(rules, "COUNT_LIMIT", 5)
    monkeypatch.setattr(writes, "MOST_NEW_FOLDERS", 5)
    os.mkfifo(copy.path / "pipe")
    assert await shown({".env": "x", "d/a": "new", **{f"vendor/{n}/f": "x" for n in range(9)}}) == {"a", "d/a"}
    looks.clear()
    await shown({"a": "second"})
    # One for the save, and at most one for each batch of events that was still on its way.
    assert len(looks) <= 4
    assert (copy.path / "vendor/8").stat().st_ino not in watched_inodes()


async def test_a_name_that_is_not_utf8_does_not_end_the_watch(watched):
    copy, shown = watched
    (copy.path / os.fsdecode(b"\xff")).write_text("odd")
    await shown()
    assert "d/a" in await shown({"d/a": "after"})


async def test_a_copy_is_looked_at_now_and_then_when_the_system_refuses_watches(host, monkeypatch, looks):
    def refuse(*_):
        raise OSError("OS file watch limit reached.")

    monkeypatch.setattr(_rust_notify, "RustNotify", refuse)
    monkeypatch.setattr(watching, "UNWATCHED", 2)
    copy = host.take()
    async with aclosing(watching.snapshots(copy)) as rolling:
        for count, path in enumerate(["a", "d/a"], 1):
            (copy.path / path).unlink()
            assert (await anext(rolling)).files == count
    assert set(looks) == {None}


async def test_a_write_whose_event_was_lost_is_found_all_the_same(watched, monkeypatch):
    _, shown = watched
    tell = writes.Writes._tell
    monkeypatch.setattr(writes.Writes, "_tell", lambda self, paths: tell(self, paths - {"d/a"}))
    monkeypatch.setattr(watching, "AFTER_WRITES", 2)
    assert await shown({"d/a": "lost", "a": "heard"}) == {"a", "d/a"}


async def test_a_failed_snapshot_is_tried_again(watched, monkeypatch):
    _, shown = watched
    failures, snapshot = [PlaitError("A file was cut short."), OSError()], Copy.snapshot

    def failing(copy, author=None, trail=None):
        if trail and failures:
            raise failures.pop()
        return snapshot(copy, author, trail)

    monkeypatch.setattr(Copy, "snapshot", failing)
    assert await shown({"d/a": "new"}) == {"a", "d/a"}


async def test_the_agents_index_is_neither_locked_nor_altered(watched):
    copy, shown = watched
    (copy.path / ".git/index.lock").touch()
    before = everything(copy.path / ".git")
    await shown({"new": "new", "app.log": "ignored"})
    assert everything(copy.path / ".git") == before


async def test_a_short_agent_costs_nothing(host, looks, monkeypatch):
    monkeypatch.setattr(watching, "START_SECONDS", NEVER)
    threads = set(threading.enumerate())
    waiting = asyncio.ensure_future(anext(watching.snapshots(host.take())))
    await asyncio.sleep(0)
    waiting.cancel()
    await asyncio.wait([waiting])
    assert not looks and set(threading.enumerate()) <= threads


async def test_closing_does_not_wait_for_a_snapshot_which_then_harms_no_recycled_copy(host, monkeypatch):
    reached, go_on, store = threading.Event(), threading.Event(), blobs.store

    def slowly(*args):
        reached.set()
        go_on.wait()
        return store(*args)

    monkeypatch.setattr(blobs, "store", slowly)
    write((copy := host.take()).path, {"a": "old", "new/f": "old"})
    waiting = asyncio.ensure_future(anext(watching.snapshots(copy)))
    await until(reached.is_set)
    waiting.cancel()
    await asyncio.wait([waiting])
    host.copies.release(copy.id)
    recycled = host.take("b")
    before = everything(recycled.path.parent, skip=())
    go_on.set()
    await until(lambda: not any(thread.name.startswith(("snapshots", "watcher")) for thread in threading.enumerate()))
    assert everything(recycled.path.parent, skip=()) == before
    assert not any((host.store.path / "tmp").iterdir())


def test_a_secret_written_while_a_snapshot_runs_stays_out(host, monkeypatch):
    copy, store = host.take(), blobs.store
    (copy.path / "deploy").touch()
    monkeypatch.setattr(blobs, "store", lambda *args: write(copy.path, {"deploy": KEY}) or store(*args))
    assert copy.snapshot().files == 0


PATHS = st.sampled_from(["a", "d", "d/a", "d/d", "d/d/b", "d/*", "n/f", "n/g", ".env", "x.log", ".gitignore"])
STEPS = st.tuples(
    st.sampled_from(["a\n", "new", KEY, "n/\n", "x" * 200, "remove", "move", "link", "chmod"]), PATHS, PATHS
)


@settings(max_examples=15)
@given(st.lists(st.lists(STEPS, min_size=1, max_size=3), min_size=1, max_size=4))
def test_a_snapshot_of_the_named_paths_equals_a_full_one(rounds):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", folder)
        patch.setattr(rules, "COUNT_LIMIT", 2)
        patch.setattr(rules, "FILE_LIMIT", 100)
        copy = Host(Path(folder), FILES).take()
        copy.snapshot(trail=(trail := copy.trail()))
        for steps in rounds:
            for step in steps:
                trail.suspects |= perform(copy.path, *step)
            assert copy.snapshot(trail=trail) == copy.snapshot()


def perform(root, what, path, other):
    """Returns the paths that a watcher would name."""
    file, source = root / path, root / other
    if what == "chmod":
        if file.is_file() and not file.is_symlink():
            file.chmod(0o755)
        return {path}
    obstacles = {
        str(parent) for parent in Path(path).parents if (root / parent).is_symlink() or (root / parent).is_file()
    }
    for each in *obstacles, path:
        remove_tree(root / each)
    file.parent.mkdir(parents=True, exist_ok=True)
    if what == "link":
        file.symlink_to("nowhere")
    elif what == "move" and source.exists() and not file.is_relative_to(source):
        shutil.move(source, file)
        return {path, other, *obstacles}
    elif what != "remove":
        file.write_text(what)
    return {path, *obstacles}
