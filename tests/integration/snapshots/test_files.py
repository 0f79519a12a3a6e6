"""A snapshot is a copy's files, exactly, whatever its agent did."""

import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig.copies import Host, everything, files_of, omitted
from tests.rig.repos import commit, git, make_repo, write


def test_with_no_changes_the_snapshot_is_the_start_commit(host):
    copy = host.take()
    write(copy.path, {"a.txt": "a\n", "build/out": "x", "run.log": "x"})
    snapshot = copy.snapshot()
    assert (snapshot.commit, snapshot.files, snapshot.omissions, snapshot.unmerged) == (copy.start, 0, [], [])
    assert snapshot.tree == git(host.repo, "rev-parse", "HEAD^{tree}")


def test_the_same_files_give_the_same_commit_and_a_revert_gives_the_start(host):
    one, two = host.take("one"), host.take("two")
    write(one.path, {"a.txt": "z\n", "new": ""})
    write(two.path, {"a.txt": "z\n", "new": ""})
    assert one.snapshot() == two.snapshot() == one.snapshot()
    write(one.path, {"a.txt": "a\n", "new": None})
    assert one.snapshot().commit == one.start


@pytest.mark.parametrize("move", ["switch -c other", "switch --detach", "commit --amend -m again", "reset --soft @^"])
def test_the_snapshot_is_the_files_whatever_happened_to_branches_and_the_index(host, move):
    copy = host.take()
    commit(copy.path, {"committed": "1", "canary": "canary-3141"})
    commit(copy.path, {"canary": None})
    git(copy.path, *move.split())
    write(copy.path, {"a.txt": "staged"})
    git(copy.path, "add", "a.txt")
    git(copy.path, "update-index", "--assume-unchanged", "b.txt")
    write(copy.path, {"a.txt": "final", "b.txt": "unstaged", "untracked": "u"})
    snapshot = copy.snapshot()
    assert host.tree(snapshot.commit) == files_of(copy.path)
    assert git(host.store.path, "rev-parse", f"{snapshot.commit}^@") == copy.start
    assert snapshot.files == 4
    assert "canary-3141" not in git(host.store.path, "cat-file", "--batch-all-objects", "--batch")


def test_files_are_captured_after_the_agent_deletes_its_repository(host):
    copy = host.take()
    shutil.rmtree(copy.path / ".git")
    write(copy.path, {"a.txt": "new"})
    assert host.changed(copy.start, copy.snapshot()) == {"a.txt": "M"}


def test_every_kind_of_change_arrives_exactly(tmp_path):
    names = ["run", "gone", "old", "file", "folder/inner", "linked/inner", "kept.log"]
    host = Host(tmp_path, {name: name for name in names} | {".gitignore": "*.log\n"})
    copy = host.take()
    (copy.path / "run").chmod(0o755)
    (copy.path / "dangling").symlink_to("nowhere")
    (copy.path / "outward").symlink_to(host.repo)
    (copy.path / "old").rename(copy.path / "renamed")
    shutil.rmtree(copy.path / "folder")
    shutil.rmtree(copy.path / "linked")
    (copy.path / "linked").symlink_to(host.repo)
    write(copy.path, {"gone": None, "file": None, "file/inner": "x", "folder": "x", "bytes": b"\0\xff\r\n", "no": ""})
    assert host.tree(copy.snapshot().commit) == files_of(copy.path)
    assert "kept.log" in files_of(copy.path)


def test_a_folder_that_takes_anothers_place_brings_all_its_files(tmp_path):
    """Subfolders of one name that are laid out in the same tick of the clock have the same change time."""
    files = {f"{number}/{side}/sub/{side}": side for number in range(40) for side in ("old", "new")}
    host = Host(tmp_path, files)
    copy = host.take()
    for number in range(40):
        shutil.rmtree(copy.path / f"{number}/old")
        (copy.path / f"{number}/new").rename(copy.path / f"{number}/old")
    assert host.tree(copy.snapshot().commit) == files_of(copy.path)


def test_odd_file_names_survive(tmp_path):
    names = ["a b", "line\nbreak", "-n", "*", "é", '"q"', "back\\slash", ":(top)x", "tab\t", "cr\r", "d\n/x"]
    names += [os.fsdecode(b"\xff\xfe")] * (sys.platform == "linux")
    host = Host(tmp_path, {f"old/{name}": "old" for name in names})
    copy = host.take()
    write(copy.path, {f"{folder}{name}": "new" for name in names for folder in ("", "old/")})
    snapshot = copy.snapshot()
    assert host.tree(snapshot.commit) == files_of(copy.path)
    assert snapshot.files == 2 * len(names)


def test_a_name_that_git_refuses_is_named_as_left_out(host):
    copy = host.take()
    write(copy.path, {"git~1/x": "x"})
    assert omitted(copy.snapshot()) == {"git~1/x"}


def test_nested_repositories_are_captured_as_ordinary_files(host):
    copy = host.take()
    make_repo(copy.path / "lib", {"l.py": "l", ".gitignore": "*.o\n"})
    make_repo(copy.path / "lib/deeper")
    (copy.path / "b.txt").unlink()
    make_repo(copy.path / "b.txt")
    write(copy.path, {"bare/f": "f", "src/new": "n"})
    git(copy.path / "bare", "init")
    git(copy.path / "src", "init")
    expected = files_of(copy.path)
    write(copy.path, {"lib/x.o": "ignored", "lib/x.log": "ignored"})
    assert host.tree(copy.snapshot().commit) == expected


def test_nothing_configured_in_the_copy_is_run(host, tmp_path):
    copy = host.take()
    nested = make_repo(copy.path / "nested")
    write(copy.path, {".gitattributes": "* filter=x\n", "a.txt": "edit", ".git/MERGE_HEAD": copy.start})
    for repo in copy.path, nested:
        for key in "core.fsmonitor", "filter.x.clean", "filter.x.smudge":
            git(repo, "config", key, f"touch {tmp_path}/ran; cat")
    assert copy.snapshot().files == 3
    host.copies.release("a")
    host.take("b")
    assert not (tmp_path / "ran").exists()


def test_snapshots_succeed_beside_a_committing_agent_and_hostile_global_settings(host, tmp_path):
    write(tmp_path, {".gitconfig": f"[commit]\ngpgsign=true\n[core]\nhooksPath={tmp_path}\n"})
    for hook in "pre-commit", "post-index-change", "reference-transaction":
        write(tmp_path, {hook: "#!/bin/sh\nexit 1\n"})
        (tmp_path / hook).chmod(0o755)
    copy = host.take()
    with ThreadPoolExecutor() as pool:
        agent = pool.submit(lambda: [commit(copy.path, {f"f{n % 5}": str(n)}) for n in range(40)])
        while not agent.done():
            copy.snapshot()
        agent.result()
    write(copy.path, {".git/index.lock": ""})
    before = everything(copy.path, skip=())
    assert host.tree(copy.snapshot().commit) == files_of(copy.path)
    assert everything(copy.path, skip=()) == before


def test_files_that_come_and_go_during_a_snapshot_do_not_fail_it(host):
    copy = host.take()
    stop = threading.Event()

    def churn():
        while not stop.is_set():
            write(copy.path, {f"tmp/{n}/f": "x" * 1000 for n in range(20)})
            shutil.rmtree(copy.path / "tmp")

    write(copy.path, {"z": "stays"})
    with ThreadPoolExecutor() as pool:
        pool.submit(churn)
        try:
            assert all("z" in host.changed(copy.start, copy.snapshot()) for _ in range(15))
        finally:
            stop.set()


def converted_host(tmp_path):
    blobs = {"t": b"1\r\n2\r\n", "auto": b"1\r\n2\r\n", "mixed": b"1\r\n2\n", "bat": b"1\n2\n", "id": b"$Id: old $\n"}
    host = Host(tmp_path, blobs | {"plain": b"1\r\n2\r\n"})
    write(host.repo, {".gitattributes": "t text\nauto text=auto\nmixed eol=crlf\nbat eol=crlf\nid ident\n*.new text\n"})
    git(host.repo, "add", ".gitattributes")
    git(host.repo, "commit", "-m", "attributes")
    return host


def test_untouched_content_never_shows_as_changed_whatever_git_would_convert(tmp_path):
    copy = converted_host(tmp_path).take()
    assert (copy.path / "bat").read_bytes() == b"1\r\n2\r\n"
    assert copy.snapshot().files == 0
    for name in files_of(copy.path):
        os.utime(copy.path / name, (1, 1))
    assert copy.snapshot().files == 0


def test_editing_one_line_of_a_crlf_file_changes_one_line(tmp_path):
    host = converted_host(tmp_path)
    copy = host.take()
    write(copy.path, dict.fromkeys(["t", "auto", "bat", "plain", "x.new"], b"1\r\nedited\r\n"))
    tree = host.tree(copy.snapshot().commit)
    assert {tree[name][1] for name in ("t", "auto", "plain")} == {b"1\r\nedited\r\n"}
    assert {tree[name][1] for name in ("bat", "x.new")} == {b"1\nedited\n"}


@pytest.mark.parametrize("operation", ["merge other", "rebase other", "cherry-pick other", "stash pop"])
def test_unmerged_paths_are_listed_and_their_files_kept(host, operation):
    copy = host.take()
    write(copy.path, {"a.txt": "stashed\n"})
    git(copy.path, "stash")
    git(copy.path, "switch", "-c", "other")
    commit(copy.path, {"a.txt": "theirs\n"})
    git(copy.path, "switch", "-")
    commit(copy.path, {"a.txt": "ours\n", "fixture": "<<<<<<< a\n=======\n>>>>>>> b\n"})
    assert copy.snapshot().unmerged == []
    git(copy.path, *operation.split(), check=False)
    snapshot = copy.snapshot()
    assert snapshot.unmerged == ["a.txt"]
    assert host.tree(snapshot.commit) == files_of(copy.path)
    git(copy.path, "add", "a.txt")
    assert copy.snapshot().unmerged == []


def test_many_new_files_are_stored_as_one_pack_and_a_later_edit_adds_none(host):
    copy, packs = host.take(), host.store.path / "objects/pack"
    before = len(list(packs.glob("*.idx")))
    for files in {f"many/{n}": f"{n // 2}\n" for n in range(300)}, {}, {"many/0": "edited\n"}:
        write(copy.path, files)
        snapshot = copy.snapshot()
        assert (snapshot.files, len(list(packs.glob("*.idx")))) == (300, before + 1)
    assert host.store.read([f"{snapshot.commit}:many/{n}" for n in (0, 299)]) == [b"edited\n", b"149\n"]


def test_a_large_file_passes_in_bounded_memory(tmp_path):
    Host(tmp_path, {".gitattributes": "* text=auto\n"})
    code = """
import resource
copy = host.take()
with (copy.path / "large").open("wb") as file:
    file.writelines([b"\\0" + os.urandom(1 << 20)] * 200)
assert copy.snapshot().files == 1
peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
assert peak < (100 << 20 if sys.platform == "darwin" else 100 << 10), peak
"""
    # A child's peak starts at that of the process that forked it, so a small one comes in between.
    outer = f"from tests.rig.copies import *; run_unprivileged({str(tmp_path)!r}, {code!r})"
    subprocess.run([sys.executable, "-c", outer], cwd=os.path.dirname(__file__) + "/../../..", check=True)
    for folder in tmp_path / "copies", tmp_path / "store":
        shutil.rmtree(folder)
