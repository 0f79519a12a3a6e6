import random

import pytest

from plait_integration.bundles import pack, unpack
from plait_integration.checkout import Checkout
from plait_integration.store import Store
from plait_proto.errors import Kind, PlaitError
from tests.rig.repos import commit, git
from tests.rig.stores import Entry, Project, edited, new_member, on_disk

NOISE = random.Random(0).randbytes(50_000).hex("\n", 30)


@pytest.fixture
def project(tmp_path, monkeypatch):
    new_member(monkeypatch, tmp_path)
    return Project(tmp_path, {"noise": NOISE, "gone": "gone\n"})


@pytest.fixture
def receiver(tmp_path):
    return Store.open(tmp_path / "receiver")


@pytest.fixture
def bundle(tmp_path):
    return tmp_path / "bundle"


def send(sender, receiver, commit, bundle):
    unpack(receiver, bundle if pack(sender, commit, receiver.tips(), bundle) else None, commit)
    receiver.keep(f"work/{commit}", commit)


def raw(store, type, content):
    return store.git.text("hash-object", "-w", "--literally", "-t", type, "--stdin", input=content)


def test_a_change_of_every_kind_arrives_exactly_in_a_thin_bundle(project, receiver, bundle):
    send(project.store, receiver, project.base, bundle)
    assert bundle.stat().st_size > 50_000
    files = {
        "noise": NOISE + "more",
        "gone": None,
        b"-odd \xff\n*": b"\0",
        "run": Entry("100755", ""),
        "link": Entry("120000", "../../outside"),
    }
    result = project.writer("w", files).commit
    assert pack(project.store, result, ["1" * 40, project.base], bundle)
    assert bundle.stat().st_size < 1000
    git(project.repo, "bundle", "verify", bundle)
    unpack(receiver, bundle, result)
    unpack(receiver, bundle, result)
    assert git(receiver.path, "ls-tree", "-r", result) == git(project.store.path, "ls-tree", "-r", result)
    assert b"-odd \xff\n*" in receiver.touched(project.base, result)
    git(receiver.path, "fsck", "--strict")


def test_what_arrived_with_a_sibling_does_not_travel_again(project, receiver, bundle):
    asset, other = (random.Random(seed).randbytes(50_000) for seed in (1, 2))
    earlier = project.writer("w", {"assets/a": asset, "assets/b": other}).commit
    later = project.writer("w", {"assets/a": asset, "assets/b": other + b"more", "new": "new"}).commit
    send(project.store, receiver, project.base, bundle)
    pack(project.store, later, [project.base, earlier, "1" * 40], bundle)
    assert bundle.stat().st_size < 1000
    with pytest.raises(PlaitError, match=earlier[:12]):
        unpack(receiver, bundle, later)
    send(project.store, receiver, earlier, bundle.with_name("earlier"))
    unpack(receiver, bundle, later)
    git(receiver.path, "fsck", "--strict")


def test_with_nothing_new_there_is_no_bundle_and_the_receiver_still_checks(project, receiver, bundle):
    assert not pack(project.store, project.base, [project.writer("w", {}).commit], bundle)
    assert not bundle.exists()
    unpack(project.store, None, project.base)
    with pytest.raises(PlaitError, match="does not have commit"):
        unpack(receiver, None, project.base)
    with pytest.raises(PlaitError, match="does not have commit"):
        pack(receiver, project.base, [], bundle)


def test_a_damaged_bundle_changes_nothing(project, receiver, bundle):
    send(project.store, receiver, project.base, bundle)
    result = project.writer("w", {"new": "new\n"}).commit
    pack(project.store, result, [project.base], bundle)
    good, before = bundle.read_bytes(), on_disk(receiver.path)
    places = [*range(0, len(good), 31), len(good) - 1]
    cut = [good[:place] for place in places]
    flipped = [good[:place] + bytes([good[place] ^ 1]) + good[place + 1 :] for place in places]
    for damaged in [*cut, *flipped, good + b"more"]:
        bundle.write_bytes(damaged)
        with pytest.raises(PlaitError):
            unpack(receiver, bundle, result)
        assert on_disk(receiver.path) == before


def test_a_bundle_for_another_commit_or_a_missing_base_is_refused(project, receiver, bundle):
    result = project.writer("w", {"new": "new\n"}).commit
    pack(project.store, result, [project.base], bundle)
    with pytest.raises(PlaitError, match="not for commit"):
        unpack(receiver, bundle, project.base)
    with pytest.raises(PlaitError, match=project.base[:12]) as raised:
        unpack(receiver, bundle, result)
    assert raised.value.kind == Kind.NOT_FOUND


def test_a_bundle_that_leaves_out_an_object_is_refused(project, receiver, bundle):
    pack(project.store, project.base, [], bundle)
    only_the_commit = project.store.git.run("pack-objects", "--stdout", input=f"{project.base}\n".encode()).stdout
    bundle.write_bytes(bundle.read_bytes().partition(b"PACK")[0] + only_the_commit)
    with pytest.raises(PlaitError, match="did not pass"):
        unpack(receiver, bundle, project.base)
    assert not receiver.has(project.base)


@pytest.mark.parametrize("name", [b".git", b".GIT", b"..", b"a/b"])
def test_a_path_that_would_leave_the_working_files_is_refused(project, receiver, bundle, name):
    blob = bytes.fromhex(raw(project.store, "blob", b""))
    bad = project.store.commit(raw(project.store, "tree", b"100644 %s\0%s" % (name, blob)), [], "bad")
    with pytest.raises(PlaitError, match="did not pass"):
        send(project.store, receiver, bad, bundle)
    assert not receiver.has(bad)


def test_harmless_oddities_in_old_history_travel(project, receiver, bundle):
    inner = bytes.fromhex(git(project.repo, "rev-parse", "HEAD^{tree}"))
    tree = raw(project.store, "tree", b"040000 padded\0" + inner)
    old = raw(project.store, "commit", f"tree {tree}\nauthor A<a> 1 +0\ncommitter B <b> 01 +05300\n\nold\n".encode())
    send(project.store, receiver, old, bundle)
    assert receiver.has(old)


def test_shallow_and_full_stores_supply_each_other(project, receiver, bundle, tmp_path):
    head = commit(project.repo, {"second": "2"})
    git(tmp_path, "clone", "--depth=1", project.repo.as_uri(), "clone")
    shallow = Store.open(tmp_path / "shallow")
    shallow.take(Checkout.find(tmp_path / "clone"), head)
    for other in (receiver, project.store):
        send(shallow, other, head, bundle)
        git(other.path, "fsck", "--strict")
    assert (receiver.shallow(), project.store.shallow()) == ({head}, set())
    send(project.store, shallow, project.base, bundle)
    assert git(shallow.path, "rev-list", head).split() == [head, project.base]


def test_a_sha256_project_travels(project, bundle, tmp_path):
    git(tmp_path, "init", "--object-format=sha256", "new")
    base = commit(tmp_path / "new", {"a": "a"})
    checkout = Checkout.find(tmp_path / "new")
    sender, receiver = (Store.open(tmp_path / name, checkout.object_format) for name in ("one", "two"))
    sender.take(checkout, base)
    result = sender.commit(edited(sender, base, {"b": "b"}), [base], "b")
    send(sender, receiver, result, bundle)
    assert len(result) == 64
    assert receiver.has(result)
