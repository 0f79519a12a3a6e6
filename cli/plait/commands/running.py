"""Starting work: run, add and wait."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click

from plait import attaching, screens
from plait.client import Json
from plait.commands import options
from plait.commands.drafting import draft_here
from plait.commands.planning import new_work, run_plan
from plait.context import UNLINKED, Context
from plait.following import follow, follow_unless, until_sent
from plait.output import confirm, indented, one_line, say, show
from plait_host_agent.membership import links
from plait_proto.errors import invalid
from plait_proto.ids import Commit
from plait_proto.toml import parse_toml

_team = click.option("--team", type=click.Path(path_type=Path), metavar="FILE", help="A file that lists the agents.")


@click.command
@click.argument("request", required=False)
@click.option("--issue", metavar="URL", help="Take the request from a forge's issue.")
@click.option("--draft", metavar="ID", help="Run one of `plait drafts`, or what `plait plan` proposed.")
@attaching.option
@click.option("--preset", metavar="NAME", help="One of `plait preset list`. Default: implement-test-review.")
@_team
@options.settings
@options.persona
@options.supervision
@options.limits("max-")
@click.option("--branch", metavar="NAME", help="The branch that its result is headed for.")
@click.option("--observer/--no-observer", default=None, help="Whether agents are told of overlaps. Default: yes.")
@click.option("--include-uncommitted", is_flag=True, help="Start from your working files instead of HEAD.")
@options.yes
@click.option("--dry-run", is_flag=True, help="Only show the split.")
@options.detach
@options.as_json
def run(
    request: str | None,
    issue: str | None,
    draft: str | None,
    attach: tuple[Path, ...],
    preset: str | None,
    team: Path | None,
    branch: str | None,
    observer: bool | None,
    include_uncommitted: bool,
    yes: bool,
    dry_run: bool,
    detach: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Run a request as several agents, to one combined result. The settings are for agents that give none."""
    if request is None and not (issue or draft):
        raise invalid("Say what to do.", 'Give a request, as in `plait run "Add rate limiting"`, or --issue URL.')
    context = Context(host=True)
    if draft and draft.strip().lower().startswith("w"):
        if request or issue or attach or preset or branch or include_uncommitted or options.supervised(settings):
            raise invalid("A proposed plan takes only --team, settings and limits.", "Give the rest to `plait plan`.")
        return run_plan(context, draft, team, settings, yes, dry_run, detach, as_json)
    body = new_work(context, settings)
    head, current = body["base"], body["began_on"]
    saved = draft_here(context, draft) if draft else {}
    if saved and request is None:
        say(f"{indented(request := saved['request'])}\n")  # a teammate may have changed any of it
    if issue:
        linked = context.link.project if context.link else context.make_link()["id"]
        taken = context.client.post(f"/api/projects/{linked}/issue", {"host": context.host.id, "url": issue})["request"]
        # Anyone may have written it, so all of it is shown before the question.
        say(f"{indented(taken)}\n")
        request = "\n\n".join(filter(None, (request, taken)))
    body |= {
        "request": request,
        "preset": preset,
        "team": parse_toml(team)
        if team
        else {"agents": saved["agents"]}
        if saved.get("agents") and not preset
        else None,
        "branch": branch or saved.get("branch") or None,
        "draft": saved.get("id"),
        "attachments": [each["id"] for each in saved.get("attachments", ())],
        "observer": observer,
    }
    client = context.client
    known = context.project()
    body |= {"project": None if known == UNLINKED else known, "host": context.host.id}
    with ThreadPoolExecutor() as pool:
        looking = pool.submit(context.checkout.uncommitted, links.cache(context.home.host, context.checkout.root))
        preview = client.post("/api/works/preview", body)
    edits = looking.result()
    files = [*(each["name"] for each in saved.get("attachments", ())), *(path.name for path in attach)]
    text = screens.proposal(preview, current, edits, include_uncommitted, files)
    if dry_run:
        say(text if as_json else "Nothing was created.")
        return show(as_json, preview, text)
    # Linked before the question, so that spare copies are made while the person reads.
    project = body["project"] = context.link.project if context.link else context.make_link()["id"]
    assert context.link
    links.use(context.home.host, context.link)
    say(text + "\n")
    confirm("Create the work and its agents?", yes)
    if edits and include_uncommitted:
        base = _snapshot(context, project)
        body |= {"base": base, "uncommitted": base != head}
    body["attachments"] += attaching.upload(client, project, attach)
    work = client.post("/api/works", body)
    # The coordinator's own machine can never go off.
    elsewhere = context.home.joined and work["keepers"] != [work["origin"]]
    if not detach:
        return follow(client, work["id"], as_json, elsewhere)
    if elsewhere:
        say(screens.origin(work))
        if work["needs_origin"] == "sending":
            say(screens.origin(work := until_sent(client, work["id"])))
    return show(as_json, work, f"Started work {work['id']}. Follow it with `plait wait {work['id']}`.")


@click.command
@options.work
@_team
@click.option("--name", help="One agent's name, in place of a team file.")
@click.option("--responsibility", default="implement", help="implement (the default), test, docs, review or research.")
@click.option("--brief", help="What it should do.")
@click.option("--after", default="", metavar="A,B", help="The agents that it waits for.")
@click.option("--host", metavar="NAME", help="Where it must run.")
@click.option("--allowed-path", "allowed", multiple=True, metavar="PATTERN", help="A change elsewhere is flagged.")
@click.option("--label", "labels", multiple=True, help="One that its host must have.")
@options.settings
@options.persona
@options.as_json
def add(
    work: str | None,
    team: Path | None,
    name: str | None,
    responsibility: str,
    brief: str | None,
    after: str,
    host: str | None,
    allowed: tuple[str, ...],
    labels: tuple[str, ...],
    as_json: bool,
    **settings: Any,
) -> None:
    """Add agents to an open work."""
    if bool(team) == bool(name) or (name and not brief):
        raise invalid("Say which agents to add.", "Give either --team FILE, or --name and --brief.")
    dependencies = after.replace(",", " ").split()
    one: Json = {"name": name, "responsibility": responsibility, "brief": brief, "after": dependencies, "host": host}
    one |= {"labels": labels, "allowed_paths": allowed}
    body = {"team": parse_toml(team) if team else {"agents": [one]}, **options.given(settings)}
    context = Context()
    changed = context.client.post(f"/api/works/{context.work_id(work)}/agents", body)
    show(as_json, changed, f"{screens.agents(changed)}\n\nFollow it with `plait wait {changed['id']}`.")


@click.command("continue")
@options.work
@click.option("--text", help="What is to be done now. Default: finish the request.")
@_team
@options.settings
@options.persona
@options.detach
@options.as_json
def hand_off(
    work: str | None, text: str | None, team: Path | None, detach: bool, as_json: bool, **settings: Any
) -> None:
    """Have new agents go on from a work that has ended: from its files, goal, decisions and what is left."""
    body = {"text": text, "team": parse_toml(team) if team else None, **options.given(settings)}
    context = Context()
    follow_unless(
        detach, context.client, context.client.post(f"/api/works/{context.work_id(work)}/hand-off", body), as_json
    )


@click.command
@options.work
@options.as_json
def wait(work: str | None, as_json: bool) -> None:
    """Follow a work until nothing runs. Exits 0 when combined, 3 when it waits for a person, and otherwise 1."""
    context = Context()
    follow(context.client, context.work(work)["id"], as_json)


def _snapshot(context: Context, project: str) -> Commit:
    from plait_integration.snapshots.snapshot import snapshot_checkout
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
