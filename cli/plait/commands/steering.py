"""Changing the course of a work: stop, start and resolve."""

from typing import Any

import click

from plait import screens
from plait.commands import options
from plait.context import Context
from plait.following import follow
from plait.output import show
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
@options.settings
@options.persona
@options.as_json
def start(agent: str, fresh: bool, as_json: bool, **settings: Any) -> None:
    """Start an agent again. What was built on it becomes stale, and runs again after it."""
    context = Context()
    found = context.client.post(
        f"/api/agents/{context.agent(agent)['id']}/start", {"fresh": fresh, **options.given(settings)}
    )
    show(as_json, found, f"{found['name']} is {found['status']}. Follow it with `plait wait {found['work']}`.")


@click.command
@options.work
@click.option("--skip", metavar="NAME", help="Leave this writer out.")
@click.option("--order", metavar="A,B,C", help="Combine the writers in this order.")
@click.option("--redo", metavar="NAME", help="Have it make its change again, on top of the others'.")
@click.option("--by-hand", is_flag=True, help="Open the conflict in a folder for you to edit.")
@click.option("--done", is_flag=True, help="Take that folder's files as the resolution.")
@options.detach
@options.as_json
def resolve(
    work: str | None,
    skip: str | None,
    order: str | None,
    redo: str | None,
    by_hand: bool,
    done: bool,
    detach: bool,
    as_json: bool,
) -> None:
    """Choose a way on from a conflict. It then follows the work, as `wait` does."""
    how = {"skip": skip, "redo": redo, "order": None if order is None else order.replace(",", " ").split()}
    ways = sum(value is not None for value in how.values()) + (by_hand or done)
    if ways > 1:
        raise invalid("Choose one of --skip, --order, --redo and --by-hand.")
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
