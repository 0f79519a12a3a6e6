import shutil

from tests.rig.copies import everything, omitted
from tests.rig.repos import commit, git, write


def test_untouched_lfs_files_have_their_content_and_are_no_change(with_lfs):
    host = with_lfs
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


def test_lfs_edits_block_even_without_the_pattern_and_a_deletion_travels(with_lfs):
    host = with_lfs
    copy = host.take()
    write(copy.path, {"art/here.bin": b"fake bytes", "new.bin": "new", "away.bin": None})
    snapshot = copy.snapshot()
    assert host.changed(copy.start, snapshot) == {"away.bin": "D"}
    assert omitted(snapshot, blocking=True) == {"art/here.bin", "new.bin"}
    write(copy.path, {".gitattributes": None})
    assert "art/here.bin" in omitted(copy.snapshot(), blocking=True)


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
