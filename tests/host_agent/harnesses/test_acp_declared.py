"""An ACP agent that Plait knows nothing of, and Antigravity, for which the same scripted agent stands in."""

import sys
from pathlib import Path

import pytest

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.acp import Antigravity, Declared
from plait_host_agent.harnesses.listener import Conversation, Decision, Request, Usage
from plait_proto.agents import Trouble
from tests.rig.agents import echo_server
from tests.rig.listening import Notes

AGENT = (sys.executable, "-I", str(Path(__file__).parents[2] / "rig/acp_agent.py"))


def declared(*args):
    return Declared("mine", HarnessConfig(command=AGENT, args=args, protocol="acp"))


async def test_it_claims_only_what_the_protocol_guarantees_or_the_agent_advertises(attempt):
    plain, full = declared(), declared("full")
    assert plain.abilities == full.abilities
    assert (await plain.probe()).ready and not (plain.abilities.conversation or plain.abilities.model)
    probe = await full.probe()
    assert (probe.version, probe.models) == ("3.1", ("small", "large"))
    assert full.abilities.conversation and full.abilities.model and full == declared("full")
    assert (await attempt.run(plain, conversation=Conversation("one", str(attempt.copy)))).forgot


async def test_it_goes_on_with_a_conversation_without_its_history_or_its_earlier_cost(attempt):
    harness = declared("full")
    outcome = await attempt.run(harness, model="large", servers=(echo_server("given"),))
    assert (outcome.report, attempt.notes.model) == ("large with ['given'] heard: Do it.", "large")
    conversation, attempt.notes = attempt.notes.conversation, Notes()
    assert (await attempt.run(harness, conversation=conversation)).finished
    assert "long ago" not in attempt.log and attempt.notes.usages == [Usage(cost_usd=0.25)]
    assert (await attempt.run(harness, conversation=Conversation("two", str(attempt.copy)))).forgot


async def test_an_approval_holds_once_and_a_denial_is_told_with_its_reason(attempt):
    assert (await attempt.run(declared(), prompt="deploy")).finished
    assert attempt.notes.requests == [Request("command", "make up")]
    assert (attempt.copy / "chosen").read_text() == "my allow_once"
    attempt.notes.decision = Decision(False, "Not on a Friday.")
    outcome = await attempt.run(declared(), prompt="deploy")
    assert outcome.finished and "Not on a Friday." in outcome.report
    assert (attempt.copy / "chosen").read_text() == "my reject_once"


async def test_guidance_interrupts_the_turn_and_starts_another(attempt):
    async with attempt.running(declared(), prompt="work") as reach:
        await reach(lambda: attempt.notes.tools)
        attempt.notes.guide("Rest.")
        outcome = await attempt.turn
    assert outcome.report.count("Rest.") == 1 and attempt.notes.guided == ["Rest."]


@pytest.mark.parametrize(
    ("task", "reason", "detail"),
    [
        ({"prompt": "crash"}, "its tool exited with status 3 before it finished", "out of cheese"),
        ({"prompt": "refuse"}, "its model refused", "refusal"),
        ({"prompt": "say nothing"}, "its model gave no answer", ""),
        ({"model": "huge"}, "its tool does not have the chosen model", "Invalid params"),
    ],
)
async def test_a_turn_without_an_answer_fails_with_the_cause(attempt, task, reason, detail):
    outcome = await attempt.run(declared("full"), **task)
    assert (outcome.finished, outcome.reason) == (False, reason) and outcome.detail.endswith(detail)


async def test_an_agent_that_asks_for_a_sign_in_is_signed_out(attempt):
    assert (await declared("signed-out").probe()).problem == "mine is signed out: sign in to it."
    assert (await attempt.run(declared("signed-out"))).trouble is Trouble.SIGNED_OUT


async def test_a_program_that_is_no_agent_is_not_ready(attempt):
    probe = await Declared("mine", HarnessConfig(command=["sh", "-c", "echo no such option >&2"])).probe()
    assert not probe.ready and "no such option" in probe.problem


@pytest.mark.parametrize(("commands", "ready"), [("  models  List them", False), ("  acp  Serve", True)])
async def test_antigravity_is_started_as_an_agent_only_if_its_help_has_the_command(attempt, commands, ready):
    started = attempt.folder / "started"
    script = f'[ "$3" = --help ] && echo "{commands}" && exit; touch {started}; exec "$0" "$@"'
    probe = await Antigravity(HarnessConfig(command=["sh", "-c", script, *AGENT])).probe()
    assert probe.ready == started.exists() == ready
    assert ready or "Update it" in probe.problem
