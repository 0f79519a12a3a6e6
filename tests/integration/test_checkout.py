import os

import pytest

from plait_integration.checkout import Checkout, sample
from plait_integration.git import require_version
from plait_proto.errors import Kind, PlaitError
from tests.rig.repos import commit, git, make_repo, write
from tests.rig.stores import new_member, on_disk


@pytest.fixture
def repo(tmp_path, monkeypatch):
    new_member(monkeypatch, tmp_path)
    return make_repo(tmp_path / "my repo", {"src/a.py": "a\n", "b.py": "b\n", ".gitignore": "*.log\n"}, "trunk")


def invalid(call):
    with pytest.raises(PlaitError) as raised:
        call()
    assert raised.value.kind == Kind.INVALID
    return raised.value


def test_a_checkout_is_found_from_a_subfolder_whatever_git_variables_are_inherited(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(make_repo(tmp_path / "other") / ".git"))
    found = Checkout.find(repo / "src")
    assert found == Checkout(repo, repo / ".git", "sha1")
    assert (found.head(), found.branch()) == (git(repo, "rev-parse", "HEAD"), "trunk")


def test_a_linked_worktree_has_its_own_head(repo, tmp_path):
    git(repo, "worktree", "add", "--detach", tmp_path / "linked")
    head = commit(tmp_path / "linked", {"c": "c"})
    found = Checkout.find(tmp_path / "linked")
    assert (found.root, found.common_dir) == (tmp_path / "linked", repo / ".git")
    assert (found.head(), found.branch()) == (head, None)


def test_a_folder_that_cannot_be_used_gets_its_fix(repo, tmp_path, monkeypatch):
    git(tmp_path, "init", "--bare", "bare")
    git(tmp_path, "init", "empty")
    assert "git init" in invalid(lambda: Checkout.find(tmp_path)).hint
    assert "not a folder" in invalid(lambda: Checkout.find(tmp_path / "absent")).message
    assert "git clone" in invalid(lambda: Checkout.find(tmp_path / "bare")).hint
    assert "git commit" in invalid(Checkout.find(tmp_path / "empty").head).hint
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    assert f"safe.directory '{repo}'" in invalid(lambda: Checkout.find(repo)).hint


def test_uncommitted_edits_are_listed_readably_and_nothing_is_written(repo):
    git(repo, "mv", "b.py", "c.py")
    write(repo, {"src/a.py": "edited\n", "new/é \n.txt": "", "run.log": ""})
    os.utime(repo / ".gitignore", (1, 1))
    before = on_disk(repo)
    assert Checkout.find(repo).uncommitted() == ["b.py", "c.py", "new/é \n.txt", "src/a.py"]
    assert on_disk(repo) == before


def marks(repo):
    return set(Checkout.find(repo).marks())


def test_clones_share_a_mark_and_other_projects_do_not(repo, tmp_path):
    commit(repo, {"b.py": "2"})
    git(tmp_path, "clone", "--depth=1", repo.as_uri(), "shallow")
    commit(repo, {"b.py": "3"})
    other = make_repo(tmp_path / "other")
    git(other, "pull", "--no-rebase", "--no-edit", "--allow-unrelated-histories", repo)
    assert marks(repo) & marks(tmp_path / "shallow")
    assert not marks(repo) & marks(other)


@pytest.mark.parametrize(
    ("url", "same"),
    [
        ("https://me:canary@Example.invalid/team/app/", True),
        ("ssh://git@example.invalid:2222/team/app.git", True),
        ("https://example.invalid/team/other.git", False),
    ],
)
def test_a_remote_is_the_same_mark_in_any_form(repo, tmp_path, url, same):
    other = make_repo(tmp_path / "other")
    git(repo, "remote", "add", "upstream", "git@example.invalid:team/app.git")
    git(other, "remote", "add", "origin", url)
    assert bool(marks(repo) & marks(other)) == same
    assert all(set(mark) <= set("0123456789abcdef") for mark in marks(other))


def test_a_long_history_gives_a_short_sample_that_reaches_far_back():
    chosen = sample([f"{n:07}" for n in range(1_000_000)])
    assert len(chosen) <= 150
    assert int(chosen[-1]) > 750_000


def test_an_old_git_is_named(tmp_path, monkeypatch):
    require_version()
    write(tmp_path, {"git": "#!/bin/sh\necho 'git version 2.34.1 (Apple Git-1)'\n"})
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(PlaitError, match=r"2\.39 or later.*2\.34\.1"):
        require_version()
