"""One action that sends what is wrong with a result to its writers. What was built on them then runs again."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from plait_coordinator.rules.hosts import checking
from plait_coordinator.rules.model.fleet import Fleet
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import approving, commands, queries, steering
from plait_proto.errors import PlaitError, invalid, refused
from plait_proto.ids import ItemId
from plait_proto.parts import Responsibility

BY_ITSELF = "plait"


@dataclass
class Fault:
    text: str
    note: ItemId | None
    writers: list[Agent]
    together: bool = False  # it shows only on top of the writers before


def fix(work: Work, to: str | None, by: str, fleet: Fleet, now: datetime) -> None:
    """`to` takes all of it, in place of the writers whom it seems to concern."""
    faults = [*_own_faults(work, bool(to)), *_from_the_forge(work)]
    if not faults:
        on_base = any(failure.on_base for failure in checking.failures(work))
        hint = "A check that fails on the base too goes only to an agent that you name with --agent." * on_base
        raise refused("There are no findings, failed checks or pull-request comments to send.", hint)
    if to and not (chosen := queries.tool_agent(work, to)).writer:
        raise invalid(f"{chosen.name} is a reader, so it can change nothing.")
    for fault in faults:
        fault.writers = [chosen] if to else fault.writers
        if not fault.writers:
            raise invalid(f"It is not clear whom this concerns: {fault.text}", "Name a writer with --agent.")
    _send(work, faults, by, fleet, now)
    if publication := work.publication:
        publication.handled += [*publication.failing, *publication.comments]
        publication.failing, publication.comments, publication.feedback = [], [], None


def by_itself(work: Work, fleet: Fleet, now: datetime) -> bool:
    """Once, for a preset that says so. Never what strangers wrote on a forge."""
    if not work.fixes_itself or work.active or work.discarded or approving.obstacles(work).unready:
        return False
    if not (faults := _clear_faults(work)):
        return False
    work.fixes_itself = False
    try:  # on a copy, since a refusal can come half-way. `plait fix` then gives its reason
        _send(trial := work.model_copy(deep=True), _clear_faults(trial), BY_ITSELF, fleet, now)
    except PlaitError:
        return False
    _send(work, faults, BY_ITSELF, fleet, now)
    return True


def _clear_faults(work: Work) -> list[Fault]:
    return [fault for fault in _own_faults(work, False) if fault.writers]


def _send(work: Work, faults: list[Fault], by: str, fleet: Fleet, now: datetime) -> None:
    order = work.round.writers()
    for position, writer in enumerate(order):
        if own := [fault for fault in faults if writer in fault.writers]:
            for earlier in order[:position] if any(fault.together for fault in own) else ():
                commands.defer(work, writer.name, earlier.name, now)
            notes = list(dict.fromkeys(fault.note for fault in own if fault.note in work.items and fault.note))
            steering.guide(work, writer.name, "\n".join(fault.text for fault in own), by, fleet, now, notes)


def _own_faults(work: Work, named: bool) -> Iterator[Fault]:
    for failure in checking.failures(work):
        if named or not failure.on_base:
            culprit = (
                [failure.culprit] if failure.culprit and not failure.culprit.person else _sole(work.round.writers())
            )
            text = f"On the combined result, `{failure.step.name}` fails. Put that right."
            yield Fault(text, failure.run.id, culprit, together=not failure.alone)
    for reviewer in approving.objecting(work):
        upstream = [agent for agent in work.round.upstream(reviewer) if agent.writer and not agent.person]
        writers = [agent for agent in upstream if agent.responsibility is Responsibility.IMPLEMENT] or upstream
        text = f"{reviewer.name} has reviewed the work, and asks for changes. Make those that concern your part."
        yield Fault(text, reviewer.last.id, writers)


def _from_the_forge(work: Work) -> Iterator[Fault]:
    if work.publication and work.publication.feedback:
        text = "The pull request has failing CI or review comments. Put right what concerns your part."
        yield Fault(text, work.publication.feedback, _sole(work.round.writers()))


def _sole(writers: list[Agent]) -> list[Agent]:
    """The one writer that it must concern, if there is just one."""
    tools = [agent for agent in writers if not agent.person]
    implementing = [agent for agent in tools if agent.responsibility is Responsibility.IMPLEMENT]
    return next((some for some in (tools, implementing) if len(some) == 1), [])
