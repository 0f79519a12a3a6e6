"""Two-way JSON-RPC with a program, one message to a line.

peer = Peer(output, notified, {"some/request": answer})
async with task.start(command, env, stdout=peer.receive, stderr=errors) as child, peer.serving(child):
    result = await peer.call("initialize", {})
"""

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from plait_host_agent.harnesses.listener import Output
from plait_host_agent.harnesses.streams import JsonLines, Message, json_line
from plait_host_agent.processes import Child

UNKNOWN_METHOD = -32601
INVALID_PARAMS = -32602
PARTING_GRACE = 2.0

T = TypeVar("T")
Handler = Callable[[Message], Awaitable[Any]]

# What reading a message raises when its fields are not the expected ones. Tools change their protocols weekly.
WRONG_SHAPE = (LookupError, TypeError, AttributeError, ValueError, OverflowError)


class RpcError(Exception):
    """An error in answer to a call. A handler raises it to answer with one."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data


class ExitedError(Exception):
    """The program ended while something was waiting on it. The status is None if it was released instead."""

    def __init__(self, status: int | None) -> None:
        super().__init__(status)
        self.status = status


class Peer:
    """Notifications go to `notified` as they are read, so one may get there before an earlier answer's caller wakes."""

    def __init__(
        self, output: Output, notified: Callable[[str, Message], None], handlers: Mapping[str, Handler] = {}
    ) -> None:
        self.receive = JsonLines(self._dispatch, output)
        self._output, self._notified, self._handlers = output, notified, handlers
        self._child: Child | None = None
        self._ids = itertools.count(1)
        self._calls: dict[int | str, asyncio.Future[Message]] = {}
        self._requests: dict[int | str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()

    @asynccontextmanager
    async def serving(self, child: Child) -> AsyncIterator[None]:
        """Talk to `child` for the length of the block. Requests still open at its end are withdrawn."""
        self._child = child
        self.start(self._watch(child))
        try:
            yield
        finally:
            self._child = None
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` until `serving` ends. If it fails, `call` and `until` raise its error."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def notify(self, method: str, params: Message | None = None) -> None:
        self._send({"method": method, "params": params or {}})

    async def call(self, method: str, params: Message | None = None) -> Message:
        """The result, or {} for one that is no object. Raises RpcError or ExitedError."""
        id = next(self._ids)
        self._calls[id] = asyncio.get_running_loop().create_future()
        self._send({"id": id, "method": method, "params": params or {}})
        try:
            answer = await self.until(self._calls[id])
        finally:
            del self._calls[id]
        if (error := answer.get("error")) is not None:
            fields = error if isinstance(error, dict) else {"message": error}
            code = fields.get("code")
            raise RpcError(code if isinstance(code, int) else 0, str(fields.get("message", "")), fields.get("data"))
        return result if isinstance(result := answer.get("result"), dict) else {}

    async def until(self, *futures: asyncio.Future[T]) -> T:
        """The result of the first to be done, or ExitedError. Cancelling this cancels none of them."""
        watched: list[asyncio.Future[Any]] = [*futures, self._ended]
        await asyncio.wait(watched, return_when=asyncio.FIRST_COMPLETED)
        for future in futures:
            if future.done():
                return future.result()
        raise self._ended.result()

    def withdraw(self, id: int | str | None = None, *, answer: Message | None = None) -> None:
        """Cancel the handler of one of the program's requests, or of all, and give `answer` in its place if any."""
        for open_id in [each for each in self._requests if id in (None, each)]:
            self._requests.pop(open_id).cancel()
            if answer is not None:
                self._send({"id": open_id, "result": answer})

    @asynccontextmanager
    async def parting(self, grace: float = PARTING_GRACE) -> AsyncIterator[None]:
        """For last words, also while being cancelled: the block is left quietly if they fail or take too long."""
        with suppress(TimeoutError, RpcError, ExitedError):
            async with asyncio.timeout(grace):
                yield

    def _send(self, message: Message) -> None:
        if self._child:
            self._child.send(json_line({"jsonrpc": "2.0", **message}))

    async def _watch(self, child: Child) -> None:
        raise ExitedError(await child.wait())

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        if not self._ended.done():
            self._ended.set_result(error)

    def _dispatch(self, message: Message) -> None:
        id, method, params = message.get("id"), message.get("method"), message.get("params")
        params = params if isinstance(params, dict) else {}
        if not isinstance(id, int | str):
            if isinstance(method, str):
                self._pass_on(method, params)
        elif isinstance(method, str):
            if self._child:
                self._requests[id] = self.start(self._answer(id, method, params))
        elif (call := self._calls.get(id)) and not call.done():
            call.set_result(message)

    def _pass_on(self, method: str, params: Message) -> None:
        try:
            self._notified(method, params)
        except WRONG_SHAPE:
            self._pass_over(method)
        except Exception as error:
            self._fail(error)

    async def _answer(self, id: int | str, method: str, params: Message) -> None:
        try:
            if method not in self._handlers:
                raise RpcError(UNKNOWN_METHOD, f"Plait does not handle {method}.")
            answer = {"result": await self._handlers[method](params)}
        except RpcError as error:
            answer = {"error": {"code": error.code, "message": error.message}}
        except WRONG_SHAPE:
            self._pass_over(method)
            answer = {"error": {"code": INVALID_PARAMS, "message": f"Plait could not read this {method}."}}
        if self._requests.pop(id, None):
            self._send({"id": id, **answer})

    def _pass_over(self, method: str) -> None:
        self._output.notice(f"Passed over a message of an unexpected shape: {method[:100]}")
