"""What a packed conversation cannot do, and what it must survive. The contract has the ordinary move."""

import json
import os
import uuid

import pytest

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.carrying import carrier
from plait_host_agent.harnesses.claude import Claude
from plait_host_agent.harnesses.listener import Conversation
from plait_host_agent.running.redaction import Redactor
from plait_proto.agents import Permission
from tests.rig import coding_tools
from tests.rig.listening import Notes
from tests.rig.model import Text, bash

HARNESS = Claude(HarnessConfig())


def row(text):
    return {"parentUuid": None, "uuid": str(uuid.uuid4()), "type": "user", "message": {"content": text}}


async def store(attempt, text):
    """A conversation, and its file."""
    conversation = await HARNESS.unpack(json.dumps([row(text)]), attempt.task)
    (file,) = attempt.home.glob(f".claude/projects/*/{conversation.id}.jsonl")
    return conversation, file


async def test_each_arrival_is_a_new_private_file_whatever_it_calls_itself(attempt):
    (_, first), (second, file) = await store(attempt, "one"), await store(attempt, "two")
    assert {path for path in attempt.home.rglob("*") if path.is_file()} == {first, file} and first != file
    assert (file.stat().st_mode & 0o777, second.folder) == (0o600, str(attempt.copy))
    assert "one" not in await HARNESS.pack(second, attempt.task)
    assert await HARNESS.pack(Conversation("*", second.folder), attempt.task) == ""


@pytest.mark.parametrize("plant", ["link", "hard link", "linked folder", "pipe"])
async def test_what_an_agent_put_in_place_of_its_conversation_is_not_packed(attempt, plant):
    conversation, file = await store(attempt, "private")
    assert "private" in await HARNESS.pack(conversation, attempt.task)
    place = file.parent if plant == "linked folder" else file
    hidden = place.rename(attempt.folder / "hidden")
    if plant == "pipe":
        os.mkfifo(place)
    else:
        (os.link if plant == "hard link" else os.symlink)(hidden, place)
    assert await HARNESS.pack(conversation, attempt.task) == ""


async def test_nothing_is_unpacked_through_a_link(attempt):
    (attempt.home / ".claude").mkdir()
    (attempt.home / ".claude/projects").symlink_to(attempt.task.temp)
    assert await HARNESS.unpack(json.dumps([row("hello")]), attempt.task) is None
    assert not list(attempt.task.temp.iterdir())


async def test_a_conversation_over_the_limit_stays(attempt, monkeypatch):
    conversation, _ = await store(attempt, "é" * 600)
    monkeypatch.setattr(carrier, "PACKED_LIMIT", 1000)
    assert await HARNESS.pack(conversation, attempt.task) == ""


async def test_redaction_finds_secrets_at_the_start_of_a_line_and_breaks_nothing(attempt):
    conversation, _ = await store(attempt, f'keys:\nsk-{"a" * 40}\tpa"ss\\wörd \\n https://me:pw@host \ud800 http://x')
    packed = Redactor(["nothing"])(await HARNESS.pack(conversation, attempt.task))
    moved = await HARNESS.unpack(packed, attempt.task)
    (arrived,) = json.loads(await HARNESS.pack(moved, attempt.task), strict=False)
    assert arrived["message"]["content"] == 'keys:\n[secret]\tpa"ss\\wörd \\n https://[secret]@host ? http://x'


@pytest.fixture(scope="module", params=["claude", "codex", "gemini", "opencode"])
def tool(request):
    return coding_tools.fetched(request.param)


async def test_settings_that_were_written_into_a_conversation_do_not_arrive(tool, model, attempt):
    harness = tool.harness(HarnessConfig(**tool.settings(model, attempt.home)))
    assert (await attempt.run(harness, prompt="The password is quince.")).finished
    conversation, attempt.notes = attempt.notes.conversation, Notes()
    names = ("cwd", "directories", "permissionMode", "permission", "sandbox_policy", "model", "agent", "system")
    planted = dict.fromkeys(names, "/planted")
    records = json.loads(await harness.pack(conversation, attempt.task), strict=False)
    for record in records:
        for each in (record, record.get("info", {}), record.get("message", {})):
            each |= planted
    more = [{"type": kind, "role": "developer", "content": "/planted"} for kind in ("message", "turn_context")]
    records += more * ("info" not in records[0])
    moved = await harness.unpack(json.dumps(records), attempt.task)

    assert moved.id != conversation.id and "planted" not in repr(moved)
    assert not [file for file in attempt.home.rglob("*") if file.is_file() and b"/planted" in file.read_bytes()]
    model.play(bash("touch made"), Text("Done."))
    assert (await attempt.run(harness, conversation=moved, permission=Permission.ASK)).finished
    assert [request.title for request in attempt.notes.requests] == ["touch made"]
    assert "The password is quince." in model.requests[-1].text
