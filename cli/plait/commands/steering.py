"""Changing the course of a work: stop, start, move and resolve."""

from typing import Any

import click

from plait import screens
from plait.client import Json
from plait.commands import options
from plait.commands.consenting import ask_consent
from plait.context import Context
from plait.following import follow
from plait.output import say, show
from plait_proto.errors import Kind, PlaitError, invalid


@click.command
@options.agent
@options.as_json
def stop(agent: str, as_json: bool) -> None:
    """Stop an agent and all that it started. Its files are kept."""
    context = Context()
    found = context.client.post(f"/api/agents/{context.agent(agent)['id']}/stop")
    name = f"{found['work']}/{found['name']}"
    if found["status"] not in ("stopped", "finished", "failed"):
        raise PlaitError(f"{found['name']} was started again meanwhile.", f"To stop that too: plait stop {name}")
    if found["status"] != "stopped":
        text = f"{found['name']} has ended already ({found['status']})."
    elif all(attempt["released"] for attempt in found["attempts"]):
        text = f"Stopped {found['name']}. To go on: plait start {name}"
    else:
        text = f"{found['name']} counts as stopped. Its processes end when {found['host']} is back in touch."
    show(as_json, found, text)


@click.command
@options.agent
@click.option("--fresh", is_flag=True, help="Start without its last checkpoint and its conversation.")
@click.option("--here", is_flag=True, help="Start on my host. It also takes an agent that is waiting.")
@click.option("--host", metavar="NAME", help="The same, on that host.")
@options.settings
@options.persona
@options.yes
@options.as_json
def start(agent: str, fresh: bool, here: bool, host: str | None, yes: bool, as_json: bool, **settings: Any) -> None:
    """Start an agent again. What was built on it becomes stale, and runs again after it."""
    if here and host:
        raise invalid("Choose one of --here and --host.")
    context = Context(host=here or None)
    found, body = context.agent(agent), {"fresh": fresh, **options.given(settings)}
    if here or host is not None:
        chosen = context.host_named(host)
        body["host"] = chosen["name"]
        _say_who_pays(context, found, chosen)
        if context.owns(chosen) and not context.work(found["work"])["drives"]:
            ask_consent(chosen, yes)
    found = context.client.post(f"/api/agents/{found['id']}/start", body)
    why = f" ({activity})" if (activity := screens.activity(found)) else ""
    show(as_json, found, f"{found['name']} is {found['status']}{why}. Follow it with `plait wait {found['work']}`.")


@click.command
@options.agent
@click.argument("host")
@options.as_json
def move(agent: str, host: str, as_json: bool) -> None:
    """Move a running agent to another host, with its unfinished files and its conversation."""
    context = Context()
    found, chosen = context.agent(agent), context.host_named(host)
    _say_who_pays(context, found, chosen)
    found = context.client.post(f"/api/agents/{found['id']}/move", {"host": chosen["name"]})
    if not found["move"] or found["move"]["state"] != "moved":
        why = f": {found['move']['reason']}" if found["move"] else ""
        where = f" on {found['host']}" if found["host"] else ""
        raise PlaitError(f"{found['name']} did not move{why}.", f"It is {found['status']}{where}.")
    if (before := found["attempts"][-2])["copy_kept"]:
        say(
            f"Files that stay out of a checkpoint, such as ignored ones, are still in its old copy on {before['host']}."
        )
    show(as_json, found, f"Moved {found['name']} to {found['host']}. Follow it with `plait wait {found['work']}`.")


def _say_who_pays(context: Context, agent: Json, host: Json) -> None:
    account = next((h["account"] for h in host["offer"]["harnesses"] if h["name"] == agent["harness"]), "")
    if not context.owns(host) and context.work(agent["work"])["drives"]:
        say(screens.billing(agent["harness"], host["name"], host["owner"]["name"], account))


@click.command
@options.work
@click.option("--skip", metavar="NAME", help="Leave this writer out.")
@click.option("--order", metavar="A,B,C", help="Combine the writers in this order.")
@click.option("--redo", metavar="NAME", help="Have it make its change again, on top of the others'.")
@click.option("--regenerate", is_flag=True, help="At a conflict in lock files, run the project's command for them.")
@click.option("--by-hand", is_flag=True, help="Open the conflict in a folder for you to edit.")
@click.option("--done", is_flag=True, help="Take that folder's files as the resolution.")
@options.detach
@options.as_json
def resolve(
    work: str | None,
    skip: str | None,
    order: str | None,
    redo: str | None,
    regenerate: bool,
    by_hand: bool,
    done: bool,
    detach: bool,
    as_json: bool,
) -> None:
    """Choose a way on from a conflict. It then follows the work, as `wait` does."""
    how = {
        "skip": skip,
        "redo": redo,
        "regenerate": regenerate or None,
        "order": None if order is None else order.replace(",", " ").split(),
    }
    ways = sum(value is not None for value in how.values()) + (by_hand or done)
    if ways > 1:
        raise invalid("Choose one of --skip, --order, --redo, --regenerate and --by-hand.")
    context = Context(host=by_hand or done or None)
    found = context.work(work)
    path = f"/api/works/{found['id']}"
    if not ways:
        if not found["result"]["conflict"]:
            raise invalid("This work has no conflict.", f"See where it stands with `plait status {found['id']}`.")
        raise PlaitError("No way on was chosen.", screens.result(found), Kind.NEEDS_PERSON)
    if by_hand and not done:
        folder = context.client.post(f"{path}/by-hand", {"host": context.host.id})["path"]
        conflict, finish = found["result"]["conflict"], f"plait resolve {found['id']} --by-hand --done"
        text = f"Edit these files in {folder}\n{screens.conflicted_files(conflict)}\n"
        if any(not file["lines"] for file in conflict["files"] or ()):
            text += (
                "A file with no markers is kept as you leave it. For now it is the earlier writer's version, or the "
                "edited one against a delete. `plait diff --agent NAME` shows what each did.\n"
            )
        text += f"Then run: {finish}"
        show(as_json, {"path": folder, "conflict": conflict, "command": finish}, text)
        raise SystemExit(3)
    if done:
        changed = context.client.post(f"{path}/by-hand/done", {"host": context.host.id})
    else:
        changed = context.client.post(f"{path}/resolution", how)
    if detach:
        return show(as_json, changed, f"Follow it with `plait wait {found['id']}`.")
    return follow(context.client, found["id"], as_json)
