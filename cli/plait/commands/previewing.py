"""A work's dev server: preview and previews."""

import click

from plait import transcripts
from plait.client import Json
from plait.commands import options
from plait.context import UNLINKED, Context
from plait.output import say, show, table
from plait_proto.errors import Kind, PlaitError, invalid

_LIVE = ("starting", "running")
_LINES = 40  # of a log, at a failure


@click.command
@options.work
@click.option("--agent", metavar="NAME", help="Its newest checkpoint. Default: the combined result.")
@click.option("--host", metavar="NAME", help="Where it runs. Default: a host that has the files.")
@click.option("--stop", is_flag=True, help="Stop it.")
@click.option("--logs", is_flag=True, help="Print what its setup and its server have printed.")
@options.as_json
def preview(work: str | None, agent: str | None, host: str | None, stop: bool, logs: bool, as_json: bool) -> None:
    """Start the project's dev server on a work's files, or find it, and print its URL."""
    if stop and logs:
        raise invalid("Give either --stop or --logs.")
    context = Context()
    client, work = context.client, context.work_id(work)
    if stop or logs:
        path = f"/api/previews/{_find(context, work, agent, host)['id']}"
        if stop:
            return show(as_json, client.call("DELETE", path), "The preview is stopped.")
        log = _log(context, path)
        return show(as_json, {"log": log}, log.rstrip("\n"))
    found = client.post(f"/api/works/{work}/previews", {"agent": agent, "host": host})
    path = f"/api/previews/{found['id']}"
    if found["state"] == "starting":
        say(f"Starting it on {found['host']}…")
        found = client.get(path, wait=True)
    if found["state"] != "running":
        say("\n".join(_log(context, path).splitlines()[-_LINES:]))
        raise PlaitError(f"The preview did not start: {found['reason']}.", "For all of its log, add --logs.")
    here = context.host.id if context.home.host.enrolment.exists() else None
    ticket = client.post(f"{path}/tickets", {"through": here})
    where = f" on {ticket['through']} alone," if ticket["through"] else ""
    say(f"It runs on {found['host']}. This link opens it as you,{where} within {ticket['expires_in'] // 60} minutes.")
    return show(as_json, found | ticket, ticket["url"])


@click.command
@options.as_json
def previews(as_json: bool) -> None:
    """List the previews that run, and the last few that ended."""
    context = Context()
    project = context.project()
    found = [] if project == UNLINKED else context.client.get("/api/previews", project=project)
    rows = [(p["work"], p["agent"], p["host"], p["starter"]["name"], p["state"], p["reason"]) for p in found]
    text = table(("WORK", "AGENT", "HOST", "STARTED BY", "STATE", "WHY"), rows)
    show(as_json, found, text if rows else "No preview runs.")


def _find(context: Context, work: str, agent: str | None, host: str | None) -> Json:
    name = context.agent(f"{work}/{agent}")["name"] if agent else "integration"
    on = context.host_named(host)["name"] if host else None
    listed: list[Json] = context.client.get("/api/previews", work=work)
    if found := [each for each in listed if (each["agent"] or "integration") == name and on in (None, each["host"])]:
        return max(found, key=lambda each: each["state"] in _LIVE)
    raise PlaitError("There is no such preview.", "List them with `plait previews`.", Kind.NOT_FOUND)


def _log(context: Context, path: str) -> str:
    return "".join(map(transcripts.text, transcripts.events(context.client.stream(f"{path}/log"))))
