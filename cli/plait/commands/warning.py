"""Trouble between agents, before integration: warnings, claims, defer and observer."""

import click

from plait import screens
from plait.commands import options
from plait.context import UNLINKED, Context
from plait.output import show, table
from plait_proto.errors import invalid


@click.command
@click.argument("work", required=False, help="A work's id. Default: all of the project's open works.")
@options.as_json
def warnings(work: str | None, as_json: bool) -> None:
    """List the trouble that is seen between agents."""
    context = Context()
    found = context.work(work)["warnings"] if work else context.client.get("/api/warnings", project=context.project())
    show(as_json, found, "\n".join(screens.warning(each, qualified=not work) for each in found) or "No warnings.")


@click.command
@options.as_json
def claims(as_json: bool) -> None:
    """List who is changing which file, across the project's open works. Nothing is locked."""
    context = Context()
    if not (project := context.project()):
        raise invalid("This is no project's folder.", "Change to a checkout.")
    found = [] if project == UNLINKED else context.client.get(f"/api/projects/{project}/claims")
    who: dict[str, list[str]] = {}
    unlisted = []
    for claim in found:
        agent = f"{claim['work']}/{claim['agent']} ({claim['status']})"
        for path in claim["paths"]:
            who.setdefault(path, []).append(agent)
        if more := claim["count"] - len(claim["paths"]):
            unlisted.append((f"and {more:,} more", agent))
    rows = [(path, ", ".join(agents)) for path, agents in sorted(who.items())] + unlisted
    show(as_json, found, table(("FILE", "CHANGED BY"), rows) if rows else "No agent has changed a file.")


@click.command
@options.agent
@click.argument("other")
@options.as_json
def defer(agent: str, other: str, as_json: bool) -> None:
    """Make a writer wait for another of its work. It stops, and then makes its change again on top."""
    context = Context()
    waiter = context.agent(agent)
    first = context.agent(other if "/" in other else f"{waiter['work']}/{other}")
    if first["work"] != waiter["work"]:
        hint = f"Hold it with `plait pause {waiter['work']}/{waiter['name']}`."
        raise invalid("A writer can wait only for another of its own work.", hint)
    found = context.client.post(f"/api/agents/{waiter['id']}/defer", {"after": first["name"]})
    show(
        as_json, found, f"{found['name']} now comes after {first['name']}. Follow it with `plait wait {found['work']}`."
    )


@click.command
@click.argument("state", type=click.Choice(["on", "off"], case_sensitive=False))
@options.work
@options.as_json
def observer(state: str, work: str | None, as_json: bool) -> None:
    """Turn a work's observer on or off. Warnings stay either way."""
    context = Context()
    changed = context.client.call("PUT", f"/api/works/{context.work_id(work)}/observer", {"on": state == "on"})
    show(as_json, changed, f"The observer of {changed['id']} is {state}.")
