"""A server that is reached over streamable HTTP. Only the daemon sees its headers. It is slow to import."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import jsonrpc_message_adapter
from pydantic import ValidationError

from plait_host_agent.declared import Server
from plait_host_agent.declared.reaching import client, unreachable
from plait_host_agent.harnesses.jsonrpc import INVALID_PARAMS, UNKNOWN_METHOD
from plait_host_agent.harnesses.streams import LINE_LIMIT, Message
from plait_host_agent.mcp.messages import INITIALIZED, UNAVAILABLE, Line, answered, error, is_request, part, withdrawn
from plait_proto.errors import Kind, PlaitError

PARTING_SECONDS = 2.0
_GREETING_AGAIN = "plait-initialize"

# Its tracebacks may quote a header, and each failure that it logs also comes back as an answer.
logging.getLogger("mcp.client.streamable_http").disabled = True


async def serve(server: Server, line: Line) -> None:
    remote = _Remote(server, line)
    while True:
        await remote.session()


class _Remote:
    """A client on stdio never greets twice, so when the server forgets the session, this greets it again."""

    def __init__(self, server: Server, line: Line) -> None:
        self._server, self._line = server, line
        self._greeting: Message | None = None
        self._greeted = asyncio.Event()
        self._headers: dict[str, str] = {}
        self._open: dict[int | str, Message] = {}
        self._again: Message | None = None
        self._status = 0

    async def session(self) -> None:
        """Returns when the server has forgotten it."""
        http = client(self._server.url, self._server.headers)
        http.event_hooks = {"request": [_bound_parting], "response": [self._note_status]}
        transport = streamable_http_client(
            self._server.url, http_client=http, max_sse_event_size=LINE_LIMIT, keep_open_on_network_error=True
        )
        failure = None
        async with http, transport as (incoming, outgoing):
            feeding = asyncio.create_task(self._feed(outgoing.send))
            try:
                async for received in incoming:
                    if isinstance(received, SessionMessage) and not self._receive(received):
                        break
                else:
                    failure = PlaitError("The connection to it ended.", "Check its URL and its headers.")
            except PlaitError as cause:  # The transport would wrap it in a group.
                failure = cause
            finally:
                feeding.cancel()
                await asyncio.gather(feeding, return_exceptions=True)
        if failure:
            raise failure

    async def _feed(self, send: Callable[[SessionMessage], Awaitable[None]]) -> None:
        async def post(message: Message) -> None:
            if is_request(message):
                self._open[message["id"]] = message
            if (id := withdrawn(message)) is not None:
                self._open.pop(id, None)
            parsed = jsonrpc_message_adapter.validate_python(message)
            await send(SessionMessage(parsed, ClientMessageMetadata(headers=self._headers)))

        if self._greeting and self._again:
            await post(self._greeting | {"id": _GREETING_AGAIN})
            await self._greeted.wait()
            await post(INITIALIZED)
            await post(self._again)
        while True:
            message = await self._line.inbox.get()
            if message.get("method") == "server/discover":  # The client then falls back to `initialize`.
                self._line.reply(error(message.get("id"), UNKNOWN_METHOD, "Begin with initialize."))
                continue
            try:
                await post(message)
            except ValidationError:
                if is_request(message):
                    self._line.reply(error(self._open.pop(message["id"])["id"], INVALID_PARAMS, "Malformed request."))

    def _receive(self, received: SessionMessage) -> bool:
        """False if the session is over."""
        message = received.message.model_dump(by_alias=True, mode="json", exclude_unset=True)
        id = answered(message)
        asked = {} if id is None else self._open.pop(id, {})
        kind, cause = getattr(received.metadata, "error_type", None), getattr(received.metadata, "cause", None)
        fault = unreachable(self._server.url, cause) if cause else self._refusal() if "error" in message else None
        if asked.get("method") == "initialize":
            if "error" in message:
                raise fault or self._not_mcp(part(message, "error").get("message", ""))
            self._greeting = asked
            self._headers = {MCP_PROTOCOL_VERSION_HEADER: str(part(message, "result").get("protocolVersion"))}
            self._greeted.set()
        elif kind is SessionNotFoundError and asked and asked is not self._again:
            self._forget(asked)
            return False
        elif fault:
            self._line.warn(fault)
            message = error(id, UNAVAILABLE, str(fault))
        elif kind is ConnectionClosedError:
            self._line.warn(PlaitError("It closed the connection during a call."))
        if id != _GREETING_AGAIN:
            self._line.reply(message)
        return True

    def _forget(self, refused: Message) -> None:
        """Only the request that was refused is known not to have run, so only that one is sent again."""
        for id in self._open:
            self._line.reply(error(id, UNAVAILABLE, "The server lost its session. This call may or may not have run."))
        self._open, self._headers, self._again = {}, {}, refused
        self._greeted.clear()

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code

    def _refusal(self) -> PlaitError | None:
        if self._status not in (401, 403):
            return None
        message = "It refused the key." if self._server.secrets() else "It needs a key."
        hint = f"Give a valid one with `plait mcp edit {self._server.name} --key-stdin`, or a header with --secret."
        return PlaitError(message, hint, Kind.UNAUTHORIZED)

    def _not_mcp(self, words: str) -> PlaitError:
        return PlaitError(
            f"It answered the greeting with status {self._status}: {words}",
            "Check that the URL is its streamable HTTP one. Most end in /mcp; one that ends in /sse is an older kind.",
        )


async def _bound_parting(request: httpx2.Request) -> None:
    """Stop must not wait on a server that has stopped answering."""
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(PARTING_SECONDS).as_dict()
