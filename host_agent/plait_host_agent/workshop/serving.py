"""Starting a project's dev server on a bench, for a preview or for `plait init`."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from plait_host_agent.harnesses.base import exit_reason
from plait_host_agent.processes import Child
from plait_host_agent.workshop.commands import Bench
from plait_proto.errors import PlaitError
from plait_proto.racing import first

PROBE_SECONDS = 0.05


class Failed(Exception):
    """With a fixed phrase, which any member can read."""


async def serve(bench: Bench, command: str, seconds: float, use: Callable[[str], Awaitable[None]]) -> None:
    """Once it listens on the bench's first port, `use` gets its address. It ends when that returns."""

    async def until_exit(child: Child) -> None:
        status = await child.wait()
        raise Failed(bench.exceeded or (f"its server {exit_reason(status)}" if status else "its server exited"))

    async def attend() -> None:
        deadline = time.monotonic() + seconds
        while not (address := await asyncio.to_thread(_listener, bench.ports[0])):
            if time.monotonic() > deadline:
                raise Failed(f"its server did not listen on $PORT within {seconds:g} seconds")
            await asyncio.sleep(PROBE_SECONDS)
        await use(address)

    if not bench.ports:
        raise PlaitError("No port is free.")
    # Or some dev servers open a browser on the host.
    async with bench.spawn(command, {"BROWSER": "none"}, timed=False) as child:
        await first(until_exit(child), attend())


def _listener(port: int) -> str | None:
    """To a server, `localhost` may mean either address."""
    for address in ("127.0.0.1", "::1"):
        with suppress(OSError), socket.create_connection((address, port), timeout=1):
            return address
    return None
