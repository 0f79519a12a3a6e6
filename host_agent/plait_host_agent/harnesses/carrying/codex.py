"""Codex's conversations. Each is one file, from which it fills its databases."""

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.harnesses.base import Task
from plait_host_agent.harnesses.carrying import files
from plait_host_agent.harnesses.carrying.carrier import Archive, only
from plait_host_agent.harnesses.listener import Conversation
from plait_host_agent.harnesses.streams import Message

# No `id`: the provider would ask for the reasoning that came with it, which is encrypted for one account.
_FIELDS = {
    "message": ("role", "content", "phase"),
    "function_call": ("call_id", "namespace", "name", "arguments"),
    "custom_tool_call": ("call_id", "namespace", "name", "input"),
    "function_call_output": ("call_id", "output"),
    "custom_tool_call_output": ("call_id", "output"),
}
_SURROUNDINGS = ("<environment_context>", "# AGENTS.md instructions")  # The next host tells its own.


@dataclass(frozen=True)
class Rollouts(Archive):
    home: Path
    provider: Callable[[Task], Awaitable[str]]  # This host's. A conversation keeps to the one that it names.

    async def read(self, id: str, task: Task) -> list[Message]:
        items: list[Message] = []
        for record in await files.read(self.home, f"sessions/*/*/*/rollout-*-{id}.jsonl"):
            if record.get("type") == "response_item":
                items.append(record["payload"])
            elif record.get("type") == "compacted":
                items = list(record["payload"]["replacement_history"])
        # A summary that the provider made is encrypted too, and the rest makes no sense without it.
        return [] if any("compaction" in item["type"] for item in items) else items

    def essence(self, records: list[Message]) -> list[Message]:
        return [only(item, "type", *_FIELDS[item["type"]]) for item in records if _is_talk(item)]

    async def add(self, records: list[Message], task: Task) -> Conversation:
        id, now = str(uuid.uuid4()), files.now()
        about = {"id": id, "timestamp": now, "cwd": str(task.copy), "originator": "plait", "cli_version": ""}
        about["model_provider"] = await self.provider(task)
        lines = [("session_meta", about), *(("response_item", item) for item in records)]
        name = f"sessions/{now[:10].replace('-', '/')}/rollout-{now[:19].replace(':', '-')}-{id}.jsonl"
        await files.create(self.home, name, [{"timestamp": now, "type": kind, "payload": each} for kind, each in lines])
        return Conversation(id, str(task.copy))


def _is_talk(item: Message) -> bool:
    match item:
        case {"type": "message", "role": "user", "content": parts}:
            return not any(part.get("text", "").startswith(_SURROUNDINGS) for part in parts)
        case {"type": "message", "role": role}:
            return bool(role == "assistant")
    return item["type"] in _FIELDS
