"""Having a split proposed: plan, revisions and revise."""

import json
import os
import tomllib
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import click

from plait import attaching, screens
from plait.client import Json
from plait.commands import options
from plait.commands.drafting import draft_here
from plait.context import Context
from plait.editor import edited
from plait.following import at_rest, conclude, follow_unless
from plait.output import confirm, interactive, local_time, say, show, table
from plait_proto.errors import Kind, PlaitError, invalid, refused
from plait_proto.toml import parse_toml

_UNREADABLE = "No host that holds it is online, or you may not see code."
# For a person to fill in, where the planner has proposed nothing.
_BLANK: Json = {
    "spec": {"spec": {"goals": [""], "scope": "", "criteria": [""]}},
    "plan": {"spec": None, "agents": [{"name": "", "responsibility": "implement", "brief": ""}]},
}


def new_work(context: Context, values: Json) -> Json:
    """What every new work takes from the checkout, and from the settings and limits among a command's values."""
    with ThreadPoolExecutor() as pool:
        facts = context.checkout.head, context.checkout.branch, partial(context.checkout.commit_hook, "pre-commit")
        asked: list[Future[Any]] = [pool.submit(fact) for fact in facts]
    head, branch, hook = (answer.result() for answer in asked)
    file = parse_toml(path) if (path := context.checkout.root / "plait.toml").exists() else {}
    return {
        "base": head,
        "began_on": branch,
        "project_file": file if "hooks" in map(str.lower, file) else {**file, "hooks": bool(hook)},
        "limits": options.budget(values),
        "supervision": options.supervised(values),
        **options.given(values),
    }


@click.command
@click.argument("request", required=False)
@click.option("--draft", metavar="ID", help="Take the request from one of `plait drafts`.")
@attaching.option
@click.option("--spec", is_flag=True, help="Have it write a spec first, for you to approve.")
@click.option("--planner", metavar="NAME", help="Its harness, or @persona.")
@options.settings
@options.persona
@options.supervision
@options.limits("max-")
@click.option("--branch", metavar="NAME", help="The branch that its result is headed for.")
@click.option("--yes", "-y", is_flag=True, hidden=True, expose_value=False)  # it asks nothing, and approves nothing
@options.detach
@options.as_json
def plan(
    request: str | None,
    draft: str | None,
    attach: tuple[Path, ...],
    spec: bool,
    planner: str | None,
    branch: str | None,
    detach: bool,
    as_json: bool,
    **values: Any,
) -> None:
    """Have a read-only agent propose a split. The settings are for it, the verifier and the agents that it plans."""
    if request is None and not draft:
        raise invalid("Say what to do.", 'Give a request, as in `plait plan "Add rate limiting"`.')
    context = Context(host=True)
    body, saved = new_work(context, values), draft_here(context, draft) if draft else {}
    project = context.link.project if context.link else context.make_link()["id"]
    body |= {
        "project": project,
        "host": context.host.id,
        "request": saved["request"] if request is None else request,
        "draft": saved.get("id"),
        "branch": branch or saved.get("branch") or None,
        "plan": {"planner": options.who(planner), "spec": spec},
        "attachments": [
            *(each["id"] for each in saved.get("attachments", ())),
            *attaching.upload(context.client, project, attach),
        ],
    }
    work = context.client.post("/api/works", body)
    follow_unless(True, context.client, work, as_json) if detach else present(context, work["id"], as_json)


def present(context: Context, id: str, as_json: bool) -> None:
    """Wait for the planner, and show what it proposes."""
    if not (work := at_rest(context.client, id))["planning"]["awaited"]:
        conclude(context.client, work, as_json)
    _show(work, _revisions(context, id)[-1], as_json)


def approve_spec(context: Context, work: Json, as_json: bool) -> None:
    if work["planning"]["stage"] == "plan":
        raise refused("A plan is approved by running it.", f"See and confirm it: plait run --draft {work['id']}")
    context.client.post(f"/api/works/{work['id']}/plan/approval", {"revision": max(work["planning"]["revisions"], 1)})
    say("The spec is approved. The planner now splits it.")
    present(context, work["id"], as_json)


def run_plan(
    context: Context, id: str, team: Path | None, values: Json, yes: bool, dry_run: bool, detach: bool, as_json: bool
) -> None:
    work, client = context.work(id), context.client
    path, planning = f"/api/works/{work['id']}", work["planning"]
    if not planning or planning["stage"] != "plan":
        hint = f"plait {'approve' if planning and planning['stage'] else 'status'} {work['id']}"
        raise refused(f"The work {work['id']} has no plan that waits for approval.", f"You may want: {hint}")
    if team and dry_run:
        raise invalid("--team saves a revision, so it is no dry run.", "Use `plait revise --file`, then --dry-run.")
    if team:
        planning = client.post(f"{path}/revisions", {"seen": planning["revisions"], **parse_toml(team)})["planning"]
    before = client.get(f"{path}/limits")["limits"]
    limits = options.budget(values, before)
    how = {"revision": max(planning["revisions"], 1), **options.given(values)}
    preview = client.post(f"{path}/plan/preview", how)
    text = screens.proposal(preview, None)
    if dry_run:
        return show(as_json, preview, text)
    say(text + "\n")
    confirm(f"Approve revision {how['revision']}, and start its agents?", yes)
    if limits != before:
        client.call("PUT", f"{path}/limits", limits)
    return follow_unless(detach, client, client.post(f"{path}/plan/approval", how), as_json)


@click.command
@options.work
@click.option("--show", "number", type=click.IntRange(1), metavar="N", help="Show that one. Default: the latest.")
@click.option("--compare", type=click.IntRange(1), nargs=2, metavar="OLD NEW", help="Show how two differ.")
@options.as_json
def revisions(work: str | None, number: int | None, compare: tuple[int, int] | None, as_json: bool) -> None:
    """List the revisions of a work's spec and plan, and show one."""
    context = Context()
    found = context.work(work)
    if compare:
        changes = context.client.get(f"/api/works/{found['id']}/revisions/diff", old=compare[0], new=compare[1])
        return show(as_json, changes, changes["diff"] or "They are the same.")
    listed = _revisions(context, found["id"])
    if number and number > len(listed):
        raise invalid(f"There is no revision {number}: it has {len(listed)}.")
    if number:
        return _show(found, listed[number - 1], as_json)
    rows = [(r["number"], r["kind"], r["by"], local_time(r["at"]), r["approved_by"]) for r in listed]
    text = [table(("REVISION", "KIND", "BY", "AT", "APPROVED BY"), rows), *(_words(found, r) for r in listed[-1:])]
    return show(as_json, listed, "\n\n".join(text) if listed else "The planner has proposed nothing yet.")


@click.command
@options.work
@click.option(
    "--file", type=click.Path(path_type=Path), help="A team file, or a spec in TOML. Default: open an editor."
)
@options.as_json
def revise(work: str | None, file: Path | None, as_json: bool) -> None:
    """Edit the spec or plan that waits for approval. To have the planner do it: plait guide WORK/planner TEXT."""
    context = Context()
    found = context.work(work)
    listed, stage = _revisions(context, found["id"]), found["planning"]["stage"]
    if not stage:
        raise refused("It has no spec or plan that waits for approval.", f"See `plait status {found['id']}`.")

    def save(data: Json) -> None:
        body = {**({"spec": data} if stage == "spec" else data), "seen": len(listed)}
        context.client.post(f"/api/works/{found['id']}/revisions", body)

    if not (file or interactive() or "VISUAL" in os.environ or "EDITOR" in os.environ):
        raise PlaitError("There is no terminal for an editor.", "Pass --file.", Kind.NEEDS_PERSON)
    if file:
        save(parse_toml(file))
    else:
        latest = listed[-1] if listed and listed[-1]["kind"] == stage else _BLANK[stage]
        if not (latest["spec"] or latest["agents"]):
            raise refused(_UNREADABLE, "To write a new one, pass --file.")
        text = _toml(latest["spec"]) if latest["spec"] else _toml({"agents": latest["agents"]})
        with edited(text, f"{stage}.toml") as path:
            # A revision is stored for the whole team to read, which looking at one should not bring about.
            save(data) if (data := parse_toml(path)) != tomllib.loads(text) else say("Nothing was changed.")
    if not (listed := _revisions(context, found["id"])):
        raise refused(f"There is no {stage} yet.")
    _show(context.work(found["id"]), listed[-1], as_json)


def _toml(table: Json) -> str:
    import tomli_w

    # Through JSON, to drop the nulls at every depth, which TOML cannot say.
    bare = json.loads(
        json.dumps(table), object_hook=lambda found: {k: v for k, v in found.items() if v not in (None, [])}
    )
    return tomli_w.dumps(bare, multiline_strings=True)


def _revisions(context: Context, id: str) -> list[Json]:
    return list(context.client.get(f"/api/works/{id}/revisions"))


def _show(work: Json, revision: Json, as_json: bool) -> None:
    show(as_json, {"id": work["id"], "request": work["request"], **revision}, _words(work, revision))


def _words(work: Json, revision: Json) -> str:
    text = revision["text"] or f"({_UNREADABLE})"
    parts = [
        f"# Revision {revision['number']} of the {revision['kind']}",
        text.strip(),
        *map(screens.overlap, revision["overlaps"]),
    ]
    latest = revision["number"] == work["planning"]["revisions"]
    return "\n\n".join([*parts, *([screens.planning(work)] if latest and work["planning"]["awaited"] else [])])
