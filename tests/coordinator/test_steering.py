from datetime import timedelta

import pytest

from plait_coordinator.rules.model.attempt import Reply
from plait_coordinator.rules.model.fleet import Presence
from plait_coordinator.rules.model.split import Choice, Persona
from plait_coordinator.rules.people import commands, steering
from plait_coordinator.rules.people.staffing import Defaults
from plait_coordinator.rules.shown.attention import attention
from plait_proto.errors import PlaitError
from tests.rig.simulation import START, Simulation, spec


def guide(run, name, text):
    run.command(steering.guide, name, text, "ann", run.fleet, START)


def kinds(run, after=timedelta()):
    return [entry.kind for entry in attention(run.view, START + after)]


def test_guidance_that_crosses_an_agents_end_is_shown_as_undelivered():
    run = Simulation(spec("a")).settle()
    guide(run, "a", "heard")
    run.progress("a", applied=[run.order("a").guidance[0].id])
    guide(run, "a", "too late")
    assert [(each.text, each.state) for each in run.end("a").agent("a").guidance] == [
        ("heard", "applied"),
        ("too late", "undelivered"),
    ]
    assert (run.agent("a").attempt, kinds(run)) == (1, ["undelivered"])


def test_guiding_a_finished_agent_goes_on_where_its_conversation_is_and_outdates_its_dependents():
    run = Simulation(spec("a"), spec("b", "a")).end("a").end("b")
    guide(run, "a", "more")
    order = run.order("a")
    assert ([each.text for each in order.guidance], order.launch.resume.item.commit) == (["more"], "a1")
    assert run.agent("b").stale


def test_a_pause_counts_only_once_the_host_has_seen_that_very_one():
    run = Simulation(spec("a"), spec("b", "a")).settle()
    for rule in (steering.pause, steering.resume, steering.pause):
        run.command(rule, "a")
    run.progress("a", steer=1)
    assert (run.agent("a").status, run.view.status) == ("running", "running")
    run.progress("a", steer=3)
    assert (run.view.status, run.agent("b").reason, kinds(run)) == ("paused", "a is paused", ["paused"])


def test_an_ask_takes_one_reply_of_its_own_kind_and_holds_up_those_queued_behind_it():
    run = Simulation(spec("a"), spec("b"), hosts=("alpha",), slots=1).settle()
    run.progress("a", asks=[{"id": "q", "kind": "command", "note": "n"}])
    assert (run.view.status, kinds(run)) == ("needs_input", ["approval"])
    with pytest.raises(PlaitError, match="kind of reply"):
        run.command(steering.reply, "a", None, Reply(text="yes"))
    run.command(steering.reply, "a", None, Reply(allow=True))
    with pytest.raises(PlaitError, match="not waiting"):
        run.command(steering.reply, "a", "q", Reply(allow=False))
    assert (run.view.status, run.order("a").replies[0].allow) == ("running", True)


def test_a_usage_limit_needs_attention_but_the_work_goes_on_by_itself():
    run = Simulation(spec("a")).settle()
    run.progress("a", trouble="rate_limited", reason="limited", resumes_in=60)
    a = run.agent("a")
    assert (a.status, a.resumes_at, run.view.status, kinds(run)) == (
        "paused",
        START + timedelta(seconds=60),
        "running",
        ["limit"],
    )


def test_usage_that_a_tool_does_not_report_is_unknown_and_never_zero():
    run = Simulation(spec("a"), spec("b")).settle()
    assert run.view.usage.input_tokens is None
    run.progress("a", usage={"input_tokens": 5, "cost_usd": 0.5})
    run.progress("b", usage={"input_tokens": 7})
    usage = run.view.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cost_usd, usage.partial) == (12, None, 0.5, ["cost_usd"])


def test_a_result_that_nobody_applies_for_a_day_needs_attention():
    run = Simulation(spec("a")).end("a")
    run.work.round.combinations[0].files = 1
    assert (kinds(run), kinds(run, timedelta(days=2))) == ([], ["forgotten"])
    run.work.applied_to = run.work.state_of_writers
    assert kinds(run, timedelta(days=2)) == []


def test_an_agents_own_settings_beat_its_persona_which_beats_the_defaults():
    personas = {"sage": Persona(name="Sage", harness="claude", model="opus", effort="high")}
    defaults = Defaults(Choice(harness="codex", model="mini", instructions="Be brief."), personas)
    sage = defaults.under(spec("a").model_copy(update={"persona": "SAGE", "effort": "low"}))
    other = defaults.under(spec("b").model_copy(update={"harness": "gemini"}))
    assert (sage.harness, sage.model, sage.effort, sage.instructions) == ("claude", "opus", "low", "Be brief.")
    assert (other.harness, other.model) == ("gemini", None)


def test_stop_and_start_again_pressed_together_leave_at_most_one_attempt_running():
    run = Simulation(spec("a")).settle()
    for _ in range(2):
        run.command(commands.stop, "a", START)
        run.command(commands.start_again, "a", False, START)
    assert (len(run.settle().running), run.agent("a").attempt) == (1, 2)


def test_guidance_that_a_lost_attempt_never_confirmed_goes_to_the_one_that_replaces_it():
    run = Simulation(spec("a")).settle()
    guide(run, "a", "pass it on")
    run.presence("alpha", Presence.LOST)
    run.command(commands.start_again, "a", False, START)
    assert [each.text for each in run.order("a").guidance] == ["pass it on"]


def test_an_agent_that_is_left_out_is_not_brought_back_by_guidance():
    run = Simulation(spec("a"), spec("b")).end("a")
    run.command(commands.leave_out, "a", START)
    with pytest.raises(PlaitError, match="left out"):
        guide(run, "a", "x")
