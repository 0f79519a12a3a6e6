"""The way by which code and agents' words reach a person: from a host, through this process's memory only."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import HostId, new_id
from plait_proto.v1 import host_pb2 as pb

# For a host to pick a query up. The reply itself may take any time.
PICK_UP_SECONDS = 5


@dataclass(frozen=True)
class Tunnel:
    """One TCP connection to a preview's server. Writes to one that has ended are dropped: its reader gets b""."""

    opening: pb.TunnelRequest
    read: Callable[[], Awaitable[bytes]]
    write: Callable[[bytes], Awaitable[None]]


_Stream = AsyncIterator[pb.AnswerRequest] | Tunnel


class Relay:
    def __init__(self) -> None:
        self.connections: dict[HostId, Callable[[pb.ConnectResponse], None]] = {}
        self._open: dict[tuple[HostId, str], asyncio.Future[tuple[_Stream, asyncio.Event]]] = {}

    async def ask(self, host: HostId, query: pb.Query) -> AsyncGenerator[bytes, None]:
        """The reply is read straight from the host's stream, so a slow reader slows only that stream."""
        async with self._borrowed(host, query) as messages:
            async for message in messages:
                _raise_failure(message)
                if message.complete:
                    return
                yield message.chunk
            raise _silent()

    async def read(self, host: HostId, query: pb.Query) -> bytes:
        async with aclosing(self.ask(host, query)) as chunks:
            return b"".join([chunk async for chunk in chunks])

    @asynccontextmanager
    async def tunnel(self, host: HostId, query: pb.Query) -> AsyncIterator[Tunnel]:
        async with self._borrowed(host, query) as tunnel:
            _raise_failure(tunnel.opening)
            yield tunnel

    async def answer(self, host: HostId, query: str, stream: _Stream) -> None:
        """Lend a host's stream to whoever asked, until they have read enough."""
        picked_up = self._open.get((host, query))
        if picked_up and not picked_up.done():
            enough = asyncio.Event()
            picked_up.set_result((stream, enough))
            await enough.wait()

    @asynccontextmanager
    async def _borrowed(self, host: HostId, query: pb.Query) -> AsyncIterator[Any]:
        if host not in self.connections:
            raise _silent()
        query.id = id = new_id("q")
        picked_up = self._open[host, id] = asyncio.get_running_loop().create_future()
        self.connections[host](pb.ConnectResponse(query=query))
        try:
            await asyncio.wait([picked_up], timeout=PICK_UP_SECONDS)
            if not picked_up.done():
                raise _silent()
            yield picked_up.result()[0]
        finally:
            del self._open[host, id]
            if picked_up.done():
                picked_up.result()[1].set()


def _silent() -> PlaitError:
    return PlaitError("The host did not answer.", "See `plait hosts`.", Kind.UNAVAILABLE)


def _raise_failure(message: pb.AnswerRequest | pb.TunnelRequest) -> None:
    if message.HasField("failure"):
        raise PlaitError(message.failure.message, message.failure.hint, Kind(message.failure.kind))
