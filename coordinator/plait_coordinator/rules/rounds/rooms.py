"""A room's rounds and versions. Only a person starts a round."""

from collections.abc import Sequence
from datetime import datetime
from difflib import get_close_matches
from typing import NamedTuple

from plait_coordinator.rules.hosts import checking
from plait_coordinator.rules.model.attaching import Attachment
from plait_coordinator.rules.model.attempt import Status
from plait_coordinator.rules.model.fleet import Fleet, Host
from plait_coordinator.rules.model.item import BASE, Item
from plait_coordinator.rules.model.limits import Routing
from plait_coordinator.rules.model.room import Message, Room, Suggestion
from plait_coordinator.rules.model.split import MAX_COMMENT, AgentSpec, Choice, Persona
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import commands, editing, queries, routing
from plait_coordinator.rules.people.staffing import Defaults, NotOffered, overlaid
from plait_coordinator.rules.rounds import opening
from plait_coordinator.rules.rounds.mentions import ALL, unaddressed
from plait_proto.errors import Kind, PlaitError, invalid, refused
from plait_proto.ids import HostId
from plait_proto.parts import INTEGRATION, MAX_AGENTS, Responsibility
from plait_proto.project_file import ProjectFile
from plait_proto.v1 import host_pb2 as pb

MAX_SUGGESTIONS = 20
RIVALS = "rivals"
# A driver who sends a message on has read its text, and not these.
_DRIVERS_OWN = "permission", "instructions", "mcp"


class Version(NamedTuple):
    number: int
    round: int  # 0 for the files that the room began with
    item: Item


class Checkout(NamedTuple):
    """The driver's, as it is now."""

    host: HostId
    head: pb.Head


def require(work: Work) -> Room:
    if not work.room:
        raise refused(f"The work {work.id} is not a room.", "List them with `plait rooms`.")
    return work.room


def ask(
    work: Work,
    message: Message,
    named: Sequence[str],
    files: Sequence[Attachment],
    defaults: Defaults,
    by: str,
    fleet: Fleet,
    now: datetime,
    checkout: Checkout | None = None,
) -> None:
    room = require(work)
    _require_settled(work)
    # A harness or a persona among the settings says who, if the text does not.
    named = named or [name for name in [message.settings.persona or message.settings.harness] if name]
    called, why, others = _called(work, named, defaults, fleet)
    if message.rivals and len(called) < 2:
        raise invalid(f"Rivals need at least 2 agents, and only @{called[0].name} would answer.", "Name more, or @all.")
    if len(called) > MAX_AGENTS:
        raise invalid(f"That addresses {len(called)} agents, and a round has at most {MAX_AGENTS}.")
    head = checkout.head if checkout and follows_checkout(work) else None
    moved = bool(head and head.item.id)
    # It titles the commit and the pull request, so it is what the room's changes began with.
    if (message.edit and (moved or not _has_changes(work))) or not (work.round.agents or work.rounds[1:]):
        work.request = unaddressed(message.text)
    opening.open_round(work, "edit" if message.edit else "talk", message.text, by, now, 0 if moved else None)
    if checkout and head:
        work.began_on, work.project_file = head.branch or None, ProjectFile.model_validate_json(head.project_file)
        if moved:
            editing.follow_target(work, pb.NewerBase(target="the checkout", item=head.item), fleet[checkout.host], now)
    work.round.attachments = list(files)
    role = Responsibility.IMPLEMENT if message.edit else Responsibility.RESEARCH
    for who in called:
        spec = AgentSpec(name=commands.free_name(work, who.name), responsibility=role, brief=message.text)
        agent = commands.enlist(work, overlaid(spec, defaults.expanded(message.settings), who), fleet)
        agent.contest, agent.routed, agent.fallbacks = RIVALS if message.rivals else None, why, list(others)
        if who not in room.participants and len(room.participants) < MAX_AGENTS:
            room.participants.append(who)


def follows_checkout(work: Work) -> bool:
    """While it has no changes that the checkout lacks."""
    applied = work.applied and not (work.applied_as or work.publication)
    return not require(work).scratch and (applied or not _has_changes(work))


def update(work: Work, newer: pb.NewerBase, host: Host, by: str, now: datetime) -> None:
    """In a round of its own, so that the latest version stays and nobody answers again."""
    if newer.item.commit != work.base:
        _require_settled(work)
        opening.open_round(work, "restore", f"Brought the files up to date with {newer.target}.", by, now)
        editing.follow_target(work, newer, host, now)


def suggest_round(work: Work, message: Message, by: str, now: datetime) -> None:
    room = require(work)
    if sum(each.by == by for each in room.suggestions) >= MAX_SUGGESTIONS:
        raise refused(f"{MAX_SUGGESTIONS} messages of yours wait for {work.driver.name} already, which is the limit.")
    if len(message.text) > MAX_COMMENT:
        raise invalid(f"A message that waits for the driver has at most {MAX_COMMENT:,} characters.")
    if given := [name for name in _DRIVERS_OWN if getattr(message.settings, name)]:
        raise invalid(f"Only the driver's messages can set: {', '.join(given)}.")
    room.suggestions.append(Suggestion(id=work.new_id("s"), by=by, at=now, message=message))


def suggestion(work: Work, id: str) -> Suggestion:
    if found := next((each for each in require(work).suggestions if each.id == id), None):
        return found
    raise PlaitError(f"No message {id[:80]!r} waits in this room.", "See `plait attention`.", Kind.NOT_FOUND)


def seat(work: Work, name: str, choice: Choice, defaults: Defaults, fleet: Fleet) -> None:
    """Add a participant, or change one for the rounds to come."""
    room = require(work)
    if name.lower() in (ALL, INTEGRATION):
        raise invalid(f"The name {name!r} is reserved.")
    given = defaults.expanded(choice)
    known = _known(work, defaults, fleet)
    own = known.get(name.lower()) or (Persona(name=name) if given.harness else _named(name, known))
    who = overlaid(own, given, own)
    routing.require_able(work, who, fleet)
    seats = {each.name.lower(): each for each in room.participants} | {name.lower(): who}
    if len(seats) > MAX_AGENTS:
        raise refused(f"A room has at most {MAX_AGENTS} participants.", "Remove one first.")
    room.participants = list(seats.values())


def unseat(work: Work, name: str) -> None:
    room = require(work)
    room.participants.remove(_named(name, {each.name.lower(): each for each in room.participants}, "participant"))


def route(work: Work, new: Routing | None, defaults: Defaults, fleet: Fleet) -> None:
    for name in new.agents if new else ():
        _named(name, _known(work, defaults, fleet))
    require(work).routing = new


def drop(work: Work, id: str, dropped: bool, now: datetime) -> None:
    """Later rounds do not hear a dropped answer. In the latest round, its changes go too."""
    require(work)
    then = work.around(id)
    agent = queries.tool_agent(then, id)
    if then is not work and agent.writer:
        if agent.left_out and not dropped:
            raise refused(f"The room has gone on without the changes of {agent.name}, so its answer stays out too.")
        agent.unheard = dropped
    elif (
        not dropped and agent.duty != "judge" and then.round.winners.get(agent.contest or "", agent.name) != agent.name
    ):
        raise refused(f"{agent.name} is a rival that was not chosen.", f"Choose it: plait choose {agent.id}")
    elif dropped:
        commands.leave_out(then, agent.name, now)
    elif agent.left_out:
        agent.left_out = False
        commands.outdate(then.round, agent, now)


def versions(work: Work) -> list[Version]:
    """The files that it began with, and each round that changed them."""
    found, latest = [Version(0, 0, work.items[BASE])], checking.combined(work)
    outcomes = [*(round.outcome for round in work.rounds[:-1]), latest.id if latest else None]
    for number, id in enumerate(outcomes, 1):
        if id and work.commit(id) != found[-1].item.commit:
            found.append(Version(len(found), number, work.items[id]))
    return found


def version(work: Work, number: int | None) -> Version:
    found = versions(work)
    if number is not None and number >= len(found):
        raise PlaitError(f"There is no version {number}: the latest is {len(found) - 1}.", kind=Kind.NOT_FOUND)
    return found[-1 if number is None else number]


def restore(work: Work, number: int, by: str, now: datetime) -> None:
    """As a new version, so none is lost. It also gives up a round that could not be combined."""
    require(work)
    opening.require_rest(work)
    chosen = version(work, number)
    opening.open_round(work, "restore", f"Restored the files of version {number}.", by, now, chosen.round)


def _has_changes(work: Work) -> bool:
    return any(agent.attempts and agent.last.files for agent in work.round.writers() if not agent.is_target)


def _require_settled(work: Work) -> None:
    """Changes that are in no version are not passed over unless a person says so."""
    opening.require_rest(work)
    round, kept = work.round, f"Or keep the room as it was: plait room restore {len(versions(work)) - 1}"
    if contenders := round.contenders():
        raise refused("No rival has been chosen yet.", f"Choose one: plait choose {contenders[0].id}\n{kept}")
    for agent in (agent for agent in round.writers() if agent.status is not Status.FINISHED):
        if any(attempt.files for attempt in agent.attempts) or any(
            not a.person and a.status is Status.FINISHED for a in round.writers()
        ):
            hint = f"Go on with `plait start {agent.id}`, or give it up with `plait room drop {agent.id}`."
            raise refused(f"{agent.name} has not finished its changes.", hint)
        agent.left_out = True
    if round.writers() and not checking.combined(work):
        raise refused("The last round's changes are not combined.", f"See `plait resolve {work.id}`.\n{kept}")


def _called(
    work: Work, named: Sequence[str], defaults: Defaults, fleet: Fleet
) -> tuple[list[Persona], str | None, list[Persona]]:
    """Who is to answer, why if nobody was named, and who stands in for them."""
    room, known = require(work), _known(work, defaults, fleet)

    def everyone() -> list[Persona]:
        if found := room.participants or [known[name] for name in routing.ready_harnesses(work, fleet)]:
            return found[:MAX_AGENTS]
        raise NotOffered(None, "No coding tool is ready to use.", "See `plait harnesses`.")

    if named:
        groups = [everyone() if name == ALL else [_named(name, known)] for name in named]
        return list({who.name: who for group in groups for who in group}.values()), None, []
    if rule := room.routing or work.terms.policy.routing:
        return routing.chosen(work, rule, known, fleet)
    spoke = (agent for round in reversed(work.rounds) for agent in round.agents if not (agent.left_out or agent.duty))
    seated = {who.name: who for who in room.participants}
    if who := next((seated[agent.name] for agent in spoke if agent.name in seated), None):
        return [who], "nobody was named, and it answered last", []
    return everyone()[:1], "nobody was named, and it is the first that is ready", []


def _known(work: Work, defaults: Defaults, fleet: Fleet) -> dict[str, Persona]:
    return routing.known(defaults.personas, fleet) | {who.name.lower(): who for who in require(work).participants}


def _named(name: str, known: dict[str, Persona], what: str = "participant, persona or harness") -> Persona:
    if name.lower() in known:
        return known[name.lower()]
    nearest = ", ".join(f"@{each}" for each in get_close_matches(name.lower(), known, n=3, cutoff=0))
    raise invalid(f"There is no {what} @{name[:80]}.", f"The nearest: {nearest or 'none'}. Code goes in `backticks`.")
