"""Each protocol's output, cut and altered, through the real harness and recorder. Only the process is a stand-in."""

import asyncio
import json
import math
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.acp import Declared
from plait_host_agent.harnesses.base import Task
from plait_host_agent.harnesses.claude import Claude
from plait_host_agent.harnesses.codex import Codex
from plait_host_agent.harnesses.command import Command
from plait_host_agent.journal import Begun
from plait_host_agent.running.progress import Progress
from plait_host_agent.running.recorder import Recorder
from plait_host_agent.running.redaction import Redactor
from plait_host_agent.running.steering import Steering
from plait_host_agent.running.transcript import Transcript
from plait_proto.agents import Permission


def note(method, **params):
    return {"method": method, "params": {"threadId": "t", "sessionId": "s", **params}}


def update(kind, /, **fields):
    return note("session/update", update={"sessionUpdate": kind, **fields})


def claude_asks(id, name, **input):
    request = {"subtype": "can_use_tool", "tool_name": name, "input": input}
    return {"type": "control_request", "request_id": id, "request": request}


CALL = {"type": "tool_use", "id": "c", "name": "Edit", "input": {"file_path": "a"}}
CLAUDE = [
    {"type": "system", "subtype": "init", "session_id": "s", "model": "m"},
    {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 5}},
    {"type": "system", "subtype": "api_retry", "error_status": 429, "retry_delay_ms": 3000},
    {"type": "stream_event", "event": {"delta": {"type": "text_delta", "text": "Hi"}}},
    {"type": "assistant", "message": {"id": "m", "content": [{"type": "text", "text": "Hi"}, CALL]}},
    claude_asks("1", "Edit", file_path="a"),
    claude_asks("2", "AskUserQuestion", questions=[{"question": "Which?", "options": [{"label": "a"}]}]),
    {
        "type": "user",
        "message": {"content": [{"type": "tool_result", "tool_use_id": "c", "content": [{"text": "ok"}]}]},
    },
    {
        "type": "result",
        "subtype": "success",
        "result": "Done",
        "model_usage_since_last_result": {"m": {"inputTokens": 1, "outputTokens": 2, "costUSD": 0.1}},
    },
]
ITEM, TOKENS = {"type": "commandExecution", "id": "c", "command": "ls"}, {"inputTokens": 1, "outputTokens": 2}
CODEX = [
    {"id": 1, "result": {}},
    {"id": 2, "result": {"config": {"model_provider": "p"}}},
    {"id": 3, "result": {"account": {"type": "apiKey"}}},
    {"id": 4, "result": {"thread": {"id": "t"}, "model": "m"}},
    {"id": 5, "result": {}},
    note("turn/started", turn={"id": "u"}),
    note("item/completed", item={"type": "userMessage", "content": [{"text": "Do it."}]}),
    note("error", willRetry=True, error={"message": "x", "codexErrorInfo": {"other": {"httpStatusCode": 429}}}),
    note("item/started", item=ITEM),
    {"id": "a", **note("item/commandExecution/requestApproval", itemId="c", command="ls", cwd="/")},
    note("item/completed", item={**ITEM, "status": "completed", "aggregatedOutput": "a"}),
    note("item/agentMessage/delta", itemId="w", delta="Done"),
    note("item/completed", item={"type": "agentMessage", "id": "w", "text": "Done"}),
    note("thread/tokenUsage/updated", tokenUsage={"total": TOKENS, "last": TOKENS}),
    note("turn/completed", turn={"status": "completed"}),
]
EDIT = {"toolCallId": "c", "kind": "edit", "title": "Edit", "locations": [{"path": "a"}]}
ACP = [
    {"id": 1, "result": {"protocolVersion": 1, "agentCapabilities": {}}},
    {"id": 2, "result": {"sessionId": "s", "models": {"currentModelId": "m"}}},
    update("tool_call", **EDIT),
    {"id": "a", **note("session/request_permission", toolCall=EDIT, options=[{"kind": "allow_once", "optionId": "y"}])},
    update("tool_call_update", toolCallId="c", status="completed", content=[{"content": {"text": "ok"}}]),
    update("agent_message_chunk", content={"text": "Done"}),
    update("usage_update", cost={"amount": 0.1, "currency": "USD"}),
    {"id": 3, "result": {"stopReason": "end_turn"}},
]
CONFIG = HarnessConfig(command=("absent",))
PROTOCOLS = {
    "claude": (Claude(CONFIG), CLAUDE),
    "codex": (Codex(CONFIG), CODEX),
    "acp": (Declared("mine", CONFIG), ACP),
    "command": (Command("mine", CONFIG), CLAUDE[:2]),
}
ABSENT = object()
ODD = (ABSENT, None, 10**400, math.nan, "\ud800\0", [None])


@dataclass(frozen=True)
class Replay(Task):
    output: bytes = b""

    @asynccontextmanager
    async def start(self, command, env, *, stdout, stderr):
        async def speak():
            for line in [*self.output.splitlines(keepends=True), b""]:
                for _ in range(8):  # for the harness to make its next call
                    await asyncio.sleep(0)
                stdout(line)
            return 0

        speaking = asyncio.create_task(speak())
        child = SimpleNamespace(
            send=lambda *_, **__: None, release=lambda after=0: None, wait=lambda: asyncio.shield(speaking)
        )
        try:
            yield child
        finally:
            await speaking


async def replay(harness, folder, output):
    progress, policy = Progress(Begun("a", "w", "p", 1, True)), SimpleNamespace(allows=lambda _: True)
    task = Replay("m", "a", 1, "Do it.", folder, folder, folder, True, permission=Permission.UNATTENDED, output=output)
    with closing(Transcript(folder / "transcript")) as transcript:
        redact = Redactor([])
        recorder = Recorder(transcript, progress, Steering(), redact, policy, str, lambda _: "", None, lambda _: None)
        async with asyncio.timeout(20):
            outcome = await harness.run(task, recorder)
        recorder.flush()
    # What the attempt goes on to do with it.
    assert outcome.reason.isprintable() and isinstance(redact(outcome.report) + redact(outcome.detail), str)
    assert math.isfinite(progress.state.usage.cost_usd)
    return outcome


def encoded(messages):
    return b"".join(json.dumps(message).encode() + b"\n" for message in messages)


def altered(value):
    """Every way to replace or remove one part."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for other in (*ODD, *altered(value[key])):
            changed = value.copy()
            changed[key] = other
            if other is ABSENT:
                del changed[key]
            yield changed


@pytest.mark.parametrize("protocol", ["claude", "codex", "acp"])
async def test_any_field_may_be_missing_or_of_another_type(protocol, tmp_path):
    harness, messages = PROTOCOLS[protocol]
    assert (await replay(harness, tmp_path, encoded(messages))).finished
    broken = {}
    for variant in altered(messages):
        try:
            await replay(harness, tmp_path, encoded(variant))
        except Exception as error:
            broken[repr(error)[:200]] = [each for each in variant if each not in messages]
    assert not broken, "\n".join(map(ascii, broken.items()))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_output_may_be_cut_or_garbled_anywhere(protocol, tmp_path):
    harness, messages = PROTOCOLS[protocol]
    whole = encoded(messages)

    @settings(max_examples=25)
    @given(st.integers(0, len(whole)), st.sampled_from([0, 1, 7, 200, len(whole)]), st.binary(max_size=4))
    def survives(place, lost, noise):
        asyncio.run(replay(harness, tmp_path, whole[:place] + noise + whole[place + lost :]))

    survives()
