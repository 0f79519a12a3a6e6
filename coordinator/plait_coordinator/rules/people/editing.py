"""Taking over: a person's edits to an agent's copy, or to the combined result."""

import re
from datetime import datetime
from functools import partial
from itertools import count

from plait_coordinator.rules.model.attempt import Attempt, Edit, Editing, Status
from plait_coordinator.rules.model.fleet import Host
from plait_coordinator.rules.model.item import BASE, Item
from plait_coordinator.rules.model.round import Agent, checkpoints
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import commands, queries, steering
from plait_proto.errors import refused
from plait_proto.ids import HostId
from plait_proto.parts import INTEGRATION, Responsibility
from plait_proto.v1 import host_pb2 as pb
from plait_proto.words import counted


def key(work: Work, name: str) -> str:
    return INTEGRATION if queries.is_integration(work.id, name) else work.round.agent(name).name


def begin(work: Work, name: str, host: Host) -> None:
    """A live agent is paused, and its own copy handed over. Anything else gets a new copy of its files."""
    round, name = work.round, key(work, name)
    if (editing := round.editing.get(name)) and editing.host != host.id:
        raise refused(
            f"{name} is open on {editing.host_name}.",
            "Finish there with `plait open --done`, or give it up with --abandon.",
        )
    if editing:
        # The attempt ended while it was being paused, and its copy is gone.
        if (own := round.attempt(editing.copy_id)) and own[1].released and not own[1].copy_kept:
            editing.copy_id = work.new_id("o")
        return
    here = partial(Editing, host=host.id, host_name=host.name, copy_id=work.new_id("o"), item=work.new_id("e"))
    if name == INTEGRATION:
        queries.result(work)
        # Before the formatter, which has the edits too.
        combination = round.integration()
        assert combination
        editing = here(start=combination.id, inputs=checkpoints(round.writers()))
    elif (attempt := round.agent(name).current) and attempt.live:
        if attempt.host != host.id:
            raise refused(f"The copy of {name} is on {attempt.host_name}.", "Move it here, or stop it first.")
        steering.pause(work, name)
        editing = here(copy_id=attempt.id, start=attempt.start, source=attempt.id)
    elif attempt and attempt.id in work.items:
        editing = here(start=attempt.start, source=attempt.id)
    else:
        raise refused(f"{name} has no files to open: it is {round.agent(name).status}.")
    round.editing[name] = editing
    for needed in (editing.start, editing.source):
        if needed and needed in work.items:
            commands.deliver(work, needed, host.id)


def abandon(work: Work, name: str) -> None:
    """For a copy on a host that will not come back. If it does, the folder is there until the work is discarded."""
    work.round.editing.pop(key(work, name), None)


def opened(work: Work, name: str, host: HostId) -> Editing:
    editing = work.round.editing.get(key(work, name))
    if not editing:
        raise refused(f"{key(work, name)} is not open.", "Open it with `plait open`.")
    if editing.host != host:
        raise refused(f"{key(work, name)} is open on {editing.host_name}.", "Finish there, or use --abandon.")
    return editing


def counts(work: Work, name: str, editing: Editing) -> bool:
    """Whether edits can still become part of the work. If not, their copy is kept."""
    if key(work, name) == INTEGRATION:
        return True
    agent = work.round.agent(name)
    return bool(agent.writer and agent.current and agent.current.id == editing.source and not agent.stale)


def end(work: Work, name: str, host: Host, person: str, edited: pb.Edited, now: datetime) -> None:
    editing = opened(work, name, host.id)
    del work.round.editing[key(work, name)]
    if not edited.edited or not counts(work, name, editing):
        return
    work.items[editing.item] = Item.reported(edited.item, f"the edits of {person}", [editing.start], host.id)
    if key(work, name) == INTEGRATION:
        stem = re.sub(r"[^a-z0-9]+", "-", person.lower()).strip("-")[:24] or "person"
        after = [agent.name for agent, attempt in work.round.attempts() if attempt.id in editing.inputs]
        # Edits to the result are one more writer, who comes after those that the result had.
        taken = {agent.name.lower() for agent in work.round.agents}
        label = next(label for n in count(1) if (label := f"{stem}-edit-{n}") not in taken)
        agent = _stand_in(work, label, person, f"Edits by {person} to the combined result.", after)
    else:
        agent = work.round.agent(name)
    agent.edits.append(Edit(person=person, files=edited.edited, commit=work.commit(editing.item), at=now))
    before = agent.current
    if before and before.live:
        return
    attempt = Attempt(
        id=editing.item,
        number=len(agent.attempts) + 1,
        host=host.id,
        host_name=host.name,
        person=person,
        inputs=before.inputs if before else editing.inputs,
        start=editing.start,
        released=True,
        last_action=f"{person} edited {counted(edited.edited, 'file')}",
        files=edited.files,
        omitted=edited.omitted,
        copy_kept=bool(edited.omitted),
        started_at=now,
    )
    # Editing an unfinished agent's files does not finish its task.
    attempt.end(before.status if before else Status.FINISHED, before.reason if before else None, now)
    agent.attempts.append(attempt)
    agent.next = agent.counts = None
    commands.outdate(work.round, agent, now)


def follow_target(work: Work, newer: pb.NewerBase, host: Host, now: datetime) -> None:
    """What the target branch has gained is one more writer, so a conflict with it has the same ways on."""
    item = Item.reported(newer.item, f"the new commits of {newer.target}", [BASE], host.id)
    agent = next((agent for agent in work.round.agents if agent.is_target), None)
    if item.commit == work.base:
        return
    agent = agent or _stand_in(
        work, commands.free_name(work, "upstream"), newer.target, f"What {newer.target} has gained.", []
    )
    work.items.setdefault(item.id, item)
    done = {"status": Status.FINISHED, "released": True, "started_at": now, "ended_at": now, "person": newer.target}
    where = {"host": host.id, "host_name": host.name, "last_action": f"{newer.target} at {newer.item.commit[:12]}"}
    if not (agent.attempts and agent.last.id == item.id):
        first = {"id": item.id, "number": len(agent.attempts) + 1, "inputs": [], "start": BASE}
        agent.attempts.append(Attempt.model_validate(first | done | where))
    agent.is_target, agent.next, agent.left_out = True, None, False
    commands.outdate(work.round, agent, now)


def _stand_in(work: Work, name: str, person: str, brief: str, after: list[str]) -> Agent:
    agent = Agent(
        id=work.new_id("a"), name=name, responsibility=Responsibility.IMPLEMENT, brief=brief, after=after, person=person
    )
    work.round.agents.append(agent)
    return agent
