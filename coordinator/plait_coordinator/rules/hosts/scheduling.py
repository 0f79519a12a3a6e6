"""The scheduler: after any change to a work or to its hosts, start all that can start and say why the rest waits."""

from datetime import datetime

from plait_coordinator.rules.hosts import exchange, limiting, moving, observing, placement, rolling, running, watching
from plait_coordinator.rules.model.attempt import LIVE, Attempt, Status
from plait_coordinator.rules.model.fleet import Fleet, Host, Presence, by_preference
from plait_coordinator.rules.model.item import BASE
from plait_coordinator.rules.model.round import Agent, Combination, checkpoints
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import fixing, routing
from plait_coordinator.rules.rounds import planning, supervising
from plait_proto.agents import Permission
from plait_proto.ids import ItemId

_ENDINGS = {
    Status.FAILED: "failed",
    Status.STOPPED: "was stopped",
    Status.LOST: "was lost",
    Status.PAUSED: "is paused",
    Status.NEEDS_INPUT: "needs input",
}


def advance(work: Work, fleet: Fleet, now: datetime) -> None:
    """It never refuses: a host's report could then not be stored, and would hold up all that follow it."""
    round = work.round
    for agent in round.agents:
        agent.waiting_on, agent.reason, agent.asked, agent.queued_for = [], None, [], []
        agent.ready = agent.stranded = agent.blocked = False
    work.reached, work.deadline = [], None
    if not work.discarded:
        placement.choose_keepers(work, fleet)
        planning.advance(work, now)
        supervising.follow(work, now)
        for agent in round.in_order():
            routing.fall_back(work, agent, fleet, now)
            # Before, since limits and a move's steps depend on the attempt's state; and after, since they change it.
            _watch(work, agent, fleet, now)
            limiting.enforce(work, agent, now)
            moving.advance(work, agent, fleet, now)
            if agent.status is Status.WAITING:
                _try_to_start(work, agent, fleet, now)
            _watch(work, agent, fleet, now)
        if all(writer.status is Status.FINISHED for writer in round.writers()) and not (
            round.contenders() or round.plans
        ):
            _combine(work, round.writers(), None, fleet)
    round.shows_integration |= any(combination.status == "failed" for combination in round.combinations)
    wanted = {combination.id for combination in round.wanted() if not work.discarded}
    round.combinations = [c for c in round.combinations if c.status != "combining" or c.id in wanted]
    for _, attempt in round.attempts():
        attempt.released |= fleet[attempt.host].revoked
    work.to_drop = [host for host in work.to_drop if not fleet[host].revoked]
    running.advance(work, fleet, now)
    watching.choose_comparer(work, fleet)
    observing.observe(work, fleet, now)
    exchange.plan(work, fleet, now)
    rolling.prune(work)
    watching.settle(work, fleet)
    placement.note_reliance(work, fleet)
    limiting.charge(work, now)
    if not work.discarded and supervising.wants_another(work) and limiting.may_iterate(work):
        supervising.iterate(work, now)
        advance(work, fleet, now)
    elif fixing.by_itself(work, fleet, now):
        advance(work, fleet, now)


def hold_up(dependencies: list[Agent], direct: list[str]) -> tuple[list[str], str | None]:
    """Whom something with these dependencies waits on, and why."""
    unfinished = [agent for agent in dependencies if agent.status is not Status.FINISHED]
    names = [agent.name for agent in unfinished if agent.name in direct] or [agent.name for agent in unfinished]
    causes = [f"{agent.name} {_ENDINGS[agent.status]}" for agent in unfinished if agent.status in _ENDINGS]
    if causes or not names:
        return names, ", ".join(causes) or None
    return names, f"{', '.join(names)} {'has' if len(names) == 1 else 'have'} not finished"


def undecided(contenders: list[Agent]) -> str:
    return f"waits for a person to choose among {', '.join(agent.name for agent in contenders)}"


def _try_to_start(work: Work, agent: Agent, fleet: Fleet, now: datetime) -> None:
    upstream = work.round.upstream(agent)
    # A rival that has failed holds nobody up: another can be chosen.
    awaited = [a for a in upstream if not work.round.competes(a) or a.status in (Status.WAITING, *LIVE)]
    agent.waiting_on, agent.reason = hold_up(awaited, agent.after)
    if agent.waiting_on:
        return
    if contenders := [other for other in upstream if work.round.competes(other)]:
        agent.reason = undecided(contenders)
        return
    start = BASE
    if checkpoints(upstream):
        combination = _combine(work, upstream, agent.host, fleet)
        if combination.status != "combined":
            agent.reason = explain(combination) or "combining its dependencies"
            return
        start = combination.id
    if agent.duty == "verify":
        if not (result := supervising.subject(work)):
            agent.reason = "waits for the checks"
            return
        start = result.id
    if obstacle := limiting.obstacle(work, agent, now):
        agent.reason = obstacle
        return
    agent.ready = True
    for earlier in agent.attempts:
        # Past its lease, a host is not waited for: its attempt is fenced instead.
        if not earlier.released and fleet[earlier.host].presence is not Presence.LOST:
            agent.reason = f"attempt {earlier.number} is still stopping on {earlier.host_name}"
            return
    host = moving.destination(work, agent, fleet) or placement.place(work, agent, start, fleet)
    if isinstance(host, str):
        agent.reason = host
    else:
        _launch(work, agent, [other.last.id for other in upstream], start, host, fleet, now)


def _launch(
    work: Work, agent: Agent, inputs: list[ItemId], start: ItemId, host: Host, fleet: Fleet, now: datetime
) -> None:
    number = len(agent.attempts) + 1
    attempt = Attempt(
        id=ItemId(f"{agent.id}-{number}{work.era}"),
        number=number,
        host=host.id,
        host_name=host.name,
        harness=agent.harness,
        pause=agent.starts_paused,
        steer=int(agent.starts_paused),
        inputs=inputs,
        start=start,
        attached=[*work.round.heard, *agent.weighs, *(supervising.failed_runs(work) if agent.duty == "verify" else ())],
        started_at=now,
    )
    work.turn = now.timestamp()
    _go_on(work, agent, attempt, fleet)
    # What an attempt that was cut short never got is for the one that goes on from it.
    cut_short = {a.id for a in agent.attempts[-1:] if a.status is not Status.FINISHED}
    for guidance in {each.text: each for each in agent.guidance}.values():
        if guidance.state == "undelivered" and guidance.attempt in cut_short:
            guidance.state = "pending"
    for guidance in agent.guidance:
        if guidance.state == "pending":
            guidance.attempt = attempt.id
            attempt.attached += guidance.attached
    agent.attempts.append(attempt)
    agent.counts = None
    agent.next, agent.stale, agent.ready, agent.starts_paused = None, False, False, False


def _go_on(work: Work, agent: Agent, attempt: Attempt, fleet: Fleet) -> None:
    """Settle what a new attempt takes over from the earlier ones."""
    if not agent.attempts or agent.next == "afresh":
        return
    last = agent.last
    item = _saved(work, agent, last, fleet)
    if (move := agent.move) and move.between:
        move.between, move.arrival, item = False, attempt.id, move.packed or item
    elif (newer := work.checkpoints_of(last)) and newer[0].id != item:
        attempt.missed = fleet[newer[0].holders[0]].name
    # One that left nothing of its own passes on what it was given.
    if not (item := item or last.resume):
        attempt.redo = last.redo
        return
    found = work.round.attempt(work.items[item].rolling_of or item)
    assert found
    earlier = found[1]
    # Files fit only the start commit that they were made on. On another, the change has to be made again.
    same = set(earlier.inputs) == set(attempt.inputs) and (agent.duty != "verify" or earlier.start == attempt.start)
    if agent.next == "resume" and same:
        attempt.resume, attempt.start, attempt.redo = item, earlier.start, earlier.redo
    elif agent.writer and (agent.edits or not agent.stale):
        attempt.redo = item


def _saved(work: Work, agent: Agent, attempt: Attempt, fleet: Fleet) -> ItemId | None:
    """A reader has no files to go on from, but it has a conversation."""
    if agent.writer:
        return rolling.saved(work, attempt, fleet)
    return attempt.id if attempt.ran and attempt.id in work.items else None


def _watch(work: Work, agent: Agent, fleet: Fleet, now: datetime) -> None:
    """Follow an agent's current attempt as its host comes and goes."""
    if not (attempt := agent.current) or attempt.released:
        return
    host = fleet[attempt.host]
    if attempt.status is Status.LOST and host.online and not attempt.written_off:
        attempt.status, attempt.ended_at = Status.STARTING, None
    if not attempt.live:
        return
    needs = [] if attempt.ran else exchange.attempt_needs(attempt)
    move = agent.move if agent.move and agent.move.under_way else None
    if host.presence is Presence.LOST:
        attempt.end(Status.LOST, f"{host.name} {'was revoked' if host.revoked else 'is unreachable'}", now)
        if not attempt.ran and not move and placement.elsewhere(work, agent, fleet, host.id):
            agent.next = "resume"
    elif not host.takes(work, agent):
        attempt.end(Status.STOPPED, f"{host.owner.name} has not agreed to run it for {work.driver.name}", now)
        agent.next, agent.starts_paused = "resume", move.was_paused if move else attempt.pause
    elif fault := exchange.hopeless(work, host.id, needs, fleet):
        attempt.end(Status.FAILED, fault, now)
    elif doubt := exchange.distrust(work, host.id, needs, fleet):
        attempt.status, attempt.reason = Status.NEEDS_INPUT, doubt
    else:
        attempt.status, reason = _state(attempt)
        if attempt.limited:
            reason = next((each.reason for each in work.reached if each.pauses(agent.name)), reason)
        if move and attempt.ran:
            attempt.status, reason = Status.RUNNING, f"moving to {move.to_name}"
        attempt.reason = exchange.delay(work, host.id, needs, fleet) or reason
        capped = not host.owned(work) and host.offer.max_permission is not Permission.UNATTENDED
        attempt.approver = host.owner.name if capped else None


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
        if not combination.writers:
            combination.id, combination.status, combination.files = BASE, "combined", 0
        round.combinations.append(combination)
    if combination.status != "combining":
        return combination
    needs = exchange.combination_needs(combination)
    hosts = [h for h in by_preference(fleet, work) if h.id in work.keepers or (h.name == near and h.takes(work))]
    if not any(host.id == combination.host and host.online and not host.offer.unable for host in hosts):
        if not hosts:
            combination.status, combination.reason = "failed", "no host keeps this work any more"
            return combination
        hosts = [host for host in hosts if host.online and not host.offer.unable] or hosts
        best = min(hosts, key=lambda h: (not h.online, h.name != near, len(exchange.missing(work, h.id, needs))))
        combination.host = best.id
    assert combination.host
    if fault := exchange.hopeless(work, combination.host, needs, fleet):
        combination.status, combination.reason = "failed", fault
    else:
        doubt = exchange.distrust(work, combination.host, needs, fleet)
        combination.blocked = bool(doubt)
        combination.reason = doubt or exchange.delay(work, combination.host, needs, fleet)
    return combination


def explain(combination: Combination) -> str | None:
    if conflict := combination.conflict:
        return f"{conflict.agent} conflicts with {', '.join(conflict.against or combination.combined)}"
    return combination.reason
