"""Changing the course of a work: stop, start and resolve."""

from typing import Annotated

import typer

from plait import screens
from plait.context import AgentArgument, Context, Detach, WorkArgument
from plait.following import follow
from plait.output import AsJson, show
from plait_proto.errors import Kind, PlaitError, invalid


def stop(agent: AgentArgument, as_json: AsJson = False) -> None:
    """Stop an agent and all that it started. Its files are kept."""
    context = Context()
    found = context.client.post(f"/api/agents/{context.agent(agent)['id']}/stop")
    name = f"{found['work']}/{found['name']}"
    if found["status"] != "stopped":
        text = f"{found['name']} has ended already ({found['status']})."
    elif all(attempt["released"] for attempt in found["attempts"]):
        text = f"Stopped {found['name']}. To go on: plait start {name}"
    else:
        text = f"{found['name']} counts as stopped. Its processes end when {found['host']} is back in touch."
    show(as_json, found, text)


def start(
    agent: AgentArgument,
    fresh: Annotated[bool, typer.Option("--fresh", help="Leave out the files of its last checkpoint.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start an agent again. What was built on it becomes stale, and runs again after it."""
    context = Context(host=Context().home.host.enrolment.exists())
    found = context.client.post(f"/api/agents/{context.agent(agent)['id']}/start", {"fresh": fresh})
    show(as_json, found, f"{found['name']} is {found['status']}. Follow it with `plait wait {found['work']}`.")


def resolve(
    work: WorkArgument = None,
    skip: Annotated[str | None, typer.Option(metavar="NAME", help="Leave this writer out.")] = None,
    order: Annotated[str | None, typer.Option(metavar="A,B,C", help="Combine the writers in this order.")] = None,
    redo: Annotated[str | None, typer.Option(metavar="NAME", help="Have it redo its change on the others'.")] = None,
    by_hand: Annotated[bool, typer.Option("--by-hand", help="Open the conflict in a folder for you to edit.")] = False,
    done: Annotated[bool, typer.Option("--done", help="Take that folder's files as the resolution.")] = False,
    detach: Detach = False,
    as_json: AsJson = False,
) -> None:
    """Choose a way on from a conflict, then follow the work as `wait` does."""
    how = {"skip": skip, "redo": redo, "order": None if order is None else order.replace(",", " ").split()}
    ways = sum(value is not None for value in how.values()) + (by_hand or done)
    if ways > 1:
        raise invalid("Choose one of --skip, --order, --redo and --by-hand.")
    context = Context(host=by_hand or done)
    found = context.work(work)
    path = f"/api/works/{found['id']}"
    if not ways:
        if not found["result"]["conflict"]:
            raise invalid("This work has no conflict.", f"See where it stands with `plait status {found['id']}`.")
        raise PlaitError("No way on was chosen.", screens.result(found), Kind.NEEDS_PERSON)
    if by_hand and not done:
        folder = context.client.post(f"{path}/by-hand", {"host": context.host.id})["path"]
        conflict, finish = found["result"]["conflict"], f"plait resolve {found['id']} --by-hand --done"
        text = f"Edit these files in {folder}\n{screens.conflicted_files(conflict)}\nThen run: {finish}"
        show(as_json, {"path": folder, "conflict": conflict, "command": finish}, text)
        raise typer.Exit(3)
    if done:
        changed = context.client.post(f"{path}/by-hand/done", {"host": context.host.id})
    else:
        changed = context.client.post(f"{path}/resolution", how)
    if detach:
        return show(as_json, changed, f"Follow it with `plait wait {found['id']}`.")
    return follow(context.client, found["id"], as_json)
