"""The gateway: a socket for each of an attempt's servers, and the command with which a tool reaches it."""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from plait_host_agent.declared import Server
from plait_host_agent.harnesses.base import OWN_SERVER, McpServer, Task
from plait_host_agent.harnesses.listener import Listener
from plait_host_agent.harnesses.streams import LINE_LIMIT, Message, json_line
from plait_host_agent.mcp import asking, backends
from plait_host_agent.mcp.messages import Line, lines
from plait_host_agent.mcp.relay import Relay, described
from plait_proto.errors import PlaitError

CONNECTIONS = 8  # At once, to one command. A tool's sub-agents may each have their own.
_BRIDGE = (sys.executable, "-I", "-S", str(Path(__file__).with_name("bridge.py")))
_LONGEST_ADDRESS = 100
_OWN = Server(OWN_SERVER)


def markers(marker: str, servers: Sequence[Server]) -> list[str]:
    """All that the servers of the task with `marker` can carry, for sweeping after a crash."""
    return [f"{marker}-mcp-{server.name}-{slot}" for server in servers if server.command for slot in range(CONNECTIONS)]


@asynccontextmanager
async def gateway(
    task: Task, servers: Sequence[Server], ask: asking.Ask | None, listener: Listener
) -> AsyncIterator[tuple[McpServer, ...]]:
    """A server starts when the tool connects to it, and is gone when the tool hangs up or the block ends."""
    offered = [*servers, *([_OWN] if ask else [])]
    if not offered:
        yield ()
        return
    connections = _Connections(task, ask, listener)
    async with AsyncExitStack() as stack:
        # A new folder, because an earlier run of the agent could write to this one.
        folder = Path(stack.enter_context(TemporaryDirectory(None, "mcp-", task.temp, ignore_cleanup_errors=True)))
        stack.push_async_callback(connections.close)
        for server in offered:
            door = await asyncio.start_unix_server(
                partial(connections.accept, server), sock=_bound(folder / server.name)
            )
            stack.callback(door.close)
        yield tuple(McpServer(server.name, (*_BRIDGE, str(folder / server.name))) for server in offered)


class _Connections:
    def __init__(self, task: Task, ask: asking.Ask | None, listener: Listener) -> None:
        self._task, self._ask, self._listener = task, ask, listener
        self._open: dict[asyncio.Task[None], asyncio.StreamWriter] = {}
        self._markers: set[str] = set()
        self._told: set[str] = set()
        self._closed = False

    def accept(self, server: Server, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._closed:
            writer.transport.abort()
            return
        connection = asyncio.create_task(self._talk(server, reader, writer))
        self._open[connection] = writer
        connection.add_done_callback(lambda _: self._open.pop(connection).transport.abort())

    async def close(self) -> None:
        self._closed = True
        # Hung up on and not cancelled, which would cut short one that is already ending its server's session.
        for writer in self._open.values():
            writer.transport.abort()
        await asyncio.gather(*self._open, return_exceptions=True)

    async def _talk(self, server: Server, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def reply(message: Message) -> None:
            if writer.transport.get_write_buffer_size() > LINE_LIMIT:  # The tool has stopped reading.
                writer.transport.abort()
            if not writer.is_closing():
                writer.write(json_line(message))

        relay = Relay(server, reply, partial(self._warn, server))
        receive = lines(relay.send, stray=lambda _: None)
        async with relay.serving(partial(self._serve, server)):
            try:
                with suppress(ConnectionError):
                    while data := await reader.read(1 << 16):
                        receive(data)
            except PlaitError as fault:
                self._warn(server, fault)

    async def _serve(self, server: Server, line: Line) -> None:
        if self._ask and server is _OWN:
            await asking.serve(self._ask, line)
            return
        marker = next((each for each in markers(self._task.marker, [server]) if each not in self._markers), "")
        if server.command and not marker:
            raise PlaitError(f"It is running {CONNECTIONS} times already for this agent.")
        self._markers.add(marker)
        try:
            await backends.serve(server, replace(self._task, marker=marker), line)
        finally:
            self._markers.discard(marker)

    def _warn(self, server: Server, fault: PlaitError) -> None:
        if (text := described(server, fault)) not in self._told:
            self._told.add(text)
            self._listener.notice(text)


def _bound(path: Path) -> socket.socket:
    door = socket.socket(socket.AF_UNIX)
    try:
        if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
            door.bind(str(path))
        else:
            with TemporaryDirectory(dir="/tmp") as short:
                os.symlink(path.parent, f"{short}/to")
                door.bind(f"{short}/to/{path.name}")
    except OSError as error:
        door.close()
        raise PlaitError("its MCP servers could not be offered", f"Cannot make a socket at {path}: {error}.") from None
    return door
