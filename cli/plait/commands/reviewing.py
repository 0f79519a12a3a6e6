"""Reading a work's change, and saying what is to be done about it: review, send, verdict, checks and fix."""

from collections.abc import Iterator

import click

from plait import screens, standing, transcripts
from plait.client import Json
from plait.commands import options
from plait.context import Context
from plait.following import follow
from plait.output import indented, inert, one_line, say, show
from plait_proto.errors import PlaitError, invalid


@click.command
@options.work
@click.option("--agent", metavar="NAME", help="One agent's own change, also while it works.")
@click.option("--all", "everything", is_flag=True, help="The whole change, though you have looked before.")
@options.as_json
def review(work: str | None, agent: str | None, everything: bool, as_json: bool) -> None:
    """Show the change with each hunk's writer, and its checks and findings. Asked again, it shows what is new."""
    context = Context()
    found, client = context.work(work), context.client
    path = f"/api/works/{found['id']}"
    changes = client.get(f"{path}/changes", agent=agent, hunks=True, new_only=not everything)
    if changes["seen"] == "all" and not everything:
        changes = client.get(f"{path}/changes", agent=agent, hunks=True)
    comments = client.get(f"{path}/comments")
    parts = ["\n".join(_file(file, comments)) for file in changes["files"]] or ["No changes."]
    if changes["seen"] == "earlier" and not everything:
        parts.insert(0, "Only what has changed since you last looked. For all of it: --all")
    parts += [*standing.findings(client, found), screens.status(found)]
    show(as_json, {"work": found, "changes": changes, "comments": comments}, "\n\n".join(parts))
    client.call("PUT", f"{path}/looked", {"agent": agent, "start": changes["start"], "commit": changes["commit"]})


def _file(file: Json, comments: list[Json]) -> Iterator[str]:
    facts = [
        file["status"],
        file["old_path"] and f"from {one_line(file['old_path'])}",
        file["mode"] and f"mode {file['mode']}",
    ]
    facts += ["binary" * file["binary"], "cut short" * file["cut"]]
    yield f"=== {one_line(file['path'])} ({', '.join(filter(None, facts))}) by {', '.join(file['agents'])}"
    here = [comment for comment in comments if comment["path"] == file["path"]]
    for hunk in file["hunks"]:
        yield f"@@ by {', '.join(hunk['agents'])} @@ {hunk['heading']}".rstrip()
        old, new = hunk["old_start"], hunk["new_start"]
        for line in hunk["lines"]:
            place = ("old", old) if line[:1] == "-" else ("new", new)
            yield f"{place[1] if line[:1] in ' +' else '':>5} {line}"
            for comment in (c for c in here if (c["side"], c["line"], c["quote"]) == (*place, line)):
                yield indented(f"    > {comment['by']}{'' if comment['sent'] else ' (not sent)'}: {comment['text']}")
            old, new = old + (line[:1] in " -"), new + (line[:1] in " +")


@click.command
@options.work
@options.as_json
def send(work: str | None, as_json: bool) -> None:
    """Send your comments on lines to the agents that wrote them, together."""
    context = Context()
    changed = context.client.post(f"/api/works/{context.work_id(work)}/comments/send")
    show(as_json, changed, standing.sent(context.work(changed["id"])))


@click.command
@options.agent
@click.argument("verdict", type=click.Choice(["approve", "reject", "send-back"], case_sensitive=False))
@click.argument("text", required=False)
@options.as_json
def verdict(agent: str, verdict: str, text: str | None, as_json: bool) -> None:
    """Judge one agent's change. The driver's `reject` leaves it out; `send-back` sends it TEXT and your comments."""
    context = Context()
    found = context.agent(agent)
    context.client.post(f"/api/agents/{found['id']}/verdict", {"verdict": verdict.replace("-", "_"), "text": text})
    work = context.work(found["work"])
    show(as_json, work, standing.sent(work) if verdict == "send-back" else screens.status(work))


@click.command
@options.work
@click.option("--agent", metavar="NAME", help="Those of one writer's own checkpoint.")
@click.option("--log", is_flag=True, help="Print their output, as it comes.")
@click.option("--again", is_flag=True, help="Run again what has failed, and follow the work.")
@options.as_json
def checks(work: str | None, agent: str | None, log: bool, again: bool, as_json: bool) -> None:
    """Show the checks of the result."""
    context = Context()
    found = context.work(work)
    if again:
        return follow(context.client, context.client.post(f"/api/works/{found['id']}/checks")["id"], as_json)
    listed = context.agent(f"{found['id']}/{agent}")["checks"] if agent else found["result"]["checks"]
    if not log:
        return show(as_json, listed, standing.checks(listed) or "No checks have run. They come from plait.toml.")
    runs = [check["run"] for check in listed if check["state"] != "queued"]
    runs = runs or [warning["run"] for warning in found["warnings"] if warning["run"] and not agent]
    if not runs:
        raise invalid("No check has begun.", f"See `plait status {found['id']}`.")
    events = (
        e
        for run in dict.fromkeys(runs)
        for e in transcripts.events(context.client.stream(f"/api/runs/{run}/log", follow=True))
    )
    if as_json:
        return show(True, {"text": "".join(map(transcripts.text, events))}, "")
    for event in events:
        print(inert(transcripts.text(event)), end="", flush=True)
    return None


@click.command
@options.work
@click.option("--agent", metavar="NAME", help="The writer who gets it all. Default: whom each fault concerns.")
@options.detach
@options.as_json
def fix(work: str | None, agent: str | None, detach: bool, as_json: bool) -> None:
    """Send findings, failed checks and the pull request's comments to the writers, and rerun what is then stale."""
    context = Context()
    found = context.work(work)
    if found["publication"] and found["publication"]["number"]:
        try:
            context.client.get(f"/api/works/{found['id']}/publication")
        except PlaitError as error:
            say(f"The pull request could not be read, so what is new on it is not sent: {error.message}")
    changed = context.client.post(f"/api/works/{found['id']}/fix", {"agent": agent})
    told = [
        a["name"]
        for a, before in zip(changed["agents"], found["agents"], strict=False)
        if a["guidance"] != before["guidance"]
    ]
    say(f"Sent to {', '.join(told)}.")
    if detach:
        return show(as_json, changed, f"Follow it with `plait wait {found['id']}`.")
    return follow(context.client, found["id"], as_json)
