"""Move: an agent is paused and packed where it runs, and leaves only once the other host has all of it."""

from datetime import datetime

from plait_coordinator.rules.hosts import exchange, placement
from plait_coordinator.rules.model.attempt import Attempt, Move, Status
from plait_coordinator.rules.model.fleet import Fleet, Host
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import queries
from plait_proto.agents import Trouble
from plait_proto.errors import invalid, refused

_AT_THE_DOOR = (Trouble.SIGNED_OUT, Trouble.OUT_OF_CREDIT, Trouble.UNREACHABLE)


def begin(work: Work, name: str, host: Host) -> None:
    agent = queries.tool_agent(work, name)
    attempt = agent.current
    if not (attempt and attempt.live):
        hint = f"To run it there: plait start {work.id}/{agent.name} --host {host.name}"
        raise refused(f"There is nothing to move: {agent.name} is {agent.status}.", hint)
    if attempt.host == host.id:
        raise invalid(f"{agent.name} is on {host.name} already.")
    queries.require_not_open(work, agent)
    queries.require_not_moving(agent)
    if work.reached:
        raise refused(f"Nothing moves while {work.reached[0].reason}.", f"See `plait limits {work.id}`.")
    if why := placement.obstacle(work, agent, host):
        hint = "" if host.takes(work, agent) else f"They can, with `plait consent give {work.id}`."
        raise refused(f"{agent.name} cannot move: {why}.", f"It goes on where it is. {hint}".strip())
    exchange.forgive(work, host.id)
    agent.move = Move(source=attempt.id, to=host.id, to_name=host.name, was_paused=attempt.pause)


def advance(work: Work, agent: Agent, fleet: Fleet, now: datetime) -> None:
    if not (move := agent.move) or move.stage == "failed":
        return
    attempt = agent.current
    if move.stage in ("preparing", "packing"):
        if attempt and attempt.id == move.source and attempt.live:
            _prepare(work, agent, attempt, move, fleet, now)
        else:
            move.fail("it ended before it could move")
    elif attempt and attempt.id == move.arrival:
        _arrive(agent, attempt, move)
    elif move.stage == "leaving" and agent.next != "resume":
        move.fail("it was stopped on its way")


def destination(work: Work, agent: Agent, fleet: Fleet) -> Host | None:
    """Where an agent that is between two hosts starts: on the new one or, failing that, on the old."""
    if not (move := agent.move) or not move.between:
        return None
    if move.stage == "leaving" and (why := placement.obstacle(work, agent, fleet[move.to])):
        move.fail(why, between=True)
    if move.stage == "leaving":
        return fleet[move.to]
    source = work.round.attempt(move.source)
    return host if source and not placement.obstacle(work, agent, host := fleet[source[1].host]) else None


def _prepare(work: Work, agent: Agent, attempt: Attempt, move: Move, fleet: Fleet, now: datetime) -> None:
    needs = exchange.move_needs(attempt, move)
    why = (
        move.reason or placement.obstacle(work, agent, fleet[move.to]) or exchange.hopeless(work, move.to, needs, fleet)
    )
    if why := why or exchange.distrust(work, move.to, needs, fleet) or exchange.delay(work, attempt.host, [], fleet):
        move.fail(why)
        if attempt.pause and not move.was_paused:
            attempt.pause, attempt.steer = False, attempt.steer + 1
    elif exchange.missing(work, move.to, needs):
        return
    elif move.packed or not attempt.ran:
        attempt.end(Status.STOPPED, f"it moved to {move.to_name}", now)
        move.stage, move.between = "leaving", True
        agent.next, agent.starts_paused = "resume", move.was_paused
    elif move.stage == "preparing":
        move.stage, attempt.pause, attempt.steer = "packing", True, attempt.steer + 1


def _arrive(agent: Agent, attempt: Attempt, move: Move) -> None:
    turned_away = attempt.trouble in _AT_THE_DOOR and not (attempt.usage.output_tokens or attempt.rolled)
    if attempt.status in (Status.FAILED, Status.LOST) and (turned_away or not attempt.ran):
        move.fail(attempt.reason or f"it could not start on {move.to_name}", between=True)
        agent.next, agent.starts_paused = "resume", move.was_paused
        agent.host = agent.host and next(each.host_name for each in agent.attempts if each.id == move.source)
    elif attempt.ran:
        move.stage, agent.host = "moved", agent.host and move.to_name
    elif not attempt.live:
        move.fail("it was stopped on its way")
