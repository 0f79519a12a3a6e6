"""Gemini CLI's conversations. Each is one file of messages and of changes to them."""

import uuid
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from plait_host_agent.harnesses.base import Task
from plait_host_agent.harnesses.carrying import files
from plait_host_agent.harnesses.carrying.carrier import Archive, only
from plait_host_agent.harnesses.listener import Conversation
from plait_host_agent.harnesses.streams import Message


@dataclass(frozen=True)
class Chats(Archive):
    home: Path

    async def read(self, id: str, task: Task) -> list[Message]:
        records = await files.read(self.home, f"tmp/*/chats/session-*-{id[:8]}.jsonl")
        return _replay(records) if records[0]["sessionId"] == id else []

    def essence(self, records: list[Message]) -> list[Message]:
        messages = (_talk(message) for message in records if message["type"] in ("user", "gemini"))
        return [message for message in messages if message["content"] or message.get("toolCalls")]

    async def add(self, records: list[Message], task: Task) -> Conversation:
        """From this folder the harness brings it to its copy's, as it does any conversation."""
        id, now = str(uuid.uuid4()), files.now()
        about = {"sessionId": id, "projectHash": "moved", "startTime": now, "lastUpdated": now, "kind": "main"}
        name = f"tmp/plait-moved/chats/session-{now[:16].replace(':', '-')}-{id[:8]}.jsonl"
        await files.create(self.home, name, [about, *records])
        return Conversation(id, str(task.copy))


def _replay(records: list[Message]) -> list[Message]:
    messages: dict[str, Message] = {}
    for record in records:
        match record:
            case {"$rewindTo": str(id)}:
                messages = {each: messages[each] for each in takewhile(id.__ne__, messages) if id in messages}
            case {"$set": {"messages": list(anew)}}:
                messages = {message["id"]: message for message in anew}
            case {"$patch": dict(patch)}:
                for update in (patch, *patch.get("updates", ())):
                    messages.get(update.get("id", ""), {}).update(only(update, "content"))
                for id in patch.get("removeIds", ()):
                    messages.pop(id, None)
                for id in filter(messages.__contains__, patch.get("orderIds", ())):
                    messages[id] = messages.pop(id)
            case {"id": str(id)}:
                messages[id] = record
    return list(messages.values())


def _talk(message: Message) -> Message:
    content = message.get("content") or []
    parts = [
        kept
        for part in ([{"text": content}] if isinstance(content, str) else content)
        if not part.get("thought") and not part.get("text", "").startswith("<session_context>")
        if (kept := only(part, "text", "inlineData", "functionCall", "functionResponse"))
    ]
    calls = [only(call, "id", "name", "args", "status", "result") for call in message.get("toolCalls", ())]
    return only(message, "id", "timestamp", "type") | {"content": parts} | ({"toolCalls": calls} if calls else {})
