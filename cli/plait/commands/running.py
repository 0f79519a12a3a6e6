"""Starting work: run, add and wait."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from plait import screens
from plait.client import Json
from plait.context import Context, Detach, WorkArgument
from plait.following import follow
from plait.output import AsJson, Yes, confirm, headline, one_line, say, show
from plait_proto.errors import invalid
from plait_proto.ids import Commit
from plait_proto.toml import parse_toml
from plait_proto.words import counted

TeamOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A team file that lists the agents.")]
HarnessOption = Annotated[str | None, typer.Option(metavar="NAME", help="For agents that name none.")]


class Preset(StrEnum):
    IMPLEMENT_TEST_REVIEW = "implement-test-review"
    SOLO = "solo"


def run(
    request: Annotated[str, typer.Argument(metavar="REQUEST", help="What to do, in your own words.")],
    preset: Annotated[Preset | None, typer.Option(case_sensitive=False, help="Default: implement-test-review.")] = None,
    team: TeamOption = None,
    harness: HarnessOption = None,
    include_uncommitted: Annotated[
        bool, typer.Option("--include-uncommitted", help="Start from your working files instead of HEAD.")
    ] = False,
    yes: Yes = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the split.")] = False,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Run a request as several agents, and follow them to one combined result."""
    context = Context(host=True)
    head = context.checkout.head()
    body: Json = {"request": request, "preset": preset, "team": parse_toml(team) if team else None, "harness": harness}
    client = context.client
    project = context.link.project if context.link else context.make_link()["id"]
    body |= {"project": project, "host": context.host.id, "base": head}
    preview = client.post("/api/works/preview", body)
    edits = context.checkout.uncommitted()
    text = _proposal(preview, context.checkout.branch(), edits, include_uncommitted)
    if dry_run:
        say(text if as_json else "Nothing was created.")
        return show(as_json, preview, text)
    say(text + "\n")
    confirm("Create the work and its agents?", yes)
    if edits and include_uncommitted:
        base = _snapshot(context, project)
        body |= {"base": base, "uncommitted": base != head}
    work = client.call("POST", "/api/works", body, {"Idempotency-Key": os.urandom(16).hex()})
    if detach:
        return show(as_json, work, f"Started work {work['id']}. Follow it with `plait wait {work['id']}`.")
    return follow(client, work["id"], as_json)


def add(
    work: WorkArgument = None,
    team: TeamOption = None,
    name: Annotated[str | None, typer.Option(help="One agent's name, in place of a team file.")] = None,
    responsibility: Annotated[str, typer.Option(help="implement, test, docs, review or research.")] = "implement",
    brief: Annotated[str | None, typer.Option(help="What it should do.")] = None,
    after: Annotated[str, typer.Option(metavar="A,B", help="The agents that it waits for.")] = "",
    host: Annotated[str | None, typer.Option(metavar="NAME", help="Where it must run.")] = None,
    harness: HarnessOption = None,
    as_json: AsJson = False,
) -> None:
    """Add agents to an open work."""
    if bool(team) == bool(name) or (name and not brief):
        raise invalid("Say which agents to add.", "Give either --team FILE, or --name and --brief.")
    dependencies = after.replace(",", " ").split()
    one = {"name": name, "responsibility": responsibility, "brief": brief, "after": dependencies, "host": host}
    body = {"team": parse_toml(team) if team else {"agents": [one]}, "harness": harness}
    context = Context()
    changed = context.client.post(f"/api/works/{context.work_id(work)}/agents", body)
    show(as_json, changed, f"{screens.agents(changed)}\n\nFollow it with `plait wait {changed['id']}`.")


def wait(work: WorkArgument = None, as_json: AsJson = False) -> None:
    """Follow a work until nothing runs. Exits 0 when combined, 3 at a conflict, and otherwise 1."""
    context = Context()
    follow(context.client, context.work(work)["id"], as_json)


def _proposal(preview: Json, branch: str | None, edits: list[str], included: bool) -> str:
    lines = [
        f"Request: {headline(preview['request'])}",
        f"Base:    {preview['base'][:12]}" + (f" ({branch})" if branch else ""),
        f"Keepers: {', '.join(preview['keepers'])}",
    ]
    if edits:
        files = f"{counted(len(edits), 'file')} ({', '.join(map(one_line, edits[:3]))}{', …' if edits[3:] else ''})"
        fate = "included." if included else "left out. To include them, pass --include-uncommitted."
        lines.append(f"Uncommitted edits in {files} are {fate}")
    return "\n".join([*lines, "", screens.split(preview)])


def _snapshot(context: Context, project: str) -> Commit:
    from plait_integration.snapshot import snapshot_checkout
    from plait_integration.store import Store

    checkout = context.checkout
    store = Store.open(context.home.host.store(project), checkout.object_format)
    store.take(checkout, checkout.head())
    snapshot = snapshot_checkout(store, checkout)
    if snapshot.unmerged:
        raise invalid(f"A merge is unfinished in {', '.join(snapshot.unmerged[:5])}.", "Finish or abort it first.")
    for omission in snapshot.omissions:
        say(f"Left out: {one_line(omission.path)} ({omission.why})")
    if any(omission.blocking for omission in snapshot.omissions):
        raise invalid("Some of your edits cannot be included.", "Commit them, or run without --include-uncommitted.")
    return snapshot.commit
