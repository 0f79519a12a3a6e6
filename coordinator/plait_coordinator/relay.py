"""The one call by which code and agents' words reach a person: from a host, through this process's memory only."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import aclosing

from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import HostId, new_id
from plait_proto.v1 import host_pb2 as pb

# For a host to pick a query up. The reply itself may take any time.
PICK_UP_SECONDS = 5
_Reply = tuple[AsyncIterable[pb.AnswerRequest], asyncio.Event]


class Relay:
    def __init__(self) -> None:
        self.connections: dict[HostId, Callable[[pb.ConnectResponse], None]] = {}
        self._open: dict[tuple[HostId, str], asyncio.Future[_Reply]] = {}

    async def ask(self, host: HostId, query: pb.Query) -> AsyncGenerator[bytes, None]:
        """The reply is read straight from the host's stream, so a slow reader slows only that stream."""
        silent = PlaitError("The host did not answer.", "See `plait hosts`.", Kind.UNAVAILABLE)
        if host not in self.connections:
            raise silent
        query.id = new_id("q")
        picked_up = self._open[host, query.id] = asyncio.get_running_loop().create_future()
        self.connections[host](pb.ConnectResponse(query=query))
        try:
            await asyncio.wait([picked_up], timeout=PICK_UP_SECONDS)
            if not picked_up.done():
                raise silent
            async for message in picked_up.result()[0]:
                if message.HasField("failure"):
                    raise PlaitError(message.failure.message, message.failure.hint, Kind(message.failure.kind))
                if message.complete:
                    return
                yield message.chunk
            raise silent
        finally:
            del self._open[host, query.id]
            if picked_up.done():
                picked_up.result()[1].set()

    async def read(self, host: HostId, query: pb.Query) -> bytes:
        async with aclosing(self.ask(host, query)) as chunks:
            return b"".join([chunk async for chunk in chunks])

    async def answer(self, host: HostId, query: str, messages: AsyncIterable[pb.AnswerRequest]) -> None:
        """Lend a host's stream to whoever asked, until they have read enough."""
        picked_up = self._open.get((host, query))
        if picked_up and not picked_up.done():
            enough = asyncio.Event()
            picked_up.set_result((messages, enough))
            await enough.wait()
