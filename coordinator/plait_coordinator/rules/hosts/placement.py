"""Which hosts keep a work, and which one an agent goes to."""

from plait_coordinator.rules.model.attempt import Asked, Status
from plait_coordinator.rules.model.fleet import Fleet, Host, Presence, by_preference
from plait_coordinator.rules.model.item import BASE
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.work import Work
from plait_proto.ids import HostId, ItemId

MAX_KEEPERS = 3


def choose_keepers(work: Work, fleet: Fleet) -> None:
    """A keeper stays one for as long as it consents and is in touch, since it holds the work already."""
    named = {agent.host for agent in work.round.agents}
    hosts = [
        host
        for host in by_preference(fleet, work)
        if host.takes(work)
        and (host.id in (work.origin, *work.keepers) or not host.closed)
        and (host.id in (work.origin, *work.keepers) or host.presence is not Presence.LOST or host.name in named)
    ]
    # Hosts that run agents get most of the work anyway, so they come before the others.
    hosts.sort(
        key=lambda h: (h.id not in work.keepers, h.id != work.origin, not h.offer.always_on, h.name not in named)
    )
    hosts.sort(key=lambda host: host.presence is Presence.LOST and host.name not in named)
    work.keepers = {host.id: host.name for host in hosts[:MAX_KEEPERS]}


def slots(work: Work, host: HostId) -> int:
    attempts = sum(attempt.host == host and not attempt.released for _, attempt in work.round.attempts())
    return attempts + sum(run.host == host and not run.ended for run in work.round.runs)


def place(work: Work, agent: Agent, start: ItemId, fleet: Fleet) -> Host | str:
    """The host for this agent, or why there is none yet."""
    able = _able(work, agent, fleet)
    if not (active := [host for host in able if host.takes(work, agent) and not host.closed]):
        return _unwanted(work, agent, able)
    if free := [host for host in active if is_free(work, host)]:
        # Its conversation is on the host that it last ran on.
        last = next((a.host for a in reversed(agent.attempts) if a.ran and agent.next == "resume"), None)
        holders = work.items[start].holders
        return min(
            free, key=lambda h: (h.id != last, not h.owned(work), h.id != work.origin, h.id not in holders, h.busy)
        )
    agent.queued_for = [host.id for host in active]
    agent.stranded = all(host.presence is Presence.LOST for host in active)
    return queueing(active)


def queueing(hosts: list[Host]) -> str:
    online = [host.name for host in hosts if host.online]
    return f"queued: no free slot on {', '.join(online)}" if online else f"{hosts[0].name} is offline"


def is_free(work: Work, host: Host) -> bool:
    return host.online and has_room(work, host) and _first_in_line(work, host)


def has_room(work: Work, host: Host) -> bool:
    return host.busy + slots(work, host.id) < host.capacity


def obstacle(work: Work, agent: Agent, host: Host) -> str | None:
    """Why the host cannot take the agent at this moment."""
    if not host.online:
        return f"{host.name} is offline"
    if not host.takes(work, agent):
        return f"{host.owner.name} has not agreed to run it on {host.name}{_unguarded(agent, host)}"
    if forbidden := work.terms.policy.forbids("hosts", host.name):
        return forbidden
    if not host.suits(agent):
        return f"{host.name} lacks its harness, an MCP server or a label"
    return host.closed or (None if has_room(work, host) else f"{host.name} has no free slot")


def elsewhere(work: Work, agent: Agent, fleet: Fleet, but: HostId) -> bool:
    """Whether another host could run it now, or as soon as it has a slot."""
    others = (host for host in _able(work, agent, fleet) if host.id != but and host.online and not host.closed)
    return any(host.takes(work, agent) and host.suits(agent) for host in others)


def note_reliance(work: Work, fleet: Fleet) -> None:
    """What the work would miss if the machine that split the request went off now."""
    origin, agents = work.origin, [agent for agent in work.round.agents if not agent.left_out]
    others = {id for id in work.keepers if id != origin and fleet[id].online}
    made = [BASE, *work.round.resolutions, *(agent.current.id for agent in agents if agent.current)]
    if not others:
        work.needs_origin = "keeper"
    elif any(attempt.live and attempt.host == origin for _, attempt in work.round.attempts()) or any(
        agent.status is Status.WAITING and not elsewhere(work, agent, fleet, origin) for agent in agents
    ):
        work.needs_origin = "agents"
    else:
        alone = any(id in work.items and set(work.items[id].holders) <= {origin} for id in made)
        work.needs_origin = "sending" if alone else None


def _able(work: Work, agent: Agent, fleet: Fleet) -> list[Host]:
    allowed = [host for host in by_preference(fleet, work) if agent.host in (None, host.name) and host.labelled(agent)]
    allowed = [host for host in allowed if not work.terms.policy.forbids("hosts", host.name)]
    # If the harness has gone from all of them, the attempt fails on one and says why, rather than wait for ever.
    return [host for host in allowed if host.suits(agent)] or allowed


def _first_in_line(work: Work, host: Host) -> bool:
    """A slot goes to the work that has the fewest there, and among those to the one whose last turn is longest ago."""
    return host.first_in_line is None or (slots(work, host.id), work.turn) <= host.first_in_line


def _unwanted(work: Work, agent: Agent, able: list[Host]) -> str:
    agent.blocked = True
    if not able and agent.host and (forbidden := work.terms.policy.forbids("hosts", agent.host)):
        return forbidden
    if not able:
        labels = f" with the labels {', '.join(agent.labels)}" if agent.labels else ""
        return f"the project has no host{f' {agent.host}' if agent.host else ''}{labels} any more"
    if not (undecided := [host for host in able if host.id not in work.declined and not host.closed]):
        return able[0].closed or f"{able[0].owner.name} declined to run it on {able[0].name}"
    agent.asked = [asked(agent, host) for host in undecided]
    first = undecided[0]
    return f"waits for {first.owner.name} to agree to run it on {first.name}{_unguarded(agent, first)}"


def asked(agent: Agent, host: Host) -> Asked:
    harness = host.harness(agent.harness)
    account = harness.account if harness else ""
    return Asked(host=host.name, owner=host.owner.name, account=account or None, confined=host.confines(agent))


def _unguarded(agent: Agent, host: Host) -> str:
    return "" if host.confines(agent) else ", unconfined"
