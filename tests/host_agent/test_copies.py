import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait_host_agent.holdings import copies
from plait_host_agent.holdings.copies import Copies, remove_tree
from plait_host_agent.holdings.copy_slots import State, slots
from plait_integration.worktrees import worktree
from plait_integration.worktrees.worktree import Worktree
from plait_proto.errors import PlaitError
from tests.rig.copies import PLENTY, Host, everything, files_of, run_unprivileged
from tests.rig.repos import commit, git, make_repo, write

FILES = {"a": "a\n", "b": "b\n", "d/a": "da\n", "d/d/b": "ddb\n", ".gitignore": "*.log\n"}


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(copies, "DISK_RESERVE", 0)
    return Host(tmp_path, FILES)


@pytest.fixture(params=["small", "large"])
def either_size(request, monkeypatch):
    """A large copy's files are left for git to look at."""
    if request.param == "large":
        monkeypatch.setattr(worktree, "FEW_FILES", 0)


def forbid_cold_copies(monkeypatch):
    monkeypatch.setattr(Worktree, "fill", lambda *_: pytest.fail("A cold copy was made."))


def assert_pristine(host, copy):
    assert everything(copy.path) == everything(host.repo)
    assert git(copy.path, "status", "--porcelain", "--ignored", "--branch") == "## work"
    assert git(copy.path, "rev-parse", "HEAD") == copy.start
    assert copy.snapshot().commit == copy.start


def test_a_copy_is_a_clean_repository_that_leads_nowhere(host):
    before = everything(host.repo, skip=())
    copy = host.take()
    assert_pristine(host, copy)
    assert copy.path.name == "project"
    assert git(copy.path, "remote") == ""
    git(copy.path, "push", "origin", "HEAD:x", check=False)
    assert not any(content and bytes(host.repo) in content for _, content in everything(copy.path.parent).values())
    assert everything(host.repo, skip=()) == before


def test_copies_share_no_state_and_outlive_the_checkout(host):
    one, two = host.take("one"), host.take("two")
    shutil.rmtree(host.repo)
    for copy in one, two:
        write(copy.path, {"a": copy.id})
        git(copy.path, "stash")
        git(copy.path, "switch", "-c", "same")
        git(copy.path, "config", "--add", "x.y", copy.id)
    for copy in one, two:
        git(copy.path, "stash", "pop")
        git(copy.path, "fsck", "--full")
        assert (copy.path / "a").read_text() == git(copy.path, "config", "--get-all", "x.y") == copy.id
    assert host.copies.take("three", one.start).snapshot().files == 0


def test_inherited_git_variables_do_not_redirect_a_copy(host, monkeypatch):
    before = everything(host.repo, skip=())
    for name, path in ("GIT_DIR", ".git"), ("GIT_INDEX_FILE", ".git/index"), ("GIT_WORK_TREE", ""), ("PWD", ""):
        monkeypatch.setenv(name, str(host.repo / path))
    copy = host.take()
    write(copy.path, {"a": "edit"})
    assert copy.snapshot().files == 1
    assert everything(host.repo, skip=()) == before


@pytest.mark.parametrize("kind", ["shallow", "sha256", "empty"])
def test_unusual_repositories_give_sound_copies(tmp_path, kind):
    if kind == "shallow":
        commit(make_repo(tmp_path / "origin"), FILES)
        git(tmp_path, "clone", "--depth=1", f"file://{tmp_path}/origin", "checkout")
    else:
        git(tmp_path, "init", f"--object-format={'sha256' if kind == 'sha256' else 'sha1'}", "checkout")
        commit(tmp_path / "checkout", FILES if kind == "sha256" else {})
    host = Host(tmp_path)
    copy = host.take()
    assert_pristine(host, copy)
    git(copy.path, "fsck", "--full")
    git(copy.path, "log")
    write(copy.path, {"a": "edit", "b": "b\n"})
    assert host.tree(copy.snapshot().commit) == files_of(copy.path)


def test_a_restored_checkpoint_lies_over_the_start_as_uncommitted_edits(host):
    first = host.take()
    write(first.path, {"a": "edit", "b": None, "new/file": "n", "kept.log": "k", ".gitignore": ""})
    checkpoint = first.snapshot()
    resumed = host.take("b", restore=checkpoint.commit)
    assert files_of(resumed.path) == files_of(first.path)
    assert git(resumed.path, "rev-parse", "HEAD") == first.start
    assert git(resumed.path, "status", "--porcelain") == git(first.path, "status", "--porcelain")
    found = Host(host.folder).copies.find("b")
    assert found.snapshot() == checkpoint
    write(resumed.path, {".gitignore": "*.log\n", "a": "a\n"})
    assert host.changed(first.start, found.snapshot()) == {"b": "D", "new/file": "A", "kept.log": "A"}
    host.copies.release("b")
    assert_pristine(host, host.take("c"))


def test_taking_twice_gives_the_same_copy_but_never_one_at_another_commit(host):
    copy = host.take()
    assert host.take() == copy
    commit(host.repo, {"a": "moved"})
    with pytest.raises(PlaitError, match="another copy"):
        host.take()
    with pytest.raises(PlaitError, match="not an id"):
        host.take("../x")


def test_a_copy_that_cannot_be_made_leaves_nothing(host):
    with pytest.raises(PlaitError, match="does not have commit"):
        host.copies.take("a", "1" * 40)
    blob = host.store.git.text("hash-object", "-w", "--stdin")
    tree = host.store.git.text("mktree", input=f"100644 blob {blob}\t{'x' * 300}\n".encode())
    with pytest.raises(PlaitError, match="too long"):
        host.copies.take("a", host.store.commit(tree, [], "unwritable"))
    assert os.listdir(host.copies.folder) == []
    with pytest.raises(PlaitError, match="could not be made"):
        Copies(host.repo / "a" / "copies", host.store, lambda: None, "project").take("a", host.head())


@pytest.mark.parametrize("how", ["work tree", "whole", "emptied", "made again", "symlink"])
def test_a_copy_deleted_by_hand_explains_itself_and_can_be_released(host, how):
    copy = host.take()
    shutil.rmtree(copy.path.parent if how == "whole" else copy.path)
    if how == "symlink":
        copy.path.symlink_to(host.repo)
    elif how in ("emptied", "made again"):
        copy.path.mkdir()
        write(copy.path, {"late": "write"} if how == "made again" else {})
    commit(host.repo, {})
    before = everything(host.repo, skip=())
    for _ in range(2):
        with pytest.raises(PlaitError, match="was deleted"):
            copy.snapshot()
        host.copies.release("a", host.folder / "history")
    assert (host.copies.ids(), host.copies.find("a")) == ([], None)
    assert_pristine(host, host.take())
    assert everything(host.repo, skip=()) == before


def test_commits_on_no_branch_survive_the_release(host):
    history = host.folder / "kept/history"
    host.take()
    host.copies.release("a", history)
    assert not history.exists()
    copy = host.take()
    git(copy.path, "switch", "--detach")
    lost = commit(copy.path, {"only": "here"})
    git(copy.path, "switch", "-")
    host.copies.release("a", history)
    host.tidy(spares=0)
    assert git(host.folder, f"--git-dir={history}", "show", f"{lost}:only") == "here"


def test_a_symlinked_git_folder_is_neither_moved_nor_emptied(host):
    before = everything(host.repo, skip=())
    copy = host.take()
    shutil.rmtree(copy.path / ".git")
    (copy.path / ".git").symlink_to(host.repo / ".git")
    host.copies.release("a", host.folder / "history")
    assert_pristine(host, host.take("b"))
    assert everything(host.repo, skip=()) == before


def test_nothing_of_an_attempt_shows_through_its_recycled_copy(host, monkeypatch, either_size):
    host.tidy()
    copy = host.take()
    git(copy.path, "config", "x.y", "z")
    commit(copy.path, {"a": "A\n", "b": None, "x.log": "ignored", "../beside": "x"})
    make_repo(copy.path / "nested")
    git(copy.path / "d", "init")
    (copy.path / "empty").mkdir()
    os.mkfifo(copy.path / "d/pipe")
    (copy.path / "d/a").chmod(0o600)
    (copy.path / "d/d").chmod(0o500)
    host.copies.release("a")
    forbid_cold_copies(monkeypatch)
    host.tidy()
    assert len(slots(host.copies.folder, State.SPARE)) == 1
    again = host.take("b")
    assert_pristine(host, again)
    assert again.path != copy.path
    assert not (again.path.parent / "beside").exists()
    assert git(again.path, "config", "x.y", check=False) == ""


def test_a_spare_moves_to_the_commit_that_is_asked_for(host, monkeypatch):
    host.tidy()
    commit(host.repo, {"a": None, "a/now": "folder", "b": "B\n", "e/e/e": "new"})
    git(host.repo, "rm", "-r", "d/d")
    commit(host.repo, {})
    forbid_cold_copies(monkeypatch)
    copy = host.take()
    assert_pristine(host, copy)
    write(copy.path, {"b": "C\n", "e/e/new": "", "d/d/b": "back"})
    assert host.tree(copy.snapshot().commit) == files_of(copy.path)


def test_changed_attributes_reach_files_that_did_not_change(host):
    host.take()
    host.copies.release("a")
    commit(host.repo, {".gitattributes": "a eol=crlf\n"})
    assert (host.take("b").path / "a").read_bytes() == b"a\r\n"


DAMAGE = [
    lambda root: write(root, {"a": "A\n"}),
    lambda root: write(root, {"d/d/stray.log": ""}),
    lambda root: (root / "d/a").chmod(0o400),
    lambda root: shutil.rmtree(root / "d"),
    shutil.rmtree,
    lambda root: write(root.parent, {".plait-host/index": "junk", "project/b": None}),
    lambda root: write(root.parent, {".plait-host/index": "junk"}),
    lambda root: write(root.parent, {".plait-host/layout": "{", "project/b": None}),
]


def test_a_copy_that_is_used_again_at_once_hides_no_touch_of_a_file(host, monkeypatch, either_size):
    host.tidy()
    forbid_cold_copies(monkeypatch)
    for number, name in enumerate(["d/d/b", "d/d/b", "d/a", "a"] * 2):
        assert_pristine(host, copy := host.take(f"a{number}"))
        before = (file := copy.path / name).stat()
        file.chmod(0o600) if number % 3 else file.write_text(file.read_text().upper())
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        host.copies.release(copy.id)


@pytest.mark.parametrize("settled", [False, True])
def test_a_spare_damaged_by_hand_never_gives_a_wrong_tree(host, settled, either_size):
    if settled:
        host.tidy(spares=len(DAMAGE))
    while len(slots(host.copies.folder, State.SPARE)) < len(DAMAGE):
        host.copies.tidy(host.head(), len(DAMAGE), PLENTY)
    for damage, root in zip(DAMAGE, list(host.copies.folder.glob("spare-*/project")), strict=True):
        damage(root)
    for number in range(len(DAMAGE)):
        if number % 2:
            host.copies.anticipate()
        assert_pristine(host, host.take(f"a{number}"))


def test_a_spare_that_was_just_looked_over_is_not_looked_over_again(host, monkeypatch):
    monkeypatch.setattr(worktree, "FEW_FILES", 0)
    host.tidy(spares=1)
    monkeypatch.setattr("plait_host_agent.holdings.copies._FRESH_SECONDS", 60)
    host.copies.anticipate()
    monkeypatch.setattr("plait_integration.worktrees.worktree.Worktree.is_intact", lambda *_: pytest.fail("it was"))
    assert_pristine(host, host.take())


def test_damage_before_a_spare_has_settled_is_mended(host):
    host.copies.tidy(host.head(), 1, PLENTY)
    write(next(host.copies.folder.glob("spare-*/project")), {"a": "A\n"})
    host.tidy()
    assert_pristine(host, host.take())


@pytest.mark.skipif(sys.platform != "linux", reason="it names GNU cp's option")
@pytest.mark.parametrize("stray", [False, True])
def test_further_spares_are_clones_of_the_first_unless_that_was_touched(host, monkeypatch, stray):
    monkeypatch.setattr(worktree, "FEW_FILES", 0)
    monkeypatch.setattr(worktree, "REFLINK", "--reflink=auto")  # so that any file system will do
    host.tidy(spares=1)
    if stray:
        write(next(host.copies.folder.glob("spare-*/project")), {"d/stray": ""})
    else:
        forbid_cold_copies(monkeypatch)
    assert host.copies.tidy(host.head(), 2, PLENTY)
    for copy in host.take("a"), host.take("b"):
        shutil.copy2(copy.path / "b", copy.path / "a")  # of the same size and, by the second, the same age
        assert host.changed(copy.start, copy.snapshot()) == {"a": "M"}
        write(copy.path, {"a": "a\n"})
        assert_pristine(host, copy)


def test_a_file_that_git_would_convert_does_not_keep_a_spare_from_settling(host, monkeypatch):
    monkeypatch.setattr(worktree, "FEW_FILES", 0)
    commit(host.repo, {"d/crlf.txt": b"a\r\n"})
    write(host.repo, {".gitattributes": "*.txt text\n"})
    git(host.repo, "add", ".gitattributes")
    git(host.repo, "commit", "-m", "Convert from now on")
    host.tidy()
    write(host.take().path, {"d/crlf.txt": "edited"})
    host.copies.release("a")
    for _ in range(2):
        assert host.copies.tidy(host.head(), 1, PLENTY)
    assert not host.copies.tidy(host.head(), 1, PLENTY)


def test_spares_keep_to_their_number_the_budget_and_the_disk(host, monkeypatch):
    commit(host.repo, {"large": "x" * 1_000_000})
    host.tidy(spares=5, budget=2_500_000)
    assert len(slots(host.copies.folder, State.SPARE)) == 2
    host.tidy(spares=1)
    assert len(os.listdir(host.copies.folder)) == 1
    monkeypatch.setattr(copies, "DISK_RESERVE", 1 << 60)
    host.tidy(spares=5)
    assert os.listdir(host.copies.folder) == []


def test_pruning_from_another_process_leaves_taken_copies_and_foreign_folders(host):
    copy = host.take()
    host.take("b")
    host.copies.tidy(host.head(), 1, PLENTY)
    host.copies.release("b")
    write(host.copies.folder, {"spare-parts/mine": "x"})
    code = "import sys, pathlib, plait_host_agent.holdings.copies as c; print(c.prune(pathlib.Path(sys.argv[1])))"
    assert int(subprocess.check_output([sys.executable, "-c", code, host.copies.folder])) > 0
    host.tidy(spares=0)
    assert sorted(os.listdir(host.copies.folder)) == ["copy-a", "spare-parts"]
    assert_pristine(host, copy)


def test_removal_opens_read_only_folders_and_follows_no_symlink(host, tmp_path):
    (host.repo / "d").chmod(0o555)
    before = everything(host.repo, skip=())
    code = """
copy = host.take()
(copy.path / "d/d/out").symlink_to(host.repo / "d")
for name, mode in ("d/d", 0), ("d", 0o500), (".git", 0o500), (".", 0o500), ("..", 0o500):
    (copy.path / name).chmod(mode)
host.copies.release("a", host.folder / "history")
host.tidy(spares=0)
"""
    run_unprivileged(tmp_path, code)
    assert os.listdir(host.copies.folder) == []
    (tmp_path / "link").symlink_to(host.repo)
    remove_tree(tmp_path / "link")
    assert everything(host.repo, skip=()) == before


def test_takers_tidying_and_pruning_can_all_run_at_once(host):
    head = host.head()

    def attempts(name):
        for number in range(6):
            copy = host.copies.take(f"{name}{number}", head)
            write(copy.path, {copy.id: "x"})
            assert host.changed(head, copy.snapshot()) == {copy.id: "A"}
            host.copies.release(copy.id)

    def beside(step):
        while not all(taker.done() for taker in takers):
            step()
            wait(takers, timeout=0.03)

    with ThreadPoolExecutor(5) as pool:
        takers = [pool.submit(attempts, name) for name in "abc"]
        steps = (lambda: host.copies.tidy(head, 2, PLENTY), lambda: copies.prune(host.copies.folder))
        for future in takers + [pool.submit(beside, step) for step in steps]:
            future.result()


def test_a_kill_before_any_rename_leaves_only_whole_copies(host):
    code = """
import os, pathlib, sys
from tests.rig.copies import *
host, left, rename = Host(pathlib.Path(sys.argv[1])), int(sys.argv[2]), pathlib.Path.rename
def dying(*args):
    global left
    if (left := left - 1) < 0:
        os.kill(os.getpid(), 9)
    return rename(*args)
pathlib.Path.rename = dying
host.take()
host.copies.release("a")
host.copies.tidy(host.head(), 1, PLENTY)
"""
    for survived in itertools.count():
        done = subprocess.run([sys.executable, "-c", code, host.folder, str(survived)], cwd=Path(__file__).parents[2])
        if done.returncode != -signal.SIGKILL:
            break
        assert_pristine(host, host.take())
        host.copies.release("a")
        host.tidy(spares=0)
        assert os.listdir(host.copies.folder) == []
    assert done.returncode == 0
    assert survived > 4


PATHS = st.lists(st.sampled_from("abd"), min_size=1, max_size=3).map("/".join)
KINDS = st.sampled_from(["a\n", "A\n", "", "delete", "chmod", "link", "folder", "repository"])
EDITS = st.lists(st.tuples(PATHS, KINDS), max_size=6)


def edit(root, edits):
    for name, kind in edits:
        path = root / name
        for parent in reversed(Path(name).parents):
            if (root / parent).is_symlink() or not (root / parent).is_dir():
                remove_tree(root / parent)
                (root / parent).mkdir()
        if kind == "chmod":
            if path.exists() and not path.is_symlink():
                path.chmod(0o700)
            continue
        if kind in ("delete", "link", "folder", "repository") or path.is_symlink() or path.is_dir():
            remove_tree(path)
        if kind == "link":
            path.symlink_to("d")
        elif kind == "folder":
            path.mkdir()
        elif kind == "repository":
            make_repo(path)
        elif kind != "delete":
            path.write_text(kind)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(EDITS, EDITS)
def test_after_any_edits_the_snapshot_is_the_files_and_a_recycled_copy_equals_a_cold_one(first, second):
    with tempfile.TemporaryDirectory() as folder:
        host = Host(Path(folder), FILES)
        cold, moved = (Copies(host.folder / name, host.store, lambda: None, "project") for name in ("cold", "moved"))
        copy = host.take()
        for number, edits in enumerate((first, second)):
            edit(copy.path, edits)
            snapshot = copy.snapshot()
            assert host.tree(snapshot.commit) == files_of(copy.path)
            start = copy.start
            host.copies.release(copy.id)
            if number:
                host.copies.tidy(start, 1, PLENTY)
            copy = host.copies.take(f"n{number}", snapshot.commit)
            expected = everything(cold.take(copy.id, snapshot.commit).path)
            assert everything(copy.path) == expected
            moved.tidy(start, 1, PLENTY)
            spare = moved.take(copy.id, snapshot.commit)
            assert everything(spare.path) == expected
            edit(spare.path, first)
            assert host.tree(spare.snapshot().commit) == files_of(spare.path)


@pytest.mark.parametrize(("author", "shown"), [("Zoë <O'Neil>\n\0", "Zoë O'Neil"), ("<.>", "Plait"), (None, "Plait")])
def test_a_persons_edits_are_committed_under_their_name_at_the_fixed_dates(host, author, shown):
    copy = host.take()
    write(copy.path, {"a": "edited"})
    said = git(host.store.path, "log", "-1", "--format=%an|%as|%cn|%cs", copy.snapshot(author).commit)
    assert said == f"{shown}|2000-01-01|Plait|2099-01-01"
