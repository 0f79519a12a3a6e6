"""The scheduler: after any change to a work or to its hosts, start all that can start and say why the rest waits."""

from datetime import datetime

from plait_coordinator.rules import exchange
from plait_coordinator.rules.fleet import Fleet, Host, Presence, by_preference
from plait_coordinator.rules.work import BASE, Agent, Attempt, Combination, ItemId, Status, Work, checkpoints
from plait_proto.ids import HostId

_ENDINGS = {
    Status.FAILED: "failed",
    Status.STOPPED: "was stopped",
    Status.LOST: "was lost",
    Status.PAUSED: "is paused",
    Status.NEEDS_INPUT: "needs input",
}


def advance(work: Work, fleet: Fleet, now: datetime) -> None:
    round = work.round
    for agent in round.agents:
        agent.waiting_on, agent.reason, agent.ready, agent.stranded = [], None, False, False
    if not work.discarded:
        for agent in round.in_order():
            if agent.status is Status.WAITING:
                _try_to_start(work, agent, fleet, now)
            if agent.current and not agent.current.released:
                _watch(work, agent.current, fleet, now)
        if all(writer.status is Status.FINISHED for writer in round.writers()):
            _combine(work, round.writers(), None, fleet)
    round.shows_integration |= any(combination.status == "failed" for combination in round.combinations)
    wanted = {combination.id for combination in round.wanted() if not work.discarded}
    round.combinations = [c for c in round.combinations if c.status != "combining" or c.id in wanted]
    exchange.plan(work, fleet, now)


def hold_up(dependencies: list[Agent], direct: list[str]) -> tuple[list[str], str | None]:
    """Whom something with these dependencies waits on, and why."""
    unfinished = [agent for agent in dependencies if agent.status is not Status.FINISHED]
    names = [agent.name for agent in unfinished if agent.name in direct] or [agent.name for agent in unfinished]
    causes = [f"{agent.name} {_ENDINGS[agent.status]}" for agent in unfinished if agent.status in _ENDINGS]
    if causes or not names:
        return names, ", ".join(causes) or None
    return names, f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} not finished"


def slots(work: Work, host: HostId) -> int:
    return sum(attempt.host == host and not attempt.released for _, attempt in work.round.attempts())


def _try_to_start(work: Work, agent: Agent, fleet: Fleet, now: datetime) -> None:
    upstream = work.round.upstream(agent)
    agent.waiting_on, agent.reason = hold_up(upstream, agent.after)
    if agent.waiting_on:
        return
    start = BASE
    if checkpoints(upstream):
        combination = _combine(work, upstream, agent.host, fleet)
        if combination.status != "combined":
            agent.reason = explain(combination) or "combining its dependencies"
            return
        start = combination.id
    agent.ready = True
    for earlier in agent.attempts:
        # Past its lease, a host is not waited for: its attempt is fenced instead.
        if not earlier.released and fleet[earlier.host].presence is not Presence.LOST:
            agent.reason = f"attempt {earlier.number} is still stopping on {earlier.host_name}"
            return
    host = _place(work, agent, start, fleet)
    if isinstance(host, str):
        agent.reason = host
    else:
        _launch(work, agent, [other.attempts[-1].id for other in upstream], start, host, now)


def _place(work: Work, agent: Agent, start: ItemId, fleet: Fleet) -> Host | str:
    """The host for this agent, or why there is none yet."""
    allowed = [host for host in by_preference(fleet, work.origin) if agent.host in (None, host.name)]
    # If the harness has gone from all of them, the attempt fails on one and says why, rather than wait for ever.
    able = [host for host in allowed if host.suits(agent)] or allowed
    online = [host for host in able if host.online]
    if not online:
        agent.stranded = all(host.presence is Presence.LOST for host in able)
        return f"{able[0].name} is offline"
    free = [host for host in online if host.busy + slots(work, host.id) < max(host.offer.max_agents, 1)]
    if not free:
        return f"queued: no free slot on {', '.join(host.name for host in online)}"
    # Its conversation is on the host that it last ran on.
    last = next((a.host for a in reversed(agent.attempts) if a.ran and agent.next == "resume"), None)
    return min(
        free, key=lambda host: (host.id != last, host.id != work.origin, host.id not in work.items[start].holders)
    )


def _launch(work: Work, agent: Agent, inputs: list[ItemId], start: ItemId, host: Host, now: datetime) -> None:
    number = len(agent.attempts) + 1
    attempt = Attempt(
        id=ItemId(f"{agent.id}-{number}"),
        number=number,
        host=host.id,
        host_name=host.name,
        harness=agent.harness,
        pause=agent.starts_paused,
        steer=int(agent.starts_paused),
        inputs=inputs,
        start=start,
        started_at=now,
    )
    saved = [earlier for earlier in agent.attempts if work.commit(earlier.id) or _reported(work, agent, earlier)]
    # Files fit only the start commit that they were made on. On another, the change has to be made again.
    if saved and agent.next == "resume" and set(saved[-1].inputs) == set(inputs):
        attempt.resume, attempt.start = saved[-1].id, saved[-1].start
        attempt.redo = saved[-1].redo
    elif saved and agent.next in ("resume", "redo") and agent.writer and (agent.edits or not agent.stale):
        attempt.redo = saved[-1].id
    # What an attempt that was cut short never got is for the one that goes on from it.
    cut_short = {a.id for a in agent.attempts[-1:] if a.status is not Status.FINISHED}
    for guidance in {each.text: each for each in agent.guidance}.values():
        if guidance.state == "undelivered" and guidance.attempt in cut_short:
            guidance.state = "pending"
    for guidance in agent.guidance:
        if guidance.state == "pending":
            guidance.attempt = attempt.id
    agent.attempts.append(attempt)
    agent.next, agent.stale, agent.ready, agent.starts_paused = None, False, False, False


def _reported(work: Work, agent: Agent, attempt: Attempt) -> bool:
    """A reader has no files to go on from, but it has a conversation."""
    return not agent.writer and attempt.ran and attempt.id in work.items


def _watch(work: Work, attempt: Attempt, fleet: Fleet, now: datetime) -> None:
    """Follow an agent's current attempt as its host comes and goes."""
    host = fleet[attempt.host]
    if attempt.status is Status.LOST and host.online:
        attempt.status, attempt.ended_at = Status.STARTING, None
    if not attempt.live:
        return
    needs = [] if attempt.ran else exchange.attempt_needs(attempt)
    if host.presence is Presence.LOST:
        attempt.end(Status.LOST, f"{host.name} is unreachable", now)
    elif fault := exchange.hopeless(work, host.id, needs, fleet):
        attempt.end(Status.FAILED, fault, now)
    else:
        attempt.status, reason = _state(attempt)
        attempt.reason = exchange.delay(work, host.id, needs, fleet) or reason


def _state(attempt: Attempt) -> tuple[Status, str | None]:
    if attempt.pause and not attempt.pausing:
        return Status.PAUSED, "a person paused it"
    if asks := attempt.open_asks:
        return Status.NEEDS_INPUT, "it has a question" if asks[0].kind == "question" else "it needs an approval"
    if attempt.resumes_at and not attempt.pause:
        return Status.PAUSED, attempt.remedy
    return Status.RUNNING if attempt.ran else Status.STARTING, attempt.remedy


def _combine(work: Work, agents: list[Agent], near: str | None, fleet: Fleet) -> Combination:
    """The combination of these finished agents, ordered from a host if it is not made yet."""
    round = work.round
    combination = round.combination(agents)
    if not combination:
        combination = Combination(id=work.new_id("c"), writers=checkpoints(agents), resolutions=round.resolutions)
        round.combinations.append(combination)
    if combination.status != "combining":
        return combination
    needs = exchange.combination_needs(combination)
    if not (combination.host and fleet[combination.host].online):
        hosts = [h for h in by_preference(fleet, work.origin) if h.id in work.keepers or h.name == near]
        best = min(hosts, key=lambda h: (not h.online, h.name != near, len(exchange.missing(work, h.id, needs))))
        combination.host = best.id
    if fault := exchange.hopeless(work, combination.host, needs, fleet):
        combination.status, combination.reason = "failed", fault
    else:
        combination.reason = exchange.delay(work, combination.host, needs, fleet)
    return combination


def explain(combination: Combination) -> str | None:
    if conflict := combination.conflict:
        return f"{conflict.agent} conflicts with {', '.join(conflict.against or combination.combined)}"
    return combination.reason
