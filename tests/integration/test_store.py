import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from plait_integration import store as store_module
from plait_integration.checkout import Checkout
from plait_integration.store import Store
from plait_proto.errors import PlaitError
from tests.rig.repos import commit, git, write
from tests.rig.stores import Entry, Project, new_member, numbered, on_disk


@pytest.fixture
def project(tmp_path, monkeypatch):
    new_member(monkeypatch, tmp_path)
    return Project(tmp_path, {"a": numbered(), "old": numbered(30), "turned": "file\n"})


def clone(project, name, *flags):
    git(project.repo, "config", "uploadpack.allowFilter", "true")
    git(project.repo.parent, "clone", *flags, project.repo.as_uri(), name)
    return Checkout.find(project.repo.parent / name), Store.open(project.repo.parent / f"{name}.store")


def test_a_commit_that_many_want_at_once_is_copied_once(project, tmp_path, monkeypatch):
    store, admitted, admit = Store.open(tmp_path / "new"), [], Store.admit
    monkeypatch.setattr(Store, "admit", lambda *args: admitted.append(admit(*args)))
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(store.take, [project.checkout] * 4, [project.checkout.head()] * 4))
    assert len(admitted) == 1


def test_many_can_open_and_fill_one_store_at_once(project, tmp_path):
    heads = [commit(project.repo, {"a": str(n)}) for n in range(6)]

    def use(head):
        store = Store.open(tmp_path / "shared/store")
        assert store.take(project.checkout, head)
        store.keep("work/latest", head)
        store.keep(f"{head}/base", head)
        store.drop(head)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(use, heads))
    git(tmp_path / "shared/store", "fsck", "--strict")
    assert set(heads) <= set(git(tmp_path / "shared/store", "rev-list", "--all").split())


def test_taking_copies_only_that_history_and_writes_nothing_in_the_checkout(project):
    head = commit(project.repo, {"a": "second"})
    write(project.repo, {"a": "private"})
    git(project.repo, "stash")
    stash = git(project.repo, "rev-parse", "stash")
    before = on_disk(project.repo)
    assert project.store.take(project.checkout, head)
    assert not project.store.take(project.checkout, "1" * 40)
    assert on_disk(project.repo) == before
    shutil.rmtree(project.repo)
    assert project.store.take(project.checkout, head)
    assert not project.store.has(stash)
    assert git(project.store.path, "rev-list", head).split() == [head, project.base]
    git(project.store.path, "fsck", "--strict")


def test_later_takes_copy_only_what_is_new_and_packs_do_not_pile_up(project, monkeypatch):
    monkeypatch.setattr(store_module, "_MOST_PACKS", 3)
    for n in range(6):
        project.store.take(project.checkout, commit(project.repo, {"a": str(n)}))
    counts = dict(line.split(": ") for line in git(project.store.path, "count-objects", "-v").split("\n"))
    assert int(counts["in-pack"]) == len(git(project.repo, "rev-list", "--objects", "HEAD").split("\n"))
    assert int(counts["packs"]) <= 3


def test_a_shallow_checkout_is_taken_and_a_full_one_completes_it(project):
    second = commit(project.repo, {"a": "second"})
    checkout, store = clone(project, "shallow", "--depth=1")
    assert store.take(checkout, second)
    assert (store.shallow(), store.tips()) == ({second}, [])
    git(store.path, "fsck", "--strict")
    assert store.take(project.checkout, project.base)
    assert (store.shallow(), set(store.tips())) == (set(), {second, project.base})


def test_a_shallow_checkout_does_not_cut_history_that_the_store_has(project):
    project.store.take(project.checkout, commit(project.repo, {"a": "second"}))
    checkout, _ = clone(project, "shallow", "--depth=1")
    head = commit(checkout.root, {"a": "third"})
    assert project.store.take(checkout, head)
    assert git(project.store.path, "rev-list", "--count", head) == "3"


def test_a_partial_clone_is_taken_without_fetching_or_says_how_to_fetch(project):
    head = commit(project.repo, {"a": "second"})
    checkout, store = clone(project, "partial", "--filter=blob:none")
    before = on_disk(checkout.root)
    assert store.take(checkout, head)
    with pytest.raises(PlaitError, match="partial clone") as raised:
        store.take(checkout, project.base)
    assert on_disk(checkout.root) == before
    assert not store.has(project.base)
    git(checkout.root, *raised.value.hint.split(": git ")[1].split()[:2])
    assert store.take(checkout, project.base)
    git(store.path, "fsck", "--strict")


def test_dropped_commits_outlast_a_grace_period_and_then_go(project, monkeypatch):
    store = project.store
    gone, shared, other = (project.writer(name, {"a": name}).commit for name in ("gone", "shared", "other"))
    for name, kept in {"w1/a": gone, "w1/b": shared, "w2/a": shared, "w10/a": other}.items():
        store.keep(name, kept)
    store.drop("w1")
    assert store.has(gone)
    assert set(store.tips()) == {project.base, shared, other}
    later = time.time() + 3 * store_module.GRACE
    monkeypatch.setattr(time, "time", lambda: later)
    store.collect()
    assert store.lacking([gone, shared, other, project.base]) == [gone]
    git(store.path, "fsck", "--strict")


def test_a_collection_spares_new_commits_that_nobody_has_kept_yet(project, monkeypatch):
    store, long_ago = project.store, time.time() - 3 * store_module.GRACE
    old, reused = (project.writer(name, {"a": name}).commit for name in ("old", "reused"))
    with monkeypatch.context() as past:
        past.setattr(time, "time", lambda: long_ago)
        store.keep("w1/old", old)
        store.keep("w1/reused", reused)
        store.drop("w1")
    for file in store.path.glob("objects/*/*"):
        os.utime(file, (long_ago, long_ago))
    new = project.writer("new", {"b": "new"}, reused).commit
    store.collect()
    assert store.lacking([old, reused, new]) == [old]
    assert project.files(new)["a"] == "reused"


def test_git_apply_accepts_the_diff_and_the_changes_count_its_lines(project):
    files = {
        "a": numbered(l2="two"),
        "old": None,
        "new name": numbered(30),
        "turned": None,
        "turned/-*\né": "x\r\n",
        "picture": b"\0\1\2",
        "link": Entry("120000", "../outside"),
        "run": Entry("100755", ""),
    }
    result = project.writer("w", files).commit
    Checkout.find(project.repo).git.run("apply", "--index", input=b"".join(project.store.diff(project.base, result)))
    assert git(project.repo, "write-tree") == git(project.store.path, "rev-parse", f"{result}^{{tree}}")
    assert project.store.touched(project.base, result)["turned/-*\né".encode()] == "A"
