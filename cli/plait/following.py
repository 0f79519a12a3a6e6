"""Following a work live, until nothing in it runs."""

import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import NoReturn

from plait import screens, standing
from plait.client import Client, Json
from plait.output import indented, inert, say, show
from plait_proto.errors import Kind, PlaitError

_EXIT = {
    "combined": 0,
    "published": 0,
    "closed": 0,
    "conflict": 3,
    "changes_requested": 3,
    "needs_input": 3,
    "paused": 3,
}
_PATIENCE_SECONDS = 60
_LIVE_WARNINGS = 8
_COLOURS = {
    "running": "cyan",
    "finished": "green",
    "failed": "red",
    "lost": "red",
    "needs_input": "yellow",
    "paused": "yellow",
}


def follow(client: Client, id: str, as_json: bool, from_here: bool = False) -> None:
    """Print the work when it comes to rest, and exit with its outcome."""
    conclude(client, at_rest(client, id, from_here), as_json)


def follow_unless(detach: bool, client: Client, work: Json, as_json: bool) -> None:
    if not detach:
        follow(client, work["id"], as_json)
    show(as_json, work, f"Started. Follow it with `plait wait {work['id']}`.")


def at_rest(client: Client, id: str, from_here: bool = False) -> Json:
    """With `from_here`, it also says whenever this machine can go off, or no longer can."""
    free = False
    try:
        with _table() if sys.stderr.isatty() else _lines() as display:
            for work in _states(client, id):
                display(work)
                if work["status"] != "running":
                    break
                if from_here and free != (free := not work["needs_origin"]):
                    say(screens.origin(work))
    except KeyboardInterrupt:
        say(f"The work goes on. Follow it again with `plait wait {id}`.")
        raise SystemExit(130) from None
    return work


def conclude(client: Client, work: Json, as_json: bool) -> NoReturn:
    show(as_json, work, "" if as_json else "\n\n".join([*standing.findings(client, work), screens.status(work)]))
    raise SystemExit(exit_status(work))


def exit_status(work: Json) -> int:
    return _EXIT.get(work["status"], 1)


def until_sent(client: Client, id: str) -> Json:
    """The work, once this machine has sent what the others lack."""
    with closing(_states(client, id)) as states:
        return next(work for work in states if work["needs_origin"] != "sending" or work["status"] != "running")


def _states(client: Client, id: str) -> Generator[Json, None, None]:
    """The work after each change. A restart of the coordinator, or of its database, is waited out."""
    cursor, deadline = 0, None
    while True:
        try:
            for events in client.events(id, cursor):
                yield client.get(f"/api/works/{id}")
                cursor, deadline = events[-1]["cursor"], None
        except PlaitError as error:
            if error.kind is not Kind.UNAVAILABLE:
                raise
            if deadline is None:
                say("The coordinator is not answering. Waiting for it; `plait up` on its machine starts it.")
                cursor, deadline = 0, time.monotonic() + _PATIENCE_SECONDS
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


@contextmanager
def _table() -> Iterator[Callable[[Json], None]]:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    def display(work: Json) -> None:
        warnings = [screens.warning(each, brief=True) for each in work["warnings"][:_LIVE_WARNINGS]]
        text = Text(
            inert("\n".join([screens.agents(work), *warnings, standing.checks(work["result"]["checks"])]).rstrip("\n")),
            no_wrap=True,
            overflow="ellipsis",
        )
        text.highlight_regex(r"(?m)^Warning \(\w+\)", "yellow")
        text.highlight_regex(r"\A.*", "bold")
        for status, colour in _COLOURS.items():
            text.highlight_regex(rf"(?<=  ){status}(?=  )", colour)
        live.update(text, refresh=True)

    with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as live:
        yield display


@contextmanager
def _lines() -> Iterator[Callable[[Json], None]]:
    said: dict[str, str] = {}
    warned: dict[str, str] = {}

    def display(work: Json) -> None:
        for agent in (agent for agent in work["agents"] if not agent["carries"]):
            where = f" on {agent['host']}" if agent["host"] else ""
            line = f"{agent['name']}: {agent['status']}{where}" + (
                f" ({why})" if (why := screens.activity(agent)) else ""
            )
            if said.get(agent["id"]) != line:
                say(line)
                said[agent["id"]] = line
        if (checks := standing.checks(work["result"]["checks"])) != said.get("checks", ""):
            say(f"Checks of the result:\n{indented(checks)}" if checks else "Its checks are out of date.")
            said["checks"] = checks
        now = {each["id"]: screens.warning(each, brief=True) for each in work["warnings"]}
        for line in (f"Cleared: {warned[id].partition(': ')[2]}" for id in warned.keys() - now.keys()):
            say(line)
        for line in (line for id, line in now.items() if warned.get(id) != line):
            say(line)
        warned.clear()
        warned.update(now)

    yield display
