"""The coordinator's process: the API and the hosts' listeners on one event loop."""

import asyncio
import os
import resource
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import uvicorn

from plait_coordinator import chores
from plait_coordinator.coordinator import Coordinator
from plait_coordinator.rpc.listeners import listening, port_taken
from plait_coordinator.settings import Settings
from plait_proto.errors import invalid
from plait_proto.files import write_private
from plait_web.app import create_app
from plait_web.operating import logs
from plait_web.operating.front import Front

GRACE_SECONDS = 10  # for requests under way at shutdown


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.ending = asyncio.Event()

    async def main_loop(self) -> None:
        await self.ending.wait()  # its own looks ten times a second, which is most of what an idle coordinator costs

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the caller owns the signals


async def serve(folder: Path, settings: Settings, ready: Callable[[Coordinator], None], stop: asyncio.Event) -> None:
    allow_many_files()
    # A transaction gives up the interpreter at every row, and by default waits 5 ms for a busy loop to give it back.
    sys.setswitchinterval(0.0005)
    notice, coordinator = _notice(), Coordinator(folder, settings)
    with closing(coordinator.state.database), _socket(settings) as listener:
        if certificate := None if settings.loopback else folder / "server.pem":
            write_private(certificate, coordinator.certificate())
        front = Front(create_app(coordinator))
        config = uvicorn.Config(
            front,
            ssl_certfile=certificate,
            lifespan="off",
            ws=cast(type[asyncio.Protocol], _websocket),
            ws_per_message_deflate=False,
            access_log=False,
            log_config=None,
            log_level="warning",
            server_header=False,
            date_header=False,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        server = _Server(config)
        logs.adopt_libraries()
        async with asyncio.TaskGroup() as tasks:
            async with listening(coordinator):
                settings.save(folder)
                serving = tasks.create_task(server.serve([listener]))
                tasks.create_task(chores.run(coordinator))
                ready(coordinator)
                await stop.wait()
                front.stopping = True
                await asyncio.sleep(notice)
                front.end_streams()
                server.ending.set()
                await serving  # while hosts are still connected, since a request may wait for one
            coordinator.state.bus.close()


def allow_many_files() -> None:
    """Each host and each stream takes one, and systems often start a process with 1,024 or 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (max(soft, 10_240) if hard == resource.RLIM_INFINITY else hard, hard)
        )


def _websocket(**state: Any) -> asyncio.Protocol:
    """Loaded at the first, since only previews have any."""
    from uvicorn.protocols.websockets.wsproto_impl import WSProtocol

    return WSProtocol(**state)


def _notice() -> int:
    """For how long it serves on while unready, so that a load balancer can notice."""
    if not (seconds := os.environ.get("PLAIT_DRAIN_SECONDS") or "0").isdecimal():
        raise invalid("PLAIT_DRAIN_SECONDS is not a whole number of seconds.")
    return int(seconds)


def _socket(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.bind else socket.AF_INET
    try:
        return socket.create_server((settings.bind, settings.port), family=family, dualstack_ipv6=settings.bind == "::")
    except OSError:
        raise port_taken(settings.port) from None
