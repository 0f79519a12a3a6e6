"""Streams that one replica lends to another. The borrower asks for each piece, so a slow one holds back only itself."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from dataclasses import dataclass

import structlog

from plait_coordinator.cluster.post import Message, Post
from plait_proto.errors import Kind, PlaitError

log = structlog.get_logger()


@dataclass(frozen=True)
class Pipe:
    """Writes to one that has ended are dropped: its reader gets b""."""

    read: Callable[[], Awaitable[bytes]]
    write: Callable[[bytes], Awaitable[None]]
    port: int = 0  # of the server at its far end


Service = Callable[[bytes], AbstractAsyncContextManager[Pipe]]
_Calls = asyncio.Queue[tuple[Message, bytes]]


@asynccontextmanager
async def piped(chunks: AsyncGenerator[bytes, None]) -> AsyncIterator[Pipe]:
    async def read() -> bytes:
        async for chunk in chunks:
            if chunk:
                return chunk
        return b""

    async with aclosing(chunks):
        yield Pipe(read, lambda _: asyncio.sleep(0))


class Lending:
    def __init__(self, post: Post) -> None:
        self._post, self._numbers = post, itertools.count()
        self.services: dict[str, Service] = {}
        self._awaited: dict[tuple[str, int], asyncio.Future[bytes]] = {}
        self._lent: dict[tuple[str, int], tuple[asyncio.Task[None], _Calls]] = {}
        post.takers |= {"open": self._open, "use": self._use, "close": self._close, "reply": self._reply}
        post.on_loss.append(self._lose)

    @asynccontextmanager
    async def borrow(self, lender: str, service: str, argument: bytes) -> AsyncIterator[Pipe]:
        stream = next(self._numbers)

        async def call(kind: str, data: bytes, **fields: object) -> bytes:
            if not self._post.in_touch(lender):
                raise _cut()
            number, reply = next(self._numbers), asyncio.Future[bytes]()
            self._awaited[lender, number] = reply
            self._post.send(lender, kind, data, stream=stream, call=number, **fields)
            try:
                return await reply
            finally:
                del self._awaited[lender, number]

        async def write(data: bytes) -> None:
            await call("use", data, writes=True)

        try:
            port = int(await call("open", argument, service=service))
            yield Pipe(lambda: call("use", b"", writes=False), write, port)
        finally:
            self._post.send(lender, "close", stream=stream)

    async def chunks(self, lender: str, service: str, argument: bytes) -> AsyncGenerator[bytes, None]:
        async with self.borrow(lender, service, argument) as pipe:
            while chunk := await pipe.read():
                yield chunk

    async def _lend(self, borrower: str, opening: Message, argument: bytes, calls: _Calls) -> None:
        async def answer(pipe: Pipe, message: Message, data: bytes) -> None:
            try:
                found = await (pipe.write(data) if message["writes"] else pipe.read())
                self._post.send(borrower, "reply", found or b"", call=message["call"])
            except Exception as error:
                self._refuse(borrower, message, error)

        try:
            async with self.services[opening["service"]](argument) as pipe, asyncio.TaskGroup() as tasks:
                self._post.send(borrower, "reply", b"%d" % pipe.port, call=opening["call"])
                while True:
                    tasks.create_task(answer(pipe, *await calls.get()))
        except Exception as error:
            self._refuse(borrower, opening, error)

    def _refuse(self, borrower: str, message: Message, error: Exception) -> None:
        if not isinstance(error, PlaitError):
            log.warning("a stream for another replica failed", error=type(error).__name__)
            error = _cut()
        self._post.send(borrower, "reply", call=message["call"], failure=[error.message, error.hint, error.kind])

    def _open(self, borrower: str, message: Message, data: bytes) -> None:
        calls = _Calls()
        self._lent[borrower, message["stream"]] = asyncio.create_task(self._lend(borrower, message, data, calls)), calls

    def _use(self, borrower: str, message: Message, data: bytes) -> None:
        if lent := self._lent.get((borrower, message["stream"])):
            lent[1].put_nowait((message, data))
        else:
            self._refuse(borrower, message, _cut())

    def _close(self, borrower: str, message: Message, _data: bytes = b"") -> None:
        if lent := self._lent.pop((borrower, message["stream"]), None):
            lent[0].cancel()

    def _reply(self, lender: str, message: Message, data: bytes) -> None:
        if (reply := self._awaited.get((lender, message["call"]))) and not reply.done():
            if failure := message.get("failure"):
                reply.set_exception(PlaitError(failure[0], failure[1], Kind(failure[2])))
            else:
                reply.set_result(data)

    def _lose(self, other: str) -> None:
        """A piece may be missing, so each stream with it ends in an error, never early."""
        for borrower, stream in list(self._lent):
            if borrower == other:
                self._close(other, {"stream": stream})
        for (lender, _), reply in self._awaited.items():
            if lender == other and not reply.done():
                reply.set_exception(_cut())


def _cut() -> PlaitError:
    hint = "Try again. If it lasts, check that every replica reaches the Redis of `plait serve --redis`."
    return PlaitError("The replica that the host is connected to did not answer.", hint, Kind.UNAVAILABLE)
