"""MCP's messages, and the shape of whatever answers them."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from plait_host_agent.harnesses.listener import Stream
from plait_host_agent.harnesses.streams import JsonLines, Message
from plait_host_agent.processes import Receiver
from plait_proto.errors import PlaitError

# The revisions that begin with `initialize`, oldest first.
VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
INITIALIZED: Message = {"jsonrpc": "2.0", "method": "notifications/initialized"}
UNAVAILABLE = -32000


@dataclass(frozen=True)
class Line:
    """A server's end of one client's connection."""

    reply: Callable[[Message], None]
    warn: Callable[[PlaitError], object]  # Of a fault that may pass.
    inbox: asyncio.Queue[Message] = field(default_factory=asyncio.Queue)


# Serves a line until it is cancelled, or raises PlaitError.
Backend = Callable[[Line], Awaitable[None]]


def request(id: int | str, method: str, params: Message) -> Message:
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def result(id: object, value: Message) -> Message:
    return {"jsonrpc": "2.0", "id": id, "result": value}


def error(id: object, code: int, text: str) -> Message:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": text}}


def is_request(message: Message) -> bool:
    return "method" in message and isinstance(message.get("id"), int | str)


def answered(message: Message) -> int | str | None:
    """The id of the request that this answers."""
    id = message.get("id")
    return id if "method" not in message and isinstance(id, int | str) else None


def withdrawn(message: Message) -> int | str | None:
    """The id of the request that this cancels."""
    id = part(message, "params").get("requestId")
    return id if message.get("method") == "notifications/cancelled" and isinstance(id, int | str) else None


def part(message: Message, key: str) -> Message:
    return value if isinstance(value := message.get(key), dict) else {}


def lines(on_message: Callable[[Message], None], stray: Callable[[str], None]) -> Receiver:
    """Reads messages. What is none goes to `stray`."""
    return JsonLines(on_message, _Strays(stray))


@dataclass(frozen=True)
class _Strays:
    stray: Callable[[str], None]

    def stream(self, kind: Stream, text: str) -> None:
        self.stray(text)

    def notice(self, text: str) -> None:
        # Someone waits for the line that was cut.
        raise PlaitError("A message was too large.", text)
