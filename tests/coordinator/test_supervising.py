"""Plans, iterations, hand-offs and limits at awkward moments, on simulated hosts."""

import json
from datetime import timedelta

import pytest

from plait_coordinator.rules.model.fleet import Presence
from plait_coordinator.rules.model.limits import Policy
from plait_coordinator.rules.model.planning import Planning
from plait_coordinator.rules.model.split import Choice
from plait_coordinator.rules.people import commands, steering
from plait_coordinator.rules.people.staffing import Defaults
from plait_coordinator.rules.rounds import opening, planning, supervising
from plait_coordinator.rules.shown import evidence
from plait_coordinator.rules.shown.attention import attention
from plait_host_agent.running import duties
from plait_proto import answers
from plait_proto.errors import PlaitError
from plait_proto.evidence import summary
from plait_proto.v1 import host_pb2 as pb
from tests.coordinator.test_rounds import limited, part, supervised, waits
from tests.rig.simulation import Labels, Simulation, spec

AGAIN = {"decision": "iterate", "met": [False]}


def ways_on(sim):
    return [(entry.kind, entry.command) for entry in attention(sim.view, sim.now)]


def hand_off(sim, *agents):
    sim.command(supervising.hand_off, None, agents, Defaults(), "ann", sim.fleet, sim.now)
    return sim.settle()


def test_a_hand_off_from_a_lost_host_takes_the_files_that_got_away():
    sim = Simulation(spec("a", host="beta")).settle()
    sim.roll("a")
    sim.settle().roll("a")
    sim.presence("beta", Presence.LOST)

    assert (hand_off(sim).started[-1].agent, sim.started[-1].start) == ("continue", "a1r1")


def test_a_hand_off_keeps_the_files_of_an_agent_whose_next_attempt_never_began():
    sim = Simulation(spec("a")).end("a", finished=False)
    sim.command(commands.start_again, "a", False, sim.now)
    sim.command(commands.stop, "a", sim.now)

    assert hand_off(sim.settle()).started[-1].start == "a1"


def test_the_same_team_can_go_on_from_its_own_failure():
    team = spec("a"), spec("b", "a")
    sim = hand_off(Simulation(*team).end("a").end("b", finished=False), *team)

    assert sim.end("a").end("b").view.result.combined == ["a-round-1", "b-round-1", "a", "b"]


def test_a_writer_that_a_person_left_out_is_in_no_later_iteration():
    sim = supervised(spec("a"), spec("b")).end("a").end("b").end("verifier", conclusion=AGAIN)
    sim.command(commands.leave_out, "b", sim.now)

    sim.end("a").end("verifier", conclusion=AGAIN)

    assert [agent.name for agent in sim.work.round.agents] == ["round-2", "a", "verifier"]


def test_no_agent_can_wait_for_the_verifier_which_would_wait_for_it():
    sim = supervised(spec("a"))
    with pytest.raises(PlaitError, match="after the verifier"):
        commands.add_agents(sim.work, [spec("late", "Verifier")], Defaults(), sim.fleet)


def test_a_result_that_was_applied_at_the_limit_asks_for_nothing_and_spends_no_more():
    sim = supervised(spec("a"))
    sim.work.terms.policy = Policy(work={"iterations": 1})
    sim.end("a").end("verifier", conclusion=AGAIN)
    assert ways_on(sim) == [("budget", "plait policy --set FILE")]

    sim.work.applied_to, sim.work.terms.policy = sim.work.state_of_writers, Policy()
    sim.advance()

    assert (len(sim.work.rounds), waits(sim)) == (1, [])


def test_evidence_does_not_pass_off_an_earlier_verdict_as_the_results():
    class Ids(Labels):
        base = "0" * 40

        def checkpoint(self, launch, fence):
            return str(fence) * 40

    def said():
        return summary.lines(evidence.record(sim.work, [], sim.now))[1]

    sim = supervised(spec("a"), git=Ids()).end("a").end("verifier", conclusion={"decision": "accept", "met": [True]})
    assert said() == "The verifier accepted it, with 1 of 1 criteria met"
    sim.command(commands.start_again, "a", False, sim.now)

    sim.end("a").end("verifier", finished=False)

    assert said() == "The verifier has judged only an earlier result"


def test_a_planner_that_is_asked_again_is_given_a_persons_edits():
    sim = Simulation()
    sim.work.planning = Planning(planner=Choice(), workers=Choice())
    sim.command(planning.begin, "plan", sim.fleet, sim.now)
    sim.end("planner").command(planning.revise, 1, None, [spec("mine")], "ann", sim.now)

    sim.command(steering.guide, "planner", "Add docs.", "ann", sim.fleet, sim.now)

    first, second = (duties.instructions(launch.duty) for launch in sim.settle().started)
    assert ("## mine" in first, "## mine" in second) == (False, True)


@pytest.mark.parametrize("form", ["# Two.\n{}", "So:\n````toml\n# Two.\n{}````\n"])
def test_a_team_file_is_a_plan_with_comments_and_fences_of_its_own(form):
    team = "".join(f"[[agents]]\nname='{n}'\nresponsibility='test'\nbrief='''\n```\nls\n```\n'''\n" for n in "ab")
    assert "## b (test)" in answers.take(pb.Duty(kind="plan"), form.format(team))[1]


@pytest.mark.parametrize(
    "report",
    [
        "```json\n" * 100_000,
        json.dumps({"agents": [part("a"), part("b", brief="\ud800")]}),
        json.dumps({"agents": [part("a"), part("b")], "\ud800": 1}),
    ],
    ids=["unclosed", "value", "key"],
)
def test_a_garbled_answer_is_refused_in_words_that_can_be_sent(report):
    with pytest.raises(PlaitError) as refusal:
        answers.take(pb.Duty(kind="plan"), report)
    assert str(refusal.value).encode()


def test_an_agent_that_a_limit_had_paused_is_still_held_when_its_lost_host_returns():
    sim = limited(spec("a", host="alpha"), spec("b", host="beta"), agent={"tokens": 10})
    for name in "ab":
        sim.progress(name, usage={"input_tokens": 10}, steer=1)
    sim.presence("beta", Presence.LOST)

    sim.presence("beta", Presence.ONLINE)

    assert (sim.agent("b").status, sim.agent("b").reason) == ("paused", "b has reached its limit of 10 tokens")


def test_an_agents_minutes_do_not_run_between_its_attempts():
    sim = limited(spec("a"), agent={"minutes": 10})
    sim.now += timedelta(minutes=4)
    sim.end("a").now += timedelta(days=1)

    sim.command(commands.start_again, "a", False, sim.now)

    assert (sim.settle().agent("a").status, sim.work.deadline) == ("running", sim.now + timedelta(minutes=6))


@pytest.mark.parametrize(("tokens", "status"), [(0, "starting"), (5, "waiting")])
def test_a_failed_attempts_cost_is_unknown_if_it_reached_its_model(tokens, status):
    sim = limited(spec("a"), work={"cost_usd": 5})
    sim.end("a", finished=False, last={"setup": {}, "usage": {"input_tokens": tokens}})

    sim.command(commands.start_again, "a", False, sim.now)

    assert sim.agent("a").status == status


def test_a_project_that_an_unknown_cost_has_paused_goes_on_in_the_next_month():
    sim = limited(spec("a"), spec("b", "a"))
    sim.work.terms.policy = Policy(project={"cost_usd": 5})
    assert (sim.end("a").view.status, sim.work.terms.exhausted) == ("paused", ["unknown"])

    sim.now = sim.work.deadline
    sim.advance()

    assert (sim.now.month, sim.agent("b").status) == (2, "starting")


def test_attention_names_the_way_on_that_works():
    sim = limited(spec("a"), spec("b", "a"), work={"attempts": 9})
    sim.progress("a", trouble="unreachable", resumes_in=30)
    assert ways_on(sim) == [("unreachable", "plait resume w/a")]
    sim.work.terms.policy = Policy(work={"attempts": 1})
    assert ways_on(sim.end("a")) == [("budget", "plait policy --set FILE")]
    assert waits(sim)[0][1] == "the work has reached its limit of 1 attempt under the project's policy"
    sim.work.terms.policy = Policy(harnesses=["other"])
    sim.advance()
    assert ways_on(sim) == [("stranded", "plait policy")]


def test_a_fix_that_is_refused_is_left_whole_to_a_person(monkeypatch):
    sim = Simulation(spec("a"), spec("b"), spec("review", "a", "b", responsibility="review"))
    sim.work.fixes_itself = True
    monkeypatch.setattr(steering, "MAX_GUIDANCE", 1)
    sim.command(steering.guide, "b", "Be brief.", "ann", sim.fleet, sim.now)

    sim.end("a").end("b").end("review", verdict="changes")

    assert (sim.view.status, sim.agent("a").guidance) == ("changes_requested", [])


def test_a_verifier_that_asks_for_more_rounds_than_a_work_can_have_waits_for_a_person(monkeypatch):
    monkeypatch.setattr(opening, "MAX_ROUNDS", 1)
    assert supervised(spec("a")).end("a").end("verifier", conclusion=AGAIN).view.status == "changes_requested"


def test_a_planners_next_revision_keeps_what_only_a_person_may_set():
    sim = Simulation()
    sim.work.planning = Planning(planner=Choice(), workers=Choice())
    sim.command(planning.begin, "plan", sim.fleet, sim.now)
    sim.end("planner").command(planning.revise, 1, None, [spec("A", harness="bob", host="beta")], "ann", sim.now)
    plan = answers.Plan(agents=[part("a", brief="New."), part("b")])

    before, after = (planning.with_settings(sim.work, number, plan.agents) for number in (1, 3))

    assert [(a.brief, a.harness, a.host) for a in after] == [("New.", "bob", "beta"), ("x", None, None)]
    assert before[0].harness is None


def test_an_agent_is_found_by_its_id_after_its_round_has_ended():
    sim = supervised(spec("a")).end("a")
    id = sim.agent("verifier").id
    assert sim.end("verifier", conclusion=AGAIN).work.agent(id).status == "finished"
