"""Checks, findings, approving and accepting, on simulated hosts. A commit is a label such as "a1+b2"."""

import pytest

from plait_coordinator.rules.model.fleet import Presence
from plait_coordinator.rules.people import approving, commands, editing, fixing
from plait_coordinator.rules.shown.attention import attention
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb
from tests.rig.simulation import ANN, BOB, START, Simulation, spec

CHECKED = {"checks": ["lint", "test"]}
REVIEW = spec("review", "a", "tests", responsibility="review")


def ended(*names, fails=lambda name, commit: False, **options):
    run = Simulation(*map(spec, names), **{"file": CHECKED} | options)
    run.fails = fails
    for name in names:
        run.end(name)
    return run


def failing(run):
    return [(c.name, c.fails_on_base, c.culprit, c.alone) for c in run.view.result.checks if c.state == "failed"]


def approve(run, member=ANN):
    run.command(approving.approve, run.view.result.commit, member.person, START)


def accept(run, override=None):
    run.command(approving.accept, run.view.result.commit, override, ANN.person, START)


def fix(run, to=None):
    run.command(fixing.fix, to, "ann", run.fleet, START)
    return run.settle()


def test_each_writer_and_the_combination_are_checked_and_no_commit_twice():
    assert sorted(commit for _, commit in ended("a", "b").ran) == ["a1", "a1+b1", "b1"]
    assert ended("a").ran == [("check", "a1")]


def test_the_writer_whose_addition_breaks_a_check_is_named_and_is_sent_back_on_top_of_the_others():
    run = ended(*"abcd", fails=lambda name, commit: name == "test" and "a1" in commit and "c1" in commit)
    assert (failing(run), run.view.status) == ([("test", False, "c", False)], "failed")
    assert all(check.state == "passed" for name in "abcd" for check in run.agent(name).checks)

    launch = fix(run).started[-1]

    assert (launch.agent, launch.start, launch.redo.item.commit) == ("c", "a1+b1", "c1")
    assert list(run.order("c").guidance[0].attached) == ["log of a1+b1+c1+d1"]
    assert run.end("c").view.status == "combined"


def test_a_writer_that_fails_alone_goes_on_from_its_own_files():
    run = ended("a", "b", fails=lambda name, commit: "b1" in commit)
    assert failing(run) == [(name, False, "b", True) for name in ("lint", "test")]
    assert (fix(run).started[-1].start, run.started[-1].resume.item.commit) == ("base", "b1")


def test_a_check_that_fails_on_the_base_is_labelled_and_blames_nobody():
    run = ended("a", "b", fails=lambda name, commit: name == "lint")
    assert failing(run) == [("lint", True, None, False)]
    with pytest.raises(PlaitError, match="fails on the base too goes only to an agent that you name"):
        fix(run)
    assert fix(run, "a").agent("a").status == "running"


def test_a_writer_that_fails_until_another_is_added_does_not_fail_the_work():
    run = ended("tests", "a", fails=lambda name, commit: commit == "tests1")
    assert (run.view.status, run.agent("tests").checks[0].state) == ("combined", "failed")


def test_what_the_formatter_makes_is_what_is_checked_and_approved():
    run = ended("a", file=CHECKED | {"format": "fmt"})
    assert (run.view.result.commit, ("check", "a1~") in run.ran) == ("a1~", True)
    with pytest.raises(PlaitError, match="has changed since you looked"):
        run.command(approving.approve, "a1", ANN.person, START)


def test_checks_wait_for_a_slot_and_for_consent_and_leave_a_lost_host():
    run = Simulation(spec("a"), file=CHECKED, hosts=("alpha", "beta", "gamma"), gamma={"owner": BOB.person}).settle()
    run.endings()[0]()
    assert run.agent("a").checks[0].host == "alpha"
    while chores := [chore for chore in run.chores() if chore.func != run._run]:
        chores[0]()
    run.fleet["beta"].busy = 8
    run.presence("alpha", Presence.LOST)
    assert (run.agent("a").checks[0].reason, run.view.status) == ("queued: no free slot on beta", "running")
    run.fleet["beta"].busy = 0
    run.advance()
    assert (run.settle().view.result.checks[0].host, run.view.status) == ("beta", "combined")


def test_checks_on_a_trial_combination_warn_while_the_writers_work():
    run = Simulation(spec("a"), spec("b"), file=CHECKED | {"warnings": {"checks": True}}).settle()
    run.fails = lambda name, commit: (name, commit) == ("test", "a1r1+b1r2")
    run.roll("a"), run.roll("b")
    assert [(each.kind, each.agents, each.reason) for each in run.settle().view.warnings] == [
        ("checks_fail", ["a", "b"], "test")
    ]
    run.roll("b")
    assert run.settle().view.warnings == []


def reviewed(verdict, **options):
    run = Simulation(spec("a"), spec("tests", "a", responsibility="test"), REVIEW, **options)
    return run.end("a").end("tests").end("review", verdict=verdict)


def test_one_action_sends_the_findings_to_the_writer_and_reruns_what_was_built_on_it_in_order():
    run = reviewed("changes")
    assert (run.view.status, [entry.kind for entry in attention(run.view, START)]) == ("changes_requested", ["changes"])

    assert list(fix(run).order("a").guidance[0].attached) == ["findings"]

    assert run.end("a").end("tests").end("review", verdict="approve").view.status == "combined"
    assert [launch.agent for launch in run.started[3:]] == ["a", "tests", "review"]


def test_a_preset_sends_findings_back_once_by_itself():
    run = Simulation(spec("a"), spec("tests", "a", responsibility="test"), REVIEW)
    run.work.fixes_itself = True
    for status in "running", "changes_requested":
        assert run.end("a").end("tests").end("review", verdict="changes").view.status == status


def test_accepting_needs_approvals_and_an_override_on_record_for_what_fails():
    run = ended("a", fails=lambda name, commit: name == "test", file=CHECKED | {"review": {"other_approvals": 1}})
    approve(run)
    with pytest.raises(PlaitError, match="test fails"):
        accept(run)
    with pytest.raises(PlaitError, match="1 approval from someone other than ann"):
        accept(run, "flaky")
    approve(run, BOB)
    accept(run, "flaky")
    assert (run.view.review.acceptance.overridden, run.view.status) == (["test fails"], "combined")
    run.command(approving.withdraw, BOB.person)
    assert not approving.is_accepted(run.work)


@pytest.mark.parametrize("again", ["a", "review"])
def test_running_an_agent_again_outdates_the_acceptance(again):
    run = reviewed("approve")
    approve(run), accept(run)
    approving.require_accepted(run.work)
    run.command(commands.start_again, again, False, START)
    assert run.view.review.acceptance.outdated
    for name in ("a", "tests") if again == "a" else ():
        run.end(name)
    run.end("review", verdict="changes")
    assert (run.view.review.approvals[0].outdated, run.view.review.acceptance.outdated) == (again == "a", True)
    with pytest.raises(PlaitError, match="has changed since it was accepted"):
        approving.require_accepted(run.work)


def test_the_targets_new_commits_come_first_and_make_a_new_result_to_approve():
    run = ended("a", "b")
    approve(run)
    newer = pb.NewerBase(target="main", item={"id": "w-u1", "commit": "main2"})
    run.command(editing.follow_target, newer, run.fleet["alpha"], START)
    view = run.settle().view
    assert (view.base, view.result.commit, view.review.approvals[0].outdated) == ("main2", "main2+a1+b1", True)
    assert [name for name, _ in run.work.steps(run.work.round.integration())] == ["a", "b"]
