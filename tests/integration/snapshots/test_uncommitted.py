"""Snapshots of a member's own checkout."""

from plait_integration.snapshots.snapshot import snapshot_checkout
from tests.rig.copies import Host, everything, omitted
from tests.rig.repos import commit, git, write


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


def test_a_members_filtered_files_block_when_edited_and_their_filters_never_run(with_lfs):
    host = with_lfs
    commit(
        host.repo,
        {".gitattributes": (host.repo / ".gitattributes").read_text() + "vault filter=crypt\n", "vault": "cipher"},
    )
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
