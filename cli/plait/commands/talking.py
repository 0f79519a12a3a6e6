"""Talking to an agent that is under way: guide, pause, resume, allow, deny and answer."""

from pathlib import Path

import click

from plait import attaching, standing
from plait.client import Json
from plait.commands import options
from plait.context import Context
from plait.output import show
from plait_proto.errors import PlaitError

_ask = click.option("--id", help="Which ask, if the agent has several.")


def _post(agent: str, action: str, body: Json | None = None, context: Context | None = None) -> Json:
    context = context or Context()
    found: Json = context.client.post(f"/api/agents/{context.agent(agent)['id']}/{action}", body)
    return found


def _goes_on(as_json: bool, agent: Json, done: str) -> None:
    show(as_json, agent, f"{done} Follow it with `plait wait {agent['work']}`.")


@click.command
@options.agent
@click.argument("text")
@attaching.option
@options.as_json
def guide(agent: str, text: str, attach: tuple[Path, ...], as_json: bool) -> None:
    """Tell an agent something, in the middle of its turn. One that has ended goes on in a new attempt.

    Unless you drive the work, this proposes it to the one who does.
    """
    context = Context()
    ids = (
        attaching.upload(context.client, context.work(context.agent(agent)["work"])["project"], attach)
        if attach
        else []
    )
    found = _post(agent, "guide", {"text": text, "attachments": ids}, context)
    name, work = found["name"], context.work(found["work"])
    if not work["drives"]:
        return show(as_json, found, standing.sent(work))
    if found["guidance"][-1]["state"] == "undelivered":
        hint = "If you stop it and start it again, it finds the text in its prompt."
        show(as_json, found, f"Undelivered: {found['harness']} takes no guidance while it runs. {hint}")
        raise SystemExit(1)
    when = "with its next step" if found["status"] == "running" else "when it starts or goes on"
    stale = [other["name"] for other in work["agents"] if other["stale"]]
    return _goes_on(
        as_json, found, f"{name} gets it {when}." + f" These will run again: {', '.join(stale)}." * bool(stale)
    )


@click.command
@options.agent
@options.as_json
def pause(agent: str, as_json: bool) -> None:
    """Halt an agent and its commands. It keeps its conversation."""
    found = _post(agent, "pause")
    if found["status"] != "paused":
        raise PlaitError(f"{found['name']} has not paused: it is {found['status']}.", found["reason"] or "")
    show(as_json, found, f"Paused {found['name']}. To go on: plait resume {found['work']}/{found['name']}")


@click.command
@options.agent
@options.as_json
def resume(agent: str, as_json: bool) -> None:
    """Let a paused agent go on. One that waits for a usage limit tries again now."""
    found = _post(agent, "resume")
    _goes_on(as_json, found, f"{found['name']} goes on.")


@click.command
@options.agent
@click.option("--always", is_flag=True, help="Also allow the like from now on, in this project on that host.")
@_ask
@options.as_json
def allow(agent: str, always: bool, id: str | None, as_json: bool) -> None:
    """Approve what an agent asks to do."""
    _goes_on(as_json, _post(agent, "allow", {"id": id, "always": always}), "Allowed.")


@click.command
@options.agent
@click.argument("reason", default="")
@_ask
@options.as_json
def deny(agent: str, reason: str, id: str | None, as_json: bool) -> None:
    """Refuse what an agent asks to do. It is told the reason, and goes on."""
    _goes_on(as_json, _post(agent, "deny", {"id": id, "reason": reason}), "Denied.")


@click.command
@options.agent
@click.argument("text")
@_ask
@options.as_json
def answer(agent: str, text: str, id: str | None, as_json: bool) -> None:
    """Answer an agent's question."""
    _goes_on(as_json, _post(agent, "answer", {"id": id, "text": text}), "Answered.")
