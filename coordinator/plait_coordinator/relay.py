"""The way by which code and agents' words reach a person: from a host, through memory only."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from typing import Any

from plait_coordinator.cluster.lending import Pipe, piped
from plait_coordinator.cluster.replica import Replica
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import HostId, new_id
from plait_proto.v1 import host_pb2 as pb

# For a host to pick a query up. The reply itself may take any time.
PICK_UP_SECONDS = 5
MAX_TUNNELS = 256  # to one host at once


_Stream = AsyncIterator[pb.AnswerRequest] | tuple[pb.TunnelRequest, Pipe]


class Relay:
    def __init__(self, replica: Replica | None = None) -> None:
        self.connections: dict[HostId, Callable[[pb.ConnectResponse], None]] = {}  # to this process
        self._open: dict[tuple[HostId, str], asyncio.Future[tuple[_Stream, asyncio.Event]]] = {}
        self._tunnels: dict[HostId, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(MAX_TUNNELS))
        self._replica = replica
        if replica:
            replica.lending.services["ask"] = lambda sent: piped(self._ask(*_unpacked(sent)))
            replica.lending.services["tunnel"] = lambda sent: self._tunnel(*_unpacked(sent))

    def __contains__(self, host: object) -> bool:
        """Whether the host is connected, here or to another replica."""
        return host in self.connections or bool(self._replica and host in self._replica.elsewhere)

    async def ask(self, host: HostId, query: pb.Query) -> AsyncGenerator[bytes, None]:
        far = await self._far(host, query, "ask")
        async with far or piped(self._ask(host, query)) as pipe:
            while chunk := await pipe.read():
                yield chunk

    @asynccontextmanager
    async def tunnel(self, host: HostId, query: pb.Query) -> AsyncIterator[Pipe]:
        """One TCP connection to a preview's server."""
        async with await self._far(host, query, "tunnel") or self._tunnel(host, query) as pipe:
            yield pipe

    async def _far(self, host: HostId, query: pb.Query, service: str) -> AbstractAsyncContextManager[Pipe] | None:
        if host in self.connections or not self._replica:
            return None
        if host not in self._replica.elsewhere:
            await self._replica.locate()
        lender, sent = self._replica.elsewhere.get(host), b"%b %b" % (host.encode(), query.SerializeToString())
        return self._replica.lending.borrow(lender, service, sent) if lender else None

    async def _ask(self, host: HostId, query: pb.Query) -> AsyncGenerator[bytes, None]:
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
    async def _tunnel(self, host: HostId, query: pb.Query) -> AsyncIterator[Pipe]:
        try:
            async with asyncio.timeout(PICK_UP_SECONDS):
                await self._tunnels[host].acquire()
        except TimeoutError:
            message = f"This host's previews have {MAX_TUNNELS} connections open, which is the limit."
            raise PlaitError(message, "Close some of their pages.", Kind.UNAVAILABLE) from None
        try:
            async with self._borrowed(host, query) as (opening, pipe):
                _raise_failure(opening)
                yield pipe
        finally:
            self._tunnels[host].release()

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


def _unpacked(sent: bytes) -> tuple[HostId, pb.Query]:
    host, _, query = sent.partition(b" ")
    return HostId(host.decode()), pb.Query.FromString(query)


def _silent() -> PlaitError:
    return PlaitError("The host did not answer.", "See `plait hosts`.", Kind.UNAVAILABLE)


def _raise_failure(message: pb.AnswerRequest | pb.TunnelRequest) -> None:
    if message.HasField("failure"):
        raise PlaitError(message.failure.message, message.failure.hint, Kind(message.failure.kind))
