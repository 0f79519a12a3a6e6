"""Budgets and retries, with a scripted command as the agent and the test as the coordinator."""

import asyncio
from contextlib import closing, nullcontext
from types import SimpleNamespace

import pytest

from plait_host_agent.config import HostConfig
from plait_host_agent.journal import Begun
from plait_host_agent.running.progress import Progress
from plait_host_agent.running.recorder import Recorder
from plait_host_agent.running.redaction import Redactor
from plait_host_agent.running.steering import Steering
from plait_host_agent.running.transcript import Transcript
from plait_host_agent.running.turns import Turns
from plait_proto.agents import Trouble
from plait_proto.v1 import host_pb2 as pb
from tests.rig.agents import Attempt, shell, until

CALL = """echo 1 >>calls; echo '{"input_tokens": 5}' >"$PLAIT_USAGE"; read -r _ <"$PLAIT_CLEARED"; """


@pytest.fixture
def attempt(tmp_path):
    return Attempt(tmp_path)


@pytest.fixture
def turns(attempt):
    progress, steering, awake = Progress(Begun("a", "w", "p", 1, True)), Steering(), SimpleNamespace(hold=nullcontext)
    with closing(Transcript(attempt.folder / "transcript")) as transcript:
        recorder = Recorder(transcript, progress, steering, Redactor([]), None, str, None, None, None)
        yield lambda script, **config: Turns(
            shell(script), attempt.task, "", [], HostConfig(**config), recorder, progress, steering, awake
        )


async def test_a_held_agent_is_not_stalled_and_its_last_call_lets_it_finish_at_a_limit(turns, attempt):
    agent = turns(CALL + """echo '{"input_tokens": 5, "last": true}' >"$PLAIT_USAGE"; sleep 0.3""", stall_seconds=0.05)
    state, follow = agent.progress.state, agent.steering.follow
    follow(pb.AttemptOrder(metered=True))
    running = asyncio.create_task(agent.run())
    await until(lambda: agent.recorder.held and state.calls)
    await asyncio.sleep(0.2)
    assert (state.calls, state.trouble) == (1, "")

    follow(pb.AttemptOrder(metered=True, cleared=1))
    await until(lambda: state.calls == 2)
    follow(pb.AttemptOrder(metered=True, pause=True, limited=True, steer=1))

    assert ((await running).finished, state.usage.input_tokens) == (True, 10)


async def test_without_a_budget_nothing_waits(turns):
    agent = turns(CALL * 3)
    assert (await agent.run()).finished
    assert (agent.progress.state.calls, agent.progress.state.usage.input_tokens) == (0, 15)


@pytest.mark.parametrize(("status", "runs", "trouble"), [(75, 3, Trouble.UNREACHABLE), (1, 1, None)])
async def test_only_a_passing_failure_is_tried_again_and_then_fails_as_what_it_is(
    turns, attempt, status, runs, trouble
):
    outcome = await turns(f"echo 1 >>runs; exit {status}", retry_seconds=(0, 0.01)).run()
    assert (outcome.finished, outcome.trouble, len(attempt.lines("runs"))) == (False, trouble, runs)


async def test_resume_and_stop_cut_the_wait_for_a_retry_short(turns, attempt):
    agent = turns("echo 1 >>runs; exit 75", retry_seconds=(600, 600))
    running = asyncio.create_task(agent.run())
    await until(lambda: agent.progress.resumes_at)
    assert agent.progress.state.trouble == Trouble.UNREACHABLE
    agent.steering.follow(pb.AttemptOrder(steer=1))
    await until(lambda: len(attempt.lines("runs")) == 2 and agent.progress.resumes_at)
    agent.steering.stop("it was stopped")
    assert (await running).reason == "it was stopped"
