"""Rivals: compare, judge, merge and choose."""

from typing import Any

import click

from plait import answers
from plait.commands import options
from plait.context import Context
from plait.following import at_rest, follow_unless
from plait.output import show
from plait_proto.errors import refused

_task = click.option("--task", metavar="NAME", help="Whose rivals, if a split has several. Default: the undecided.")


@click.command
@options.work
@options.as_json
def compare(work: str | None, as_json: bool) -> None:
    """Show rivals side by side: their answers, changes, checks, time and cost."""
    context = Context()
    _compare(context, context.work_id(work), as_json)


@click.command
@options.work
@_task
@options.settings
@options.persona
@options.as_json
def judge(work: str | None, task: str | None, as_json: bool, **settings: Any) -> None:
    """Have an agent rank the rivals, with their names hidden and their order shuffled. It chooses nothing."""
    context = Context()
    id = context.client.post(f"/api/works/{context.work_id(work)}/judge", {"contest": task, **options.given(settings)})[
        "id"
    ]
    judges = [agent for agent in at_rest(context.client, id)["agents"] if agent["duty"] == "judge"]
    _compare(context, id, as_json)
    raise SystemExit({"finished": 0, "failed": 1, "lost": 1, "stopped": 1}.get(judges[-1]["status"], 3))


@click.command
@options.work
@_task
@options.settings
@options.persona
@options.detach
@options.as_json
def merge(work: str | None, task: str | None, detach: bool, as_json: bool, **settings: Any) -> None:
    """Have an agent make one of the rivals' best parts, and go on with that."""
    context = Context()
    changed = context.client.post(
        f"/api/works/{context.work_id(work)}/merge", {"contest": task, **options.given(settings)}
    )
    follow_unless(detach, context.client, changed, as_json)


@click.command
@options.agent
@click.option("--attempt", type=click.IntRange(1), help="Choose among its own attempts instead.")
@options.detach
@options.as_json
def choose(agent: str, attempt: int | None, detach: bool, as_json: bool) -> None:
    """Go on with one rival, and leave the others out. Or choose which of an agent's attempts counts."""
    context = Context()
    path = f"/api/agents/{context.agent(agent)['id']}"
    changed = (
        context.client.post(f"{path}/prefer", {"attempt": attempt})
        if attempt
        else context.client.post(f"{path}/choose")
    )
    follow_unless(detach, context.client, changed, as_json)


def _compare(context: Context, id: str, as_json: bool) -> None:
    rounds = context.client.get(f"/api/works/{id}/rounds", limit=1)
    if not (rounds and rounds[0]["contests"]):
        raise refused("This work's latest round has no rivals.", "See docs/rooms.md, or `plait ask --help`.")
    show(as_json, rounds[0], "\n\n".join(answers.contest(rounds[0], each) for each in rounds[0]["contests"]))
