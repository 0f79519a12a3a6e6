"""Warnings and the observer, on simulated hosts."""

import re
from datetime import timedelta

import pytest
from pydantic import ValidationError

from plait_coordinator.rules.model.fleet import Presence
from plait_coordinator.rules.model.judgement import Publication
from plait_coordinator.rules.people import commands
from plait_coordinator.rules.shown import events
from plait_coordinator.rules.shown.attention import attention
from plait_proto.documents import explain
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb
from tests.rig.simulation import START, Simulation, spec

OVERLAP = ("same_files", "ab", 1)


@pytest.fixture
def run():
    run = Simulation(spec("a"), spec("b", host="beta")).settle()
    run.roll("a")
    run.roll("b")
    return run.settle()


def kinds(run):
    return [warning.kind for warning in run.view.warnings]


def told(run):
    return [guidance.note for guidance in run.settle().order("b").guidance]


def test_a_warning_appears_once_updates_and_clears(run):
    seen = []
    for found in [OVERLAP], [OVERLAP], [("same_files", "ab", 2)], []:
        before = run.view
        run.now += timedelta(seconds=1)
        changes = events.changes("t", "w", events.parts_of(before), events.parts_of(run.compared(*found).view))
        seen.append([event.kind for event in changes if event.kind.startswith("warning")])
        assert all(warning.since == START + timedelta(seconds=1) for warning in run.view.warnings)
    assert seen == [["warning.raised"], [], ["warning.updated"], ["warning.cleared"]]


def test_another_keeper_takes_over_and_keeps_what_it_cannot_check_yet(run):
    run.compared(OVERLAP)
    term = run.watch().term
    run.presence("alpha", Presence.OFFLINE)
    assert [subject.commit for subject in run.watch("beta").subjects] == ["a1r1", "b1r2"]
    run.report("alpha", compared=pb.Compared(term=term))
    assert kinds(run.compared(awaited=[run.agent("a").id])) == ["same_files"]
    assert kinds(run.compared()) == []


def test_what_cannot_be_compared_says_so(run):
    run.roll("b")
    run.presence("beta", Presence.OFFLINE)
    assert [subject.out_of_reach for subject in run.watch().subjects] == [False, True]
    run.presence("alpha", Presence.OFFLINE)
    assert [(each.kind, each.reason) for each in run.view.warnings] == [
        ("unknown", "no keeper is online to compare them")
    ]


def test_a_work_rests_only_once_its_last_checkpoints_are_compared(run):
    run.end("a").endings()[0]()
    while chores := [chore for chore in run.chores() if chore.func != run.compared]:
        chores[0]()
    assert (run.view.result.status, run.view.status) == ("combined", "running")
    assert run.settle().view.status == "combined"


def test_a_moved_or_resumed_writer_keeps_its_change_and_one_started_afresh_does_not(run):
    run.compared(OVERLAP)
    for fresh, commit in (False, "a1"), (True, ""):
        run.command(commands.stop, "a", START)
        run.settle().command(commands.start_again, "a", fresh, START)
        assert run.settle().watch().subjects[0].commit == commit
    run.command(commands.leave_out, "a", START)
    assert kinds(run) == []


def test_a_published_work_is_headed_for_the_branch_that_it_went_to(run):
    run.work.branch = "planned"
    assert run.watch().branch == "planned"
    run.work.publication = Publication(
        by="ada", host="alpha", at=START, commit="c", heads=[], remote=None,
        branch="chosen", target="main", history="one", number=None, url=None,
    )  # fmt: skip
    assert run.watch().branch == "chosen"


def test_the_observer_tells_once_again_only_if_it_grew_and_never_twice_in_a_minute(run):
    assert told(run.compared(OVERLAP)) == ["note-same_files-1"]
    assert len(told(run.compared(("same_files", "ab", 2)))) == 1
    run.now += timedelta(minutes=1)
    assert len(told(run.compared(OVERLAP))) == 1
    for count in range(2, 30):
        run.now += timedelta(minutes=1)
        run.compared(("same_files", "ab", count))
    assert len(told(run)) == 10


def test_the_observer_starts_no_attempt_ends_no_wait_and_can_be_turned_off(run):
    run.compared(("would_conflict", "ab", 1))
    (entry,) = attention(run.view, START)
    assert [choice.action for choice in entry.choices] == ["guide", "pause", "defer"] * 2
    assert run.view.status == "running"
    run.work.observed = False
    assert (told(run.compared(("would_conflict", "ab", 1), OVERLAP)), list(attention(run.view, START))) == ([], [])

    run.end("b").work.observed = True
    assert (run.compared(OVERLAP).agent("b").attempt, run.agent("b").notices) == (1, [])


def test_a_notice_that_crosses_the_agents_end_waits_for_nobody(run):
    run.compared(OVERLAP).end("a").end("b")
    assert (run.view.status, list(attention(run.view, START))) == ("combined", [])


def test_a_deferred_writer_makes_its_change_again_on_top_of_the_other(run):
    run.command(commands.defer, "b", "a", START)
    assert run.settle().agent("b").waiting_on == ["a"]
    with pytest.raises(PlaitError, match="builds on it"):
        run.command(commands.defer, "a", "b", START)
    assert (run.end("a").started[-1].start, run.started[-1].redo.item.commit) == ("a1", "b1")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [("", "it is empty"), ("a\nb", "must be one line"), ("a" * 1001, "at most 1000 characters")],
    ids=["empty", "two lines", "long"],
)
def test_a_bad_allowed_path_is_refused_with_its_cause(entry, cause):
    with pytest.raises(ValidationError) as caught:
        spec("a", allowed_paths=["src/", entry])
    assert re.fullmatch(f"allowed_paths #2: .*{cause}.*", explain(caught.value.errors()))
