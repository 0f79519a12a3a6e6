from concurrent.futures import ThreadPoolExecutor

import pytest

from plait_integration.publishing.remotes import Remote
from tests.rig.repos import git
from tests.rig.stores import on_disk

USUAL = "plait/add-rate-limits-w1"


@pytest.fixture
def remote(member):
    return member.plain_remote()


@pytest.mark.parametrize(
    ("taken", "free"), [(USUAL, f"{USUAL}-2"), (f"{USUAL}/x", f"{USUAL}-2"), ("plait", "plait-add-rate-limits-w1")]
)
def test_a_name_that_is_in_the_way_is_refused_if_chosen_and_else_passed_over(member, remote, taken, free):
    git(remote, "branch", taken, "main")
    assert taken in member.refusal(branch=USUAL).message
    assert member.publish().plan.branch == free
    assert git(remote, "rev-parse", taken) == member.base
    git(remote, "branch", "-D", taken)
    assert member.plan().branch == free


def test_a_teammates_push_or_amendment_is_never_overwritten(member, remote):
    done = member.publish()
    theirs = member.teammate({"c": "c\n"}, USUAL)
    assert "did not push" in member.refusal(pushed=[done.head]).message
    assert git(remote, "rev-parse", USUAL) == theirs
    git(member.folder / "teammate", "reset", "--hard", done.head)
    git(member.folder / "teammate", "commit", "--amend", "--no-edit")
    git(member.folder / "teammate", "push", "--force", "origin", f"HEAD:{USUAL}")
    assert "did not push" in member.refusal().message
    assert member.publish(branch="second").plan.branch == "second"


def test_a_push_that_lands_between_looking_and_pushing_is_kept(member, remote, monkeypatch):
    member.publish()
    member.work(api={"a": "other\n"})
    push, theirs = Remote.push, []

    def late(*args, **options):
        theirs.append(member.teammate({"c": "c\n"}, USUAL))
        push(*args, **options)

    monkeypatch.setattr(Remote, "push", late)
    assert "stale info" in member.refusal().message
    assert [git(remote, "rev-parse", USUAL)] == theirs


def test_another_host_takes_up_a_push_that_nobody_recorded_but_replaces_only_a_recorded_one(member, remote):
    done = member.publish()
    member.record.unlink()
    assert member.publish() == done
    member.record.write_text('["cut sh')
    member.work(api={"a": "other\n"})
    assert "did not push" in member.refusal().message
    assert member.publish(pushed=[done.head]).head == git(remote, "rev-parse", USUAL) != done.head


def test_a_chosen_branch_is_remembered_and_a_target_that_took_the_work_is_never_written(member, remote):
    head = member.publish(branch="limits").head
    assert member.publish().plan.branch == "limits"
    git(remote, "update-ref", "refs/heads/main", head)
    assert "has all of the work's changes already" in member.refusal().message
    member.work(api={"c": "c\n"})
    assert "is the target" in member.refusal(branch="main").message


def test_publishing_twice_at_once_gives_one_branch_and_one_pull_request(github, member):
    hosted = member.join(github)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: member.publish(), range(2))
    assert first == second
    assert (len(hosted.pulls()), hosted.branches()) == (1, ["main", USUAL])


def test_the_target_is_the_branch_that_the_work_began_on_or_else_the_default(member, remote):
    git(member.repo, "remote", "rename", "origin", "company")
    git(remote, "branch", "trunk", "main")
    git(remote, "symbolic-ref", "HEAD", "refs/heads/trunk")
    assert [member.plan(began_on=name).target for name in ("main", "local", None)] == ["main", "trunk", "trunk"]
    assert "has no branch gone" in member.refusal(target="gone").message
    assert "not a valid branch name" in member.refusal(branch="a..b").message
    assert member.refusal(remote="origin").hint == "Choose one of: company."
    git(member.repo, "remote", "remove", "company")
    assert member.refusal().message == "The checkout has no remote."


def test_the_members_ssh_command_rewrites_and_push_address_are_used_and_their_checkout_is_not_written(member, remote):
    git(member.folder, "clone", "--bare", remote, "fork.git")
    # A stand-in for ssh, which runs the command here. It is set only for checkouts in this folder.
    (ssh := member.folder / "bin/own-ssh").write_text('#!/bin/sh\n[ "$1" = -G ] && exit 1\nexec sh -c "$2"\n')
    ssh.chmod(0o755)
    write = ("config", "--file", member.home / ".gitconfig")
    git(member.home, *write, f"includeIf.gitdir:{member.repo}/.path", "work")
    git(member.home, *write, "plait.box.invalid.forge", "none")
    rewrite = f'[url "box.invalid:{member.folder}/"]\ninsteadOf = short:\n'
    (member.home / "work").write_text(f"[core]\nsshCommand = own-ssh\n[push]\nfollowTags = true\n{rewrite}")
    git(member.repo, "remote", "set-url", "origin", "short:remote.git")
    git(member.repo, "remote", "set-url", "--push", "origin", "short:fork.git")
    member.teammate({"c": "c\n"})
    before = on_disk(member.repo)
    done = member.publish()
    assert (done.plan.behind, git(member.folder / "fork.git", "rev-parse", USUAL)) == (1, done.head)
    assert (git(remote, "branch"), on_disk(member.repo)) == ("* main", before)
