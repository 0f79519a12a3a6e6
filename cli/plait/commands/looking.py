"""Commands that look, and return."""

import codecs
import sys
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from typing import Annotated

import typer

from plait import screens
from plait.client import Client
from plait.context import AgentArgument, AttemptOption, Context, WorkArgument
from plait.output import AsJson, headline, inert, say, show, table

Limit = Annotated[int, typer.Option(min=1, max=1000, help="The most works to look at, newest first.")]


def status(work: WorkArgument = None, as_json: AsJson = False) -> None:
    """Show a work, its agents and its result."""
    found = Context().work(work)
    show(as_json, found, screens.status(found))


def works(limit: Limit = 100, as_json: AsJson = False) -> None:
    """List this project's works, newest first."""
    context = Context()
    found = context.client.get("/api/works", project=context.project(), limit=limit)
    rows = [(w["id"], w["status"], _local(w["created_at"]), len(w["agents"]), headline(w["request"])) for w in found]
    text = table(("WORK", "STATUS", "CREATED", "AGENTS", "REQUEST"), rows)
    show(as_json, found, text if found else 'No works yet. Start one with `plait run "REQUEST"`.')


def agents(limit: Limit = 100, as_json: AsJson = False) -> None:
    """List the agents of this project's open works."""
    context = Context()
    found = context.client.get("/api/agents", project=context.project(), limit=limit)
    rows = [(f"{a['work']}/{a['name']}", a["status"], a["host"], a["harness"], screens.activity(a)) for a in found]
    text = table(("AGENT", "STATUS", "HOST", "HARNESS", "ACTIVITY"), rows)
    show(as_json, found, text if found else 'No agents yet. Start some with `plait run "REQUEST"`.')


def attention(as_json: AsJson = False) -> None:
    """List what waits for a person, each with the command that settles it."""
    context = Context()
    found = context.client.get("/api/attention", project=context.project())
    rows = [(f"{a['work']}/{a['agent']}", a["kind"], a["reason"], a["command"]) for a in found]
    show(as_json, found, table(("AGENT", "KIND", "WHY", "COMMAND"), rows) if found else "Nothing waits for you.")


def logs(
    agent: AgentArgument,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Stream until the attempt ends.")] = False,
    attempt: AttemptOption = None,
    as_json: AsJson = False,
) -> None:
    """Print what an agent said and did."""
    context = Context()
    found = context.agent(agent)
    if follow and not attempt and found["status"] == "waiting":
        say(f"Waiting for {found['name']} to start.")
        _until_started(context.client, found["work"], found["id"])
    chunks = context.client.stream(f"/api/agents/{found['id']}/transcript", follow=follow, attempt=attempt)
    _print(chunks, as_json, "text", agent=found["id"])


def report(agent: AgentArgument, attempt: AttemptOption = None, as_json: AsJson = False) -> None:
    """Print an agent's report."""
    context = Context()
    id = context.agent(agent)["id"]
    _print(context.client.stream(f"/api/agents/{id}/report", attempt=attempt), as_json, "text", agent=id)


def diff(
    work: WorkArgument = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="One agent's own change instead.")] = None,
    attempt: AttemptOption = None,
    as_json: AsJson = False,
) -> None:
    """Print the combined result as a patch. Piped, it is exact, and `git apply` takes it."""
    context = Context()
    found = context.agent(f"{work}/{agent}" if work else agent) if agent else None
    id = found["work"] if found else context.work_id(work)
    exact = not as_json and not sys.stdout.isatty()
    path = f"/api/agents/{found['id']}/diff" if found else f"/api/works/{id}/diff"
    chunks = context.client.stream(path, binary=exact, attempt=attempt)
    if exact:
        sys.stdout.buffer.writelines(chunks)
    elif not _print(chunks, as_json, "diff", work=id):
        say("No changes.")


def _print(chunks: Iterable[bytes], as_json: bool, key: str, **about: str) -> bool:
    """Whether there was anything."""
    texts = codecs.iterdecode(chunks, "utf-8", "backslashreplace")
    last = ""
    if as_json:
        show(True, {**about, key: (last := "".join(texts))}, "")
    else:
        for last in texts:
            print(inert(last), end="", flush=True)
        print(end="" if last[-1:] in ("", "\n") else "\n")
    return bool(last)


def _until_started(client: Client, work: str, agent: str) -> None:
    with closing(client.events(work)) as batches:
        for _ in batches:
            if client.get(f"/api/agents/{agent}")["status"] not in ("waiting", "starting"):
                return


def _local(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M}"
