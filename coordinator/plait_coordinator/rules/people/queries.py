"""What people can ask of a work, and the refusal when it has no answer."""

from collections.abc import Container

from plait_coordinator.rules.hosts import checking
from plait_coordinator.rules.model.attempt import Attempt
from plait_coordinator.rules.model.item import Item
from plait_coordinator.rules.model.round import Agent, Combination
from plait_coordinator.rules.model.work import Work
from plait_proto.errors import invalid, refused
from plait_proto.ids import HostId
from plait_proto.parts import INTEGRATION


def require_open(work: Work) -> None:
    if work.discarded:
        raise refused(f"The work {work.id} was {'closed' if work.closed else 'discarded'}.")


def require_unmerged(work: Work) -> None:
    if work.publication and work.publication.state == "merged":
        raise refused("Its pull request has been merged.", "Start a new work for more changes.")


def result(work: Work) -> Item:
    if item := checking.result(work):
        return item
    hint = f"See why with `plait status {work.id}`. One agent's own change is at `plait diff --agent NAME`."
    raise refused("This work has no combined result yet.", hint)


def attempt(work: Work, name: str, number: int | None) -> Attempt:
    if is_integration(work.id, name):
        raise refused("The integration agent runs no tool, so it has no attempts.", f"See `plait status {work.id}`.")
    agent = work.round.agent(name)
    if not agent.attempts:
        raise refused(f"{agent.name} has not started yet.")
    if number and number > len(agent.attempts):
        raise invalid(f"{agent.name} has no attempt {number}: its latest is {len(agent.attempts)}.")
    return agent.attempts[number - 1] if number else agent.last


def tool_agent(work: Work, name: str) -> Agent:
    if is_integration(work.id, name):
        raise refused("The integration agent runs no tool, so it cannot be steered.", "See `plait resolve --help`.")
    agent = work.round.agent(name)
    if agent.is_target:
        raise refused(f"{agent.name} is what the target branch has gained, and runs no tool.", "See `plait update`.")
    if agent.carries:
        raise refused(f"{agent.name} stands for an earlier round, and runs no tool.", "See `plait continue --help`.")
    if agent.person:
        raise refused(
            f"{agent.name} is a person's edits, and runs no tool.", f"Change them with `plait open {agent.name}`."
        )
    return agent


def require_not_open(work: Work, agent: Agent) -> None:
    if agent.name in work.round.editing:
        raise refused(f"A person has {agent.name} open.", f"Finish with `plait open {work.id}/{agent.name} --done`.")


def require_not_moving(agent: Agent) -> None:
    if agent.move and agent.move.under_way:
        raise refused(f"{agent.name} is moving to {agent.move.to_name}.", "Try again when it is there.")


def is_integration(work: str, agent: str) -> bool:
    return agent.lower().removeprefix(f"{work}-") == INTEGRATION


def checkpoint(work: Work, attempt: Attempt, online: Container[HostId] = ()) -> Item:
    """Its last one or, until it has that, the newest rolling one that can be read."""
    if items := work.checkpoints_of(attempt):
        return next((item for item in items if any(host in online for host in item.holders)), items[0])
    raise refused("That attempt has no checkpoint.", "Only a writer has one, once it has changed a file or ended.")


def conflicted(work: Work) -> Combination:
    if (combination := work.round.integration()) and combination.conflict:
        return combination
    raise refused("This work has no conflict.", f"See where it stands with `plait status {work.id}`.")
