import os

import pytest

from plait_integration.applying import Applied, apply, create_branch
from plait_integration.checkout import Checkout
from plait_proto.errors import Kind, PlaitError
from tests.rig.repos import commit, git, write
from tests.rig.stores import Entry, Project, new_member, numbered, on_disk


@pytest.fixture
def project(tmp_path, monkeypatch):
    new_member(monkeypatch, tmp_path)
    return Project(tmp_path, {"a": numbered(), "b": "b\n", "c": "c\n", "lib/one": "1\n", ".gitignore": "*.log\n"})


def applied(project, result, base=None, files_only=False):
    return apply(project.store, project.checkout, base or project.base, result, "Add it", files_only=files_only)


def refusal(project, result, **options):
    before = on_disk(project.repo)
    with pytest.raises(PlaitError) as raised:
        applied(project, result, **options)
    assert on_disk(project.repo) == before
    assert raised.value.kind == Kind.REFUSED
    assert "plait apply --branch" in raised.value.hint
    return raised.value.message


def branch(project, name, result, parent=None):
    return create_branch(project.store, project.checkout, name, parent or project.base, result, "Add it")


def test_a_large_result_arrives_as_one_pack(project):
    result = project.writer("many", {"large": os.urandom(1 << 20).hex()})
    assert applied(project, result.commit).files == 1
    assert len(list(project.repo.glob(".git/objects/pack/*.idx"))) == 1
    git(project.repo, "fsck", "--strict")


def test_the_result_lands_as_one_commit_of_the_members_on_a_head_that_moved(project):
    repo = project.repo
    first = project.writer("first", {"a": numbered(l1="agent"), "secret": "canary"})
    second = project.writer("second", {"secret": None, "lib/one": None, "lib": Entry("120000", "/x")}, first.commit)
    git(repo, "commit", "--amend", "-m", "rewritten")
    head = commit(repo, {"a": numbered(l20="member")})
    for name, value in {"user.name": "Ada", "user.email": "ada@example.invalid", "merge.ff": "false"}.items():
        git(repo, "config", name, value)
    done = applied(project, second.commit)
    assert done == Applied(git(repo, "rev-parse", "HEAD"), 3)
    assert git(repo, "log", "-1", "--since=1.hour", "--until=now", "--format=%P %an %cn %s") == f"{head} Ada Ada Add it"
    assert (repo / "a").read_text() == numbered(l1="agent", l20="member")
    assert os.readlink(repo / "lib") == "/x"
    assert git(repo, "fsck", "--unreachable") == git(repo, "status", "--porcelain") == ""
    assert applied(project, second.commit) == Applied(None, 0)


def test_unrelated_edits_stay_as_they_are_and_a_member_needs_no_identity(project):
    write(project.repo, {"b": "staged\n"})
    git(project.repo, "add", "b")
    git(project.repo, "config", "merge.autoStash", "true")
    write(project.repo, {"b": "staged and more\n", "c": "unstaged\n", "lib/mine": ""})
    os.utime(project.repo / "a", (1, 1))
    assert applied(project, project.writer("w", {"a": "new\n", "lib/two": "2"}).commit).files == 2
    assert git(project.repo, "status", "--porcelain") == "MM b\n M c\n?? lib/mine"
    assert git(project.repo, "log", "-1", "--format=%an") == "Plait"


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        ({"a": numbered(l20="mine")}, {"a": numbered(l1="theirs")}),
        ({"new": "mine"}, {"new": "theirs"}),
        ({"run.log": "mine"}, {"run.log": "theirs"}),
        ({"run.log": "mine"}, {"run.log/in": "theirs"}),
        ({"lib/run.log": "mine"}, {"lib/one": None, "lib": "theirs"}),
    ],
)
def test_edits_and_ignored_files_in_the_way_are_named_and_nothing_changes(project, mine, theirs):
    write(project.repo, mine)
    assert refusal(project, project.writer("w", theirs).commit) == f"Applying would overwrite your {min(mine)}."


def test_a_conflict_or_an_unfinished_merge_changes_nothing(project):
    commit(project.repo, {"b": "mine\n"})
    assert refusal(project, project.writer("w", {"b": "theirs\n"}).commit).endswith("in b.")
    git(project.repo, "switch", "-c", "side", project.base)
    git(project.repo, "merge", "--no-ff", "--no-commit", "main")
    assert "merge is in progress" in refusal(project, project.writer("w", {"c": "theirs\n"}).commit)


@pytest.mark.parametrize("files_only", [False, True])
def test_the_members_line_endings_are_kept(project, files_only):
    git(project.repo, "config", "core.autocrlf", "true")
    write(project.repo, {"a": None})
    git(project.repo, "checkout", "a")
    assert applied(project, project.writer("w", {"a": numbered(l1="new")}).commit, files_only=files_only).files == 1
    assert (project.repo / "a").read_bytes().decode() == numbered(l1="new").replace("\n", "\r\n")


def test_work_on_uncommitted_edits_changes_only_working_files(project):
    repo, edits = project.repo, {"a": numbered(l1="mine"), "draft": "draft\n"}
    snapshot = project.writer("snapshot", edits).commit
    changes = {"a": numbered(l1="improved"), "draft": None, "b": None, "b/in": "in", "run": Entry("100755", "")}
    result = project.writer("w", changes, snapshot).commit
    write(repo, edits | {"a": numbered(l1="mine", l20="since"), "c": "since\n"})
    before = on_disk(repo / ".git")
    assert applied(project, result, snapshot, files_only=True) == Applied(None, 5)
    assert on_disk(repo / ".git") == before
    assert [(repo / name).read_text() for name in ("a", "b/in", "c")] == [
        numbered(l1="improved", l20="since"),
        "in",
        "since\n",
    ]
    assert os.access(repo / "run", os.X_OK)
    assert not (repo / "draft").exists()
    assert applied(project, result, snapshot, files_only=True).files == 0


@pytest.mark.parametrize("theirs", ["a", "run.log", "run.log/in"])
def test_working_files_that_conflict_are_left_alone(project, theirs):
    write(project.repo, {"a": "mine\n", "run.log": "mine\n"})
    result = project.writer("w", {theirs: "theirs\n", "c": "fine\n"}).commit
    assert refusal(project, result, files_only=True).endswith(f" {theirs.split('/')[0]}.")


def test_a_shallow_linked_worktree_takes_the_result(project, tmp_path):
    base = commit(project.repo, {"b": "second\n"})
    project.store.take(project.checkout, base)
    git(tmp_path, "clone", "--depth=1", project.repo.as_uri(), "clone")
    git(tmp_path / "clone", "worktree", "add", tmp_path / "linked")
    project.checkout = Checkout.find(tmp_path / "linked")
    assert applied(project, project.writer("w", {"c": "new"}, base).commit, base).files == 1
    assert [(tmp_path / name / "c").read_text() for name in ("linked", "clone")] == ["new", "c\n"]
    git(tmp_path / "linked", "fsck", "--strict")


def test_a_branch_is_made_once_and_nothing_else_moves(project):
    result = project.writer("w", {"b": "theirs\n"}).commit
    head = commit(project.repo, {"b": "mine\n"})
    made = branch(project, "plait/it", result)
    assert git(project.repo, "rev-parse", "HEAD", "plait/it", "plait/it^").split() == [head, made, project.base]
    assert git(project.repo, "show", "plait/it:b") == "theirs"
    assert git(project.repo, "status", "--porcelain") == git(project.repo, "fsck", "--unreachable") == ""
    assert branch(project, "plait/it", result) == made


def test_a_branch_brings_a_base_that_the_checkout_lacks(project):
    base = project.writer("unpushed", {"c": "a teammate's\n"}).commit
    branch(project, "it", project.writer("w", {"b": "new"}, base).commit, base)
    assert git(project.repo, "rev-list", "it^").split() == [base, project.base]
    git(project.repo, "fsck", "--strict")


def test_a_name_that_is_invalid_taken_or_blocked_overwrites_nothing(project):
    result = project.writer("w", {"b": "new"}).commit
    git(project.repo, "switch", "-c", "team/mine")
    before = on_disk(project.repo)
    names = dict.fromkeys(["", "a b", "-x", "--help", "../x", "HEAD", "@{-1}"], Kind.INVALID)
    for name, kind in (names | dict.fromkeys(["main", "main/x", "team"], Kind.REFUSED)).items():
        with pytest.raises(PlaitError) as raised:
            branch(project, name, result)
        assert (name, raised.value.kind) == (name, kind)
    assert on_disk(project.repo) == before
