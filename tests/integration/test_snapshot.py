import hashlib
import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from plait_integration.snapshots import rules
from plait_integration.snapshots.snapshot import snapshot_checkout
from plait_proto.errors import PlaitError
from tests.rig.copies import Host, everything, files_of, omitted, run_unprivileged
from tests.rig.repos import commit, git, make_repo, write

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nY2FuYXJ5\n-----END OPENSSH PRIVATE KEY-----\n"
LFS = "*.bin filter=lfs diff=lfs merge=lfs -text\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path, {"a.txt": "a\n", "b.txt": "b\n", "src/c.py": "c\n", ".gitignore": "*.log\nbuild/\n"})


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


def test_many_new_files_are_stored_as_one_pack_and_a_later_edit_adds_none(host):
    copy, packs = host.take(), host.store.path / "objects/pack"
    before = len(list(packs.glob("*.idx")))
    for files in {f"many/{n}": f"{n // 2}\n" for n in range(300)}, {}, {"many/0": "edited\n"}:
        write(copy.path, files)
        snapshot = copy.snapshot()
        assert (snapshot.files, len(list(packs.glob("*.idx")))) == (300, before + 1)
    assert host.store.read([f"{snapshot.commit}:many/{n}" for n in (0, 299)]) == [b"edited\n", b"149\n"]


def test_many_omissions_are_told_by_folder(host):
    copy = host.take()
    write(copy.path, {f"keys/{n}/id_rsa": "" for n in range(50)})
    assert omitted(copy.snapshot()) == {"keys/"}
    write(copy.path, {f"{n}.env": "" for n in range(50)})
    assert len(copy.snapshot().omissions) == 21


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
    subprocess.run([sys.executable, "-c", outer], cwd=os.path.dirname(__file__) + "/../..", check=True)
    for folder in tmp_path / "copies", tmp_path / "store":
        shutil.rmtree(folder)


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


def lfs_host(tmp_path):
    """Two files in LFS, of which the checkout has one."""
    contents = {"art/here.bin": b"real bytes", "away.bin": b"elsewhere"}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n"
    pointers = {name: pointer.format(digests[name], len(content)) for name, content in contents.items()}
    host = Host(tmp_path, pointers | {".gitattributes": LFS, "a.txt": "a"})
    digest = digests["art/here.bin"]
    write(host.repo, {f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": b"real bytes"})
    return host


def test_untouched_lfs_files_have_their_content_and_are_no_change(tmp_path):
    host = lfs_host(tmp_path)
    for id in "cold", "recycled":
        copy = host.take(id)
        assert (copy.path / "art/here.bin").read_bytes() == b"real bytes"
        assert copy.missing() == ["away.bin"]
        assert git(copy.path, "status", "--porcelain") == ""
        write(copy.path, {"art/here.bin": b"real bytes", "away.bin": b"elsewhere"})
        snapshot = copy.snapshot()
        assert (snapshot.files, snapshot.omissions) == (0, [])
        write(copy.path, {"art/here.bin": b"fake bytes"})
        host.copies.release(id)


def test_lfs_edits_block_even_without_the_pattern_and_a_deletion_travels(tmp_path):
    host = lfs_host(tmp_path)
    copy = host.take()
    write(copy.path, {"art/here.bin": b"fake bytes", "new.bin": "new", "away.bin": None})
    snapshot = copy.snapshot()
    assert host.changed(copy.start, snapshot) == {"away.bin": "D"}
    assert omitted(snapshot, blocking=True) == {"art/here.bin", "new.bin"}
    write(copy.path, {".gitattributes": None})
    assert "art/here.bin" in omitted(copy.snapshot(), blocking=True)


def add_submodule(repo, source, path):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", str(source), path)
    git(repo, "-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive")
    commit(repo, {})


@pytest.fixture
def modular(host, tmp_path):
    library = make_repo(tmp_path / "library", {"l.py": "l\n", ".gitignore": "*.o\n"})
    (library / "link").symlink_to("l.py")
    add_submodule(library, make_repo(tmp_path / "inner", {"i.py": "i\n"}), "inner")
    add_submodule(host.repo, library, "deps/lib")
    return host


def test_untouched_submodules_have_their_committed_files_and_are_no_change(modular):
    write(modular.repo, {"deps/lib/l.py": "the member's edit"})
    before = everything(modular.repo, skip=())
    for id in "cold", "recycled":
        copy = modular.take(id)
        assert (copy.path / "deps/lib/l.py").read_text() == "l\n"
        assert (copy.path / "deps/lib/inner/i.py").read_text() == "i\n"
        assert not (copy.path / "deps/lib/built.o").exists()
        git(copy.path, "submodule", "update", "--init", "--recursive")
        assert git(copy.path, "status", "--porcelain") == ""
        write(copy.path, {"deps/lib/built.o": "ignored"})
        snapshot = copy.snapshot()
        assert (snapshot.files, snapshot.omissions, copy.missing()) == (0, [], [])
        write(copy.path, {"deps/lib/inner/i.py": "e\n"})
        modular.copies.release(id)
    assert everything(modular.repo, skip=()) == before


def test_edits_in_submodules_block(modular):
    copy = modular.take()
    edits = {"deps/lib/l.py": "e\n", "deps/lib/new.py": "n", "deps/lib/inner/i.py": None}
    write(copy.path, edits)
    snapshot = copy.snapshot()
    assert (snapshot.files, omitted(snapshot, blocking=True)) == (0, set(edits))


def test_a_submodule_that_the_host_lacks_is_named_and_may_be_fetched_but_not_edited(modular):
    git(modular.repo, "submodule", "deinit", "--all")
    copy = modular.take()
    assert (copy.missing(), copy.snapshot().omissions) == (["deps/lib"], [])
    git(copy.path, "-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive")
    assert copy.snapshot().omissions == []
    commit(copy.path / "deps/lib", {"l.py": "edit"})
    snapshot = copy.snapshot()
    assert (snapshot.files, omitted(snapshot, blocking=True)) == (0, {"deps/lib", "deps/lib/l.py"})


def test_removing_a_submodule_travels(modular):
    copy = modular.take()
    shutil.rmtree(copy.path / "deps")
    assert modular.changed(copy.start, copy.snapshot()) == {"deps/lib": "D"}


def uncommitted(host):
    head = host.head()
    before = everything(host.repo, skip=())
    snapshot = snapshot_checkout(host.store, host.checkout)
    assert everything(host.repo, skip=()) == before
    return snapshot, host.changed(head, snapshot)


def test_a_members_uncommitted_edits_are_captured_without_writing_in_their_checkout(host):
    assert uncommitted(host)[0].commit == host.head()
    write(host.repo, {"a.txt": "stashed"})
    git(host.repo, "stash")
    git(host.repo, "update-index", "--split-index")
    write(host.repo, {"a.txt": "staged", "forced.log": "f", ".git/info/exclude": "mine\n"})
    git(host.repo, "add", "-f", "a.txt", "forced.log")
    git(host.repo, "rm", "--cached", "src/c.py")
    write(host.repo, {"a.txt": "final", "b.txt": None, "new/file": "n", ".env": "canary", "mine": "m", "x.log": ""})
    snapshot, changed = uncommitted(host)
    assert changed == {"a.txt": "M", "b.txt": "D", "new/file": "A", "forced.log": "A"}
    assert host.tree(snapshot.commit)["a.txt"][1] == b"final"
    assert omitted(snapshot) == {".env", "mine"}


def test_a_members_line_ending_and_mode_settings_are_honoured(tmp_path):
    host = Host(tmp_path, {"edited": "1\n2\n", "touched": "1\n", "crlf": b"1\r\n2\r\n"})
    git(host.repo, "config", "core.autocrlf", "true")
    git(host.repo, "config", "core.filemode", "false")
    write(host.repo, {"edited": b"1\r\nx\r\n", "touched": b"1\r\n", "crlf": b"1\r\nx\r\n"})
    (host.repo / "touched").chmod(0o755)
    snapshot, changed = uncommitted(host)
    assert set(changed) == {"edited", "crlf"}
    assert [host.tree(snapshot.commit)[name][1] for name in ("edited", "crlf")] == [b"1\nx\n", b"1\r\nx\r\n"]


def test_files_outside_a_sparse_checkout_are_not_deleted(host):
    git(host.repo, "sparse-checkout", "set", "--sparse-index", "elsewhere")
    write(host.repo, {"a.txt": "edit"})
    assert uncommitted(host)[1] == {"a.txt": "M"}


def test_a_members_conflict_is_listed(host):
    git(host.repo, "switch", "-c", "other")
    commit(host.repo, {"a.txt": "theirs"})
    git(host.repo, "switch", "-")
    commit(host.repo, {"a.txt": "ours"})
    git(host.repo, "merge", "other", check=False)
    snapshot, changed = uncommitted(host)
    assert (snapshot.unmerged, changed) == (["a.txt"], {"a.txt": "M"})


def test_a_members_filtered_files_block_when_edited_and_their_filters_never_run(tmp_path):
    host = lfs_host(tmp_path)
    commit(host.repo, {".gitattributes": LFS + "vault filter=crypt\n", "vault": "cipher"})
    for name in "lfs", "crypt":
        git(host.repo, "config", f"filter.{name}.clean", "touch ran")
        git(host.repo, "config", f"filter.{name}.required", "true")
    write(host.repo, {"art/here.bin": b"real bytes", "away.bin": "edited", "vault": "plain!"})
    snapshot, changed = uncommitted(host)
    assert (changed, omitted(snapshot, blocking=True)) == ({}, {"away.bin", "vault"})


def test_a_members_edit_in_a_submodule_blocks(modular):
    assert uncommitted(modular)[0].omissions == []
    write(modular.repo, {"deps/lib/l.py": "edit"})
    snapshot, changed = uncommitted(modular)
    assert (changed, omitted(snapshot, blocking=True)) == ({}, {"deps/lib"})
