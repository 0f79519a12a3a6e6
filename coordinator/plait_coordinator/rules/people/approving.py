"""Approve and accept. Both bind one exact result, so a result that changes needs them afresh."""

from dataclasses import dataclass, field
from datetime import datetime

from plait_coordinator.rules.hosts import checking
from plait_coordinator.rules.model.attempt import LIVE, Status
from plait_coordinator.rules.model.judgement import Acceptance, Approval
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.team import Person
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import queries
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.parts import INTEGRATION
from plait_proto.words import counted


@dataclass
class Obstacles:
    """What stands between a result and its acceptance."""

    unready: list[str] = field(default_factory=list)
    approvals: str | None = None
    objections: list[str] = field(default_factory=list)  # which the driver can override


def is_current(work: Work, approval: Approval) -> bool:
    item = checking.result(work)
    return bool(item and (approval.base, approval.commit) == (work.base, item.commit))


def has_approved(work: Work, member: str) -> bool:
    return any(each.by.id == member and is_current(work, each) for each in work.approvals)


def objecting(work: Work) -> list[Agent]:
    """Review agents that ask for changes."""
    readers = [agent for agent in work.round.agents if agent.status is Status.FINISHED and not agent.left_out]
    return [agent for agent in readers if agent.last.verdict == "changes"]


def obstacles(work: Work) -> Obstacles:
    found, combination = Obstacles(), checking.combined(work)
    if not (combination and checking.result(work)):
        return Obstacles(["there is no combined result"])
    found.unready += ["the result has no changes"] * (not combination.files)
    found.unready += [f"{name} is open for editing" for name in work.round.editing]
    found.unready += ["its checks have not ended"] * any(not run.ended for run in checking.of_result(work))
    for agent in (agent for agent in work.round.agents if not agent.left_out):
        if work.room and not agent.writer:
            continue
        if agent.status in (Status.WAITING, *LIVE):
            found.unready.append(f"{agent.name} has not finished")
        elif agent.status is not Status.FINISHED:
            found.objections.append(f"{agent.name} did not finish")
    found.objections += [f"{step.name} fails" for run in checking.of_result(work) for step in run.failures]
    found.objections += [f"{agent.name} asks for changes" for agent in objecting(work)]
    rules, given = work.project_file.review, {each.by.id for each in work.approvals if is_current(work, each)}
    if (lacking := rules.other_approvals - len(given - {work.driver.id})) > 0:
        found.approvals = f"it lacks {counted(lacking, 'approval')} from someone other than {work.driver.name}"
    elif (lacking := rules.approvals - len(given)) > 0:
        found.approvals = f"it lacks {counted(lacking, 'approval')}"
    return found


def is_accepted(work: Work) -> bool:
    if not (work.acceptance and is_current(work, work.acceptance)):
        return False
    found = obstacles(work)
    return not (found.unready or found.approvals) and set(found.objections) <= set(work.acceptance.overridden)


def is_published(work: Work) -> bool:
    item = checking.result(work)
    return bool(work.publication and item and work.publication.commit == item.commit)


def is_safe_elsewhere(work: Work) -> bool:
    empty = (item := checking.result(work)) and item.commit == work.base
    return bool(empty) or is_published(work) or work.applied


def approve(work: Work, commit: str, by: Person, now: datetime) -> None:
    # The command line names the newest result, which is not the one meant by whoever has read another.
    if look := work.looks.get(by.id, {}).get(INTEGRATION):
        _bound(work, look.commit, by, now)
    work.approvals = [*(each for each in work.approvals if each.by.id != by.id), _bound(work, commit, by, now)]


def withdraw(work: Work, by: Person) -> None:
    work.approvals = [each for each in work.approvals if each.by.id != by.id]


def accept(work: Work, commit: str, override: str | None, by: Person, now: datetime) -> None:
    bound, found = _bound(work, commit, by, now), obstacles(work)
    if is_accepted(work):
        return
    if found.unready:
        raise refused(f"It cannot be accepted yet: {', '.join(found.unready)}.", f"See `plait status {work.id}`.")
    if found.objections and not override:
        hint = f"Send that back with `plait fix {work.id}`, or override it on record with --override REASON."
        raise refused(f"It cannot be accepted: {', '.join(found.objections)}.", hint)
    if found.approvals:
        message = f"It cannot be accepted yet: {found.approvals}."
        raise PlaitError(message, f"An editor gives one with `plait approve {work.id}`.", Kind.NEEDS_PERSON)
    work.acceptance = Acceptance(
        **dict(bound), override=override if found.objections else None, overridden=found.objections
    )


def require_accepted(work: Work) -> None:
    queries.result(work)
    if not is_accepted(work):
        earlier = "The result has changed since it was accepted." if work.acceptance else "It has not been accepted."
        hint = "Run `plait approve` and `plait accept`, or do all three with `plait publish --yes`."
        raise PlaitError(earlier, hint, Kind.NEEDS_PERSON)


def _bound(work: Work, commit: str, by: Person, now: datetime) -> Approval:
    item = queries.result(work)
    if not item.commit or item.commit != commit:
        raise refused("The result has changed since you looked.", f"See what is new with `plait review {work.id}`.")
    if item.commit == work.base:
        raise refused("The result has no changes.", f"To give the work up: plait discard {work.id}")
    return Approval(by=by, base=work.base, commit=item.commit, at=now)
