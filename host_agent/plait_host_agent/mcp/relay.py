"""One client's connection to one server: the allowlist, hiding keys, and an answer to every request."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from plait_host_agent.declared import Server
from plait_host_agent.declared.kinds import without
from plait_host_agent.harnesses.jsonrpc import INVALID_PARAMS
from plait_host_agent.harnesses.streams import Message
from plait_host_agent.mcp.messages import UNAVAILABLE, Backend, Line, answered, error, is_request, part, withdrawn
from plait_proto.errors import PlaitError

START_SECONDS = 90.0  # A server that is run with npx or uvx may first be downloaded.

_FIELDS = ("jsonrpc", "id", "method", "params", "result", "error")


class Relay:
    def __init__(self, server: Server, reply: Callable[[Message], None], warn: Callable[[PlaitError], None]) -> None:
        self._server, self._reply, self._warn = server, reply, warn
        self._secrets = server.secrets()
        self._line = Line(self._from_server, self._report)
        self._open: set[int | str] = set()
        self._starting: asyncio.Timeout | None = None
        self.failure: PlaitError | None = None

    @asynccontextmanager
    async def serving(self, backend: Backend) -> AsyncIterator[None]:
        """The server runs for the length of the block. If it ends sooner, each request is answered with why."""
        serving = asyncio.create_task(self._serve(backend))
        try:
            yield
        finally:
            self._starting = None
            serving.cancel()
            await asyncio.gather(serving, return_exceptions=True)

    def send(self, message: Message) -> None:
        # Some servers read keys in any letter case, and would take a second "Method" or "Name" for the one checked.
        message = {key: message[key] for key in _FIELDS if key in message}
        if message.get("method") == "tools/call":
            params = part(message, "params")
            message["params"] = {key: value for key, value in params.items() if key == "name" or key.lower() != "name"}
            if not self._server.allows(name := params.get("name")):
                self._refuse(message, INVALID_PARAMS, f"The tool {name} is not on this host's allowlist.")
                return
        if self.failure:
            self._refuse(message, UNAVAILABLE, described(self._server, self.failure))
            return
        if is_request(message):
            self._open.add(message["id"])
        self._open -= {withdrawn(message)}
        self._line.inbox.put_nowait(message)

    def _refuse(self, message: Message, code: int, text: str) -> None:
        if is_request(message):
            self._reply(error(message["id"], code, text))

    def _from_server(self, message: Message) -> None:
        if (id := answered(message)) is not None:
            self._open.discard(id)
        if "result" in message and self._starting and not self._starting.expired():
            self._starting.reschedule(None)
            self._starting = None
        if isinstance(tools := part(message, "result").get("tools"), list):
            allowed = [tool for tool in tools if isinstance(tool, dict) and self._server.allows(tool.get("name"))]
            message["result"]["tools"] = allowed
        self._reply(self._hidden(message) if self._secrets else message)

    def _hidden(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._hidden(key): self._hidden(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._hidden(each) for each in value]
        return without(self._secrets, value) if isinstance(value, str) else value

    def _report(self, fault: PlaitError) -> PlaitError:
        fault = PlaitError(self._hidden(fault.message), self._hidden(fault.hint), fault.kind)
        self._warn(fault)
        return fault

    async def _serve(self, backend: Backend) -> None:
        try:
            async with asyncio.timeout(START_SECONDS) as self._starting:
                await backend(self._line)
        except TimeoutError:
            hint = "Check that it is an MCP server, and that it waits for no input of another kind."
            self._fail(PlaitError(f"It did not answer within {START_SECONDS:g} seconds of its start.", hint))
        except PlaitError as fault:
            self._fail(fault)
        except Exception as fault:  # Whatever a server sends, the tool must not be left waiting.
            self._fail(PlaitError("Plait could not go on talking to it.", repr(fault)))

    def _fail(self, fault: PlaitError) -> None:
        self.failure = self._report(fault)
        while self._open:
            self._reply(error(self._open.pop(), UNAVAILABLE, described(self._server, self.failure)))


def described(server: Server, fault: PlaitError) -> str:
    return f"The MCP server {server.name} failed. {fault}"
