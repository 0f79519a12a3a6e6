"""Packing and unpacking, as far as they are the same for every tool."""

import asyncio
import json
import re
from abc import ABC, abstractmethod

from plait_host_agent.harnesses.base import Task
from plait_host_agent.harnesses.jsonrpc import WRONG_SHAPE, ExitedError, RpcError
from plait_host_agent.harnesses.listener import Conversation
from plait_host_agent.harnesses.streams import Message
from plait_proto.errors import PlaitError

PACKED_LIMIT = 16 << 20  # bytes
TIME_LIMIT = 60.0  # seconds

_FAULTS = (OSError, RecursionError, PlaitError, ExitedError, RpcError, *WRONG_SHAPE)
_SPACES = {r"\n": "\n", r"\r": "\r", r"\t": "\t"}


class Archive(ABC):
    """Where a tool keeps its conversations."""

    @abstractmethod
    async def read(self, id: str, task: Task) -> list[Message]: ...

    @abstractmethod
    def essence(self, records: list[Message]) -> list[Message]:
        """Only what is known to be talk. The sender applies it for privacy, and the receiver again for safety."""

    @abstractmethod
    async def add(self, records: list[Message], task: Task) -> Conversation:
        """Under a new id, so that it neither replaces a conversation nor is mistaken for its own earlier state."""


class Carrier:
    """A harness's `pack` and `unpack`."""

    @property
    def archive(self) -> Archive | None:
        return None

    async def pack(self, conversation: Conversation, task: Task) -> str:
        if not (archive := self.archive) or not re.fullmatch(r"\w[\w-]*", conversation.id):
            return ""
        try:
            async with asyncio.timeout(TIME_LIMIT):
                return await asyncio.to_thread(_encode, archive, await archive.read(conversation.id, task))
        except _FAULTS:
            return ""

    async def unpack(self, packed: str, task: Task) -> Conversation | None:
        if not (archive := self.archive) or len(packed) > 2 * PACKED_LIMIT:  # Redaction can lengthen it.
            return None
        try:
            async with asyncio.timeout(TIME_LIMIT):
                records = await asyncio.to_thread(lambda: archive.essence(json.loads(packed, strict=False)))
                return await archive.add(records, task) if records else None
        except _FAULTS:
            return None


def only(record: Message, *names: str) -> Message:
    return {name: record[name] for name in names if name in record}


def _encode(archive: Archive, records: list[Message]) -> str:
    """JSON in which secrets are found as in plain text: lines really end, and a space keeps a match to one string."""
    essence = archive.essence(records)
    text = re.sub(r"\\.", lambda escape: _SPACES.get(escape[0], escape[0]), json.dumps(essence, ensure_ascii=False))
    data = text.encode(errors="replace")
    return data.decode() if essence and len(data) <= PACKED_LIMIT else ""
