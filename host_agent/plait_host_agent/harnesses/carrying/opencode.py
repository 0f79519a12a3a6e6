"""OpenCode's conversations. They share a database, and go through its `export` and `import`."""

import itertools
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from plait_host_agent.harnesses.base import Task
from plait_host_agent.harnesses.carrying.carrier import Archive, only
from plait_host_agent.harnesses.listener import Conversation
from plait_host_agent.harnesses.streams import Message

_PARTS = {
    "text": ("text", "synthetic", "ignored"),
    "tool": ("tool", "callID"),
    "step-start": (),
    "compaction": ("auto", "tail_start_id"),
}
# It would go on with the agent and the model of the last message. For those that it does not know, it takes its own.
_NO_MODEL = {"providerID": "", "modelID": ""}
_SETUP: dict[str, Message] = {
    "user": {"agent": "", "model": _NO_MODEL},
    "assistant": {"agent": "", "mode": "", "path": {"cwd": "", "root": ""}, "cost": 0, **_NO_MODEL},
}


@dataclass(frozen=True)
class Sessions(Archive):
    export: Callable[[Task, str], Awaitable[bytes]]
    take_in: Callable[[Task, bytes], Awaitable[None]]

    async def read(self, id: str, task: Task) -> list[Message]:
        return list(json.loads(await self.export(task, id))["messages"])

    def essence(self, records: list[Message]) -> list[Message]:
        return [
            {"info": _info(message["info"]), "parts": [_part(p) for p in message["parts"] if p["type"] in _PARTS]}
            for message in records
        ]

    async def add(self, records: list[Message], task: Task) -> Conversation:
        # Messages and parts get new ids too, as those are keys across all conversations. It sorts by them and by time.
        start, count = time.time_ns() // 10**6 - len(records), itertools.count()

        def new(kind: str) -> str:
            return f"{kind}_{(start * 4096 + next(count)) % 2**48:012x}{secrets.token_hex(7)}"

        id, ids = new("ses"), {message["info"]["id"]: new("msg") for message in records}
        if len(ids) < len(records):  # It would import them, and then never answer.
            raise ValueError("Two messages have one id.")
        for moment, message in enumerate(records, start):
            info, own = message["info"], ids[message["info"]["id"]]
            info |= {"id": own, "sessionID": id, "time": {"created": moment, "completed": moment}}
            for part in message["parts"]:
                part |= {"id": new("prt"), "sessionID": id, "messageID": own}
            for each in (info, *message["parts"]):
                each |= {name: ids[other] for name, other in only(each, "parentID", "tail_start_id").items()}
        about: Message = {"id": id, "slug": task.agent, "title": task.agent, "directory": str(task.copy)}
        about |= {"projectID": "global", "version": "", "time": {"created": start, "updated": start}}
        await self.take_in(task, json.dumps({"info": about, "messages": records}).encode())
        return Conversation(id, str(task.copy))


def _info(info: Message) -> Message:
    more = ("parentID", "finish", "error", "summary", "tokens") if info["role"] == "assistant" else ()
    return only(info, "id", "role", *more) | _SETUP[info["role"]]


def _part(part: Message) -> Message:
    kept = only(part, "type", *_PARTS[part["type"]])
    if part["type"] == "tool":
        state = only(part["state"], "status", "input", "raw", "output", "error", "title", "time")
        kept["state"] = state | {"metadata": {}}
    return kept
