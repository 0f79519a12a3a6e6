"""Running the coordinator or the host in this process, until a signal ends it."""

import asyncio
import gc
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pydantic
import uvloop

from plait.daemons import Daemon
from plait.home import Home, SignIn
from plait.output import say
from plait_host_agent.membership.enrolment import Enrolment
from plait_proto.errors import Kind, PlaitError, refused


def _load_lightly(*unused: str) -> None:
    """Before a daemon's modules are imported. Together these take a third off its start."""
    gc.disable()
    for name in "rich", *unused:  # structlog would load Rich, for tracebacks that no daemon prints
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    pydantic.BaseModel.model_config["defer_build"] = True  # most models are only ever validated inside another


def coordinator(home: Home, given: dict[str, Any], announce: Callable[[SignIn], None]) -> None:
    _load_lightly("watchfiles")  # uvicorn would load it, to reload
    from plait_coordinator.coordinator import Coordinator
    from plait_coordinator.settings import Settings
    from plait_coordinator.store.database import DatabaseAway
    from plait_coordinator.team.browsers import origin
    from plait_web.operating.logs import TRACES
    from plait_web.server import serve

    if home.joined:
        raise refused("This home has joined another coordinator.", "Set PLAIT_HOME to another folder to serve one.")
    with Daemon(home, "coordinator").owning() as ready:
        public_url = (url := given.pop("public_url")) and origin(url)
        before, settings = Settings.saved(home.coordinator), Settings.load(home.coordinator, **given)

        def started(core: Coordinator) -> None:
            if public_url is not None:
                core.browsers.change(public_url=public_url or None)
            old = home.sign_in
            token = old.token if old and core.access.accepts(old.token) else core.access.new_token()
            home.save(sign_in := SignIn(settings.url, token, core.authority.certificate.decode()))
            if own := Enrolment.load(home.host):
                replace(own, address=settings.local_address, port=settings.port).save(home.host)
            for line in settings.advice(before):
                say(line)
            ready()
            announce(sign_in)

        try:
            _run(lambda stop: serve(home.coordinator, settings, started, stop), TRACES)
        except DatabaseAway as away:  # only at its start: once it is up, it waits for the database
            raise PlaitError(away.message, f"The database said: {away}", Kind.UNAVAILABLE) from None


def host(home: Home, announce: Callable[[Enrolment], None]) -> None:
    _load_lightly()
    from plait_host_agent.daemon import run

    enrolment = Enrolment.load(home.host)
    if not enrolment:
        raise refused("This machine is not a host yet.", "Run `plait up`, or `plait host join CODE`.")
    with Daemon(home, "host").owning() as ready:
        announce(enrolment)
        _run(lambda stop: run(home.host, enrolment, ready, stop))


def _write(_logger: object, _level: str, line: Any) -> Any:
    with suppress(OSError):  # a log on a full disk must not end whatever has something to say
        sys.stderr.write(f"{line}\n")
    return line


def _run(main: Callable[[asyncio.Event], Awaitable[None]], traces: Any = None) -> None:
    import structlog

    gc.freeze()  # what is loaded by now stays, and need not be searched for cycles
    gc.enable()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            traces or structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
            _write,
        ],
        logger_factory=structlog.ReturnLoggerFactory(),
    )

    async def until_signalled() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await main(stop)

    try:
        uvloop.run(until_signalled())
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
