"""Commands that look, and return."""

from contextlib import closing

import click

from plait import screens, transcripts
from plait.client import Client
from plait.commands import options
from plait.context import Context
from plait.output import exact, headline, inert, local_time, piped, relay, say, show, table

_limit = click.option("--limit", type=click.IntRange(1, 1000), default=100, help="The most works to look at.")


@click.command
@options.work
@options.as_json
def status(work: str | None, as_json: bool) -> None:
    """Show a work, its agents and its result."""
    found = Context(host=False).work(work)
    show(as_json, found, screens.status(found))


@click.command
@_limit
@click.option("--search", metavar="WORDS", help="Only those whose request or id has these words.")
@options.as_json
def works(limit: int, search: str | None, as_json: bool) -> None:
    """List this project's works, newest first."""
    context = Context(host=False)
    found = context.client.get("/api/works", project=context.project(), limit=limit, q=search)
    rows = [
        (w["id"], w["status"], local_time(w["created_at"]), w["driver"], len(w["agents"]), headline(w["request"]))
        for w in found
    ]
    alone = len({w["driver"] for w in found}) < 2
    text = table(("WORK", "STATUS", "CREATED", "DRIVER", "AGENTS", "REQUEST"), rows, without=["DRIVER"] * alone)
    show(
        as_json,
        found,
        text
        if found
        else "No work has those words."
        if search
        else 'No works yet. Start one with `plait run "REQUEST"`.',
    )


@click.command
@_limit
@options.as_json
def agents(limit: int, as_json: bool) -> None:
    """List the agents of this project's open works."""
    context = Context(host=False)
    found = context.client.get("/api/agents", project=context.project(), limit=limit)
    rows = [
        (
            f"{a['work']}/{a['name']}",
            a["status"],
            a["host"],
            a["harness"],
            screens.usage(a["usage"]),
            screens.activity(a),
        )
        for a in found
    ]
    text = table(("AGENT", "STATUS", "HOST", "HARNESS", "USAGE", "ACTIVITY"), rows)
    show(as_json, found, text if found else 'No agents yet. Start some with `plait run "REQUEST"`.')


@click.command
@click.option("--everyone", is_flag=True, help="Also what waits for your teammates.")
@options.as_json
def attention(everyone: bool, as_json: bool) -> None:
    """List what waits for you. Each comes with the command that settles it."""
    context = Context(host=False)
    found = context.client.get("/api/attention", project=context.project(), everyone=everyone)
    entries = [f"[{entry['member']}] " * everyone + screens.attention(entry) for entry in found]
    show(as_json, found, "\n\n".join(entries) or f"Nothing waits for {'anyone' if everyone else 'you'}.")


@click.command
@options.agent
@click.option("--follow", "-f", is_flag=True, help="Stream until the attempt ends.")
@options.attempt
@options.as_json
def logs(agent: str, follow: bool, attempt: int | None, as_json: bool) -> None:
    """Print what an agent said and did."""
    context = Context()
    found = context.agent(agent)
    if follow and not attempt and found["status"] == "waiting":
        say(f"Waiting for {found['name']} to start.")
        _until_started(context.client, found["work"], found["id"])
    chunks = context.client.stream(f"/api/agents/{found['id']}/transcript", follow=follow, attempt=attempt)
    events = transcripts.events(chunks)
    if as_json:
        listed = list(events)
        show(True, {"agent": found["id"], "text": "".join(map(transcripts.text, listed)), "events": listed}, "")
    for event in events:
        print(inert(transcripts.text(event)), end="", flush=follow)
    print(end="", flush=True)  # at exit, a pipe that `head` has closed would be reported


@click.command
@options.agent
@options.attempt
@click.option("--prompt", is_flag=True, help="Print what it was given instead.")
@options.as_json
def report(agent: str, attempt: int | None, prompt: bool, as_json: bool) -> None:
    """Print an agent's report."""
    context = Context()
    id = context.agent(agent)["id"]
    relay(
        context.client.stream(f"/api/agents/{id}/{'prompt' if prompt else 'report'}", attempt=attempt),
        as_json,
        "text",
        agent=id,
    )


@click.command
@options.work
@click.option("--agent", metavar="NAME", help="One agent's own change instead.")
@options.attempt
@options.as_json
def diff(work: str | None, agent: str | None, attempt: int | None, as_json: bool) -> None:
    """Print the combined result as a patch. Piped, it is exact, and `git apply` takes it."""
    context = Context()
    found = context.agent(f"{work}/{agent}" if work else agent) if agent else None
    id = found["work"] if found else context.work_id(work)
    path = f"/api/agents/{found['id']}/diff" if found else f"/api/works/{id}/diff"
    chunks = context.client.stream(path, binary=piped(as_json), attempt=attempt)
    if not exact(chunks, as_json, "diff", work=id):
        say("No changes.")


def _until_started(client: Client, work: str, agent: str) -> None:
    with closing(client.events(work)) as batches:
        for _ in batches:
            if client.get(f"/api/agents/{agent}")["status"] not in ("waiting", "starting"):
                return
