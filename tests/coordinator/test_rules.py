from datetime import timedelta

import pytest

from plait_coordinator.rules.model.fleet import Presence
from plait_coordinator.rules.people import commands
from plait_coordinator.rules.shown.attention import attention
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb
from tests.rig.simulation import START, Simulation, spec


def test_writers_are_combined_dependencies_first_and_otherwise_as_listed():
    run = Simulation(
        spec("late", "study"), spec("b"), spec("study", "a", responsibility="research"), spec("a"), spec("c")
    )
    assert run.view.result.order == ["b", "a", "late", "c"]


def test_only_two_or_more_writers_get_an_integration_agent():
    review = spec("review", responsibility="review")
    assert [agent.name for agent in Simulation(spec("a"), review).view.agents] == ["a", "review"]
    assert Simulation(spec("a"), spec("b")).agent("integration").waiting_on == ["a", "b"]


def test_the_result_does_not_wait_for_readers_but_the_work_does():
    run = Simulation(spec("a"), spec("review", "a", responsibility="review")).end("a")
    assert (run.view.result.status, run.view.status) == ("combined", "running")
    assert run.end("review", finished=False).view.status == "failed"


def test_an_agent_after_a_reader_still_gets_the_writers_before_that():
    run = Simulation(spec("a"), spec("study", "a", responsibility="research"), spec("b", "study")).end("a").end("study")
    assert (run.started[-1].start, [earlier.agent for earlier in run.started[-1].dependencies]) == (
        "a1",
        ["a", "study"],
    )


def test_a_lost_attempt_goes_on_if_its_host_returns_before_it_is_replaced():
    run = Simulation(spec("a", host="beta"), spec("b", "a")).settle()
    run.presence("beta", Presence.LOST)
    assert (run.agent("a").reason, run.agent("b").reason, run.view.status) == (
        "beta is unreachable",
        "a was lost",
        "failed",
    )
    run.presence("beta", Presence.ONLINE)
    assert (run.end("a").agent("a").attempt, run.agent("b").status) == (1, "running")


def test_a_fenced_attempt_never_replaces_a_newer_one_but_its_files_are_kept():
    run = Simulation(spec("a"), spec("b", "a")).settle()
    ((_, first),) = run.running.values()
    run.presence("alpha", Presence.LOST)
    run.command(commands.start_again, "a", False, START)
    assert run.settle().agent("a").host == "beta"

    late = pb.Ended(
        attempt_id=first.attempt_id, fence=1, finished=True, item={"id": first.attempt_id, "commit": "late"}
    )
    run.report("alpha", ended=late)

    a = run.agent("a")
    assert (a.status, a.attempts[0].status, a.attempts[0].checkpoint) == ("running", "lost", "late")
    assert run.agent("b").attempt == 0


def test_a_result_that_comes_after_stop_starts_no_dependent():
    run = Simulation(spec("a"), spec("b", "a")).settle()
    (finish,) = run.endings()
    run.command(commands.stop, "a", START)
    finish()
    assert (run.settle().agent("a").status, run.agent("b").reason) == ("stopped", "a was stopped")


def test_a_new_attempt_waits_until_the_stopped_one_is_gone_and_goes_on_from_its_files():
    run = Simulation(spec("a")).settle()
    run.command(commands.stop, "a", START)
    run.command(commands.start_again, "a", False, START)
    assert run.agent("a").reason == "attempt 1 is still stopping on alpha"
    assert run.settle().started[-1].resume.item.commit == "a1"


def test_a_report_from_another_host_or_with_another_fence_changes_nothing():
    run = Simulation(spec("a")).settle()
    (id,) = run.running
    before = run.view
    run.report("beta", ended=pb.Ended(attempt_id=id, fence=1, finished=True, item={"id": id}))
    run.report("alpha", ended=pb.Ended(attempt_id=id, fence=2, finished=True, item={"id": id}))
    assert run.view == before


def test_an_agent_that_a_person_stopped_stays_stopped_when_its_dependency_runs_again():
    run = Simulation(spec("a"), spec("b", "a")).end("a")
    run.command(commands.stop, "b", START)
    run.command(commands.start_again, "a", False, START)
    assert (run.end("a").agent("b").status, run.agent("b").stale) == ("stopped", True)
    run.command(commands.start_again, "b", False, START)
    assert (run.settle().started[-1].start, run.started[-1].HasField("resume")) == ("a2", False)


def test_a_failed_writer_can_be_left_out_and_brought_back():
    run = Simulation(spec("a"), spec("b"), spec("c", "b")).end("a").end("b", finished=False)
    run.command(commands.leave_out, "b", START)
    assert (run.end("c").view.result.commit, run.view.status) == ("a1+c1", "combined")
    run.command(commands.start_again, "b", False, START)
    assert run.end("b").end("c").view.result.commit == "a1+b2+c2"


def test_redo_needs_a_conflict():
    with pytest.raises(PlaitError, match="no conflict"):
        Simulation(spec("a"), spec("b")).command(commands.redo, "a", START)


def test_at_most_three_hosts_keep_a_work_and_any_of_them_can_finish_it():
    run = Simulation(spec("a"), spec("b", "a", host="e"), hosts=("alpha", "b", "c", "d", "e")).end("a")
    assert run.view.keepers == ["alpha", "e", "b"]
    run.presence("alpha", Presence.LOST)
    assert run.end("b").view.result.commit == "a1+b1"


def test_a_package_that_waits_a_day_is_replaced_by_a_new_one():
    run = Simulation(spec("a")).settle()
    run.presence("beta", Presence.OFFLINE)
    waiting = {transfer.id for transfer in run.end("a").work.transfers if transfer.uploaded_at}
    run.now += timedelta(hours=23, minutes=57)
    run.advance()
    assert len(waiting) == len(run.work.transfers) == 2
    assert waiting.isdisjoint(transfer.id for transfer in run.work.transfers)


def test_a_package_that_keeps_failing_fails_the_attempt_with_the_cause():
    run = Simulation(spec("a", host="beta"))
    run.report("alpha", holds="base")
    run.report("beta", lacks_base=pb.LacksBase())
    for _ in range(3):
        (transfer,) = run.work.transfers
        run.report("beta", transfer_failed=pb.TransferFailed(transfer_id=transfer.id, fault=pb.FAULT_OBJECTS))
    assert "the base commit could not reach beta" in run.agent("a").reason
    assert (run.agent("a").status, run.work.transfers) == ("failed", [])
    run.command(commands.start_again, "a", False, START)
    assert run.end("a").view.status == "combined"


def test_a_package_that_failed_is_sealed_next_by_another_holder():
    run = Simulation(spec("a"), hosts=("alpha", "beta", "gamma"))
    for host in ("alpha", "beta"):
        run.report(host, holds="base")
    run.report("gamma", lacks_base=pb.LacksBase())
    (first,) = run.work.transfers
    run.report("gamma", transfer_failed=pb.TransferFailed(transfer_id=first.id))
    assert [first.sender, run.work.transfers[0].sender] == ["alpha", "beta"]


def test_a_lone_writer_whose_combination_fails_and_an_agent_whose_host_is_gone_need_attention():
    run = Simulation(spec("a"), spec("review", responsibility="review", host="beta"))
    run.presence("beta", Presence.LOST)
    run.command(commands.start_again, "review", False, START)
    run.git.combine = lambda order: pb.Combined(item={"id": order.combination_id})
    entries = [(entry.agent, entry.kind) for entry in attention(run.end("a").view, START)]
    assert entries == [("review", "stranded"), ("integration", "failed")]
