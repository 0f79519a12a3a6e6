"""Claude Code's conversations. Each is one file, whose rows name their parents."""

import re
import uuid
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.harnesses.base import Task
from plait_host_agent.harnesses.carrying import files
from plait_host_agent.harnesses.carrying.carrier import Archive, only
from plait_host_agent.harnesses.listener import Conversation
from plait_host_agent.harnesses.streams import Message

# Stands in for a row that is left out, as others refer to it. The model is not sent it.
_BLANK = {"type": "system", "subtype": "informational", "level": "info", "content": "", "isMeta": True}
_THOUGHTS = ("thinking", "redacted_thinking")  # They are signed, and need not hold for another account.


@dataclass(frozen=True)
class Transcripts(Archive):
    home: Path

    async def read(self, id: str, task: Task) -> list[Message]:
        return await files.read(self.home, f"projects/*/{id}.jsonl")

    def essence(self, records: list[Message]) -> list[Message]:
        rows = [row for row in records if "parentUuid" in row and not row.get("isSidechain")]
        rows = [only(row, "parentUuid", "uuid", "timestamp") | _talk(row) for row in rows]
        return rows if any("message" in row for row in rows) else []

    async def add(self, records: list[Message], task: Task) -> Conversation:
        id, folder = str(uuid.uuid4()), str(task.copy.resolve())
        rows = [row | {"isSidechain": False, "sessionId": id, "cwd": folder} for row in records]
        await files.create(self.home, f"projects/{re.sub('[^A-Za-z0-9]', '-', folder)[:200]}/{id}.jsonl", rows)
        return Conversation(id, str(task.copy))


def _talk(row: Message) -> Message:
    match row:
        case {"type": "user", "message": {"content": str() | list() as content}}:
            message = {"role": "user", "content": content}
            return only(row, "type", "isMeta", "isCompactSummary") | {"message": message}
        case {"type": "assistant", "message": {"content": list(blocks)}} if not row.get("isApiErrorMessage"):
            if said := [block for block in blocks if block["type"] not in _THOUGHTS]:
                message = only(row["message"], "id", "type", "stop_reason", "usage")
                return {"type": "assistant", "message": message | {"role": "assistant", "content": said}}
        case {"type": "attachment", "attachment": {"type": "queued_command"} as guidance}:
            return {"type": "attachment", "attachment": only(guidance, "type", "prompt", "commandMode")}
        case {"type": "system", "subtype": "compact_boundary", "compactMetadata": dict(about)}:
            kept = only(about, "trigger", "preTokens", "preservedSegment", "preservedMessages")
            return only(row, "type", "subtype", "content", "logicalParentUuid") | {"compactMetadata": kept}
    return _BLANK
