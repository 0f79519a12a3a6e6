"""What a person's commands do to a work."""

from collections.abc import Sequence
from datetime import datetime

from plait_coordinator.rules.hosts import exchange, placement
from plait_coordinator.rules.model.attempt import Status
from plait_coordinator.rules.model.fleet import Fleet, Host
from plait_coordinator.rules.model.item import BASE, Item
from plait_coordinator.rules.model.round import Agent, Combination, Round
from plait_coordinator.rules.model.split import AgentSpec, validated
from plait_coordinator.rules.model.team import Member
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import approving, queries
from plait_coordinator.rules.people.staffing import Defaults, overlaid, staffed
from plait_proto.errors import invalid, refused
from plait_proto.ids import Commit, HostId, ItemId, ProjectId, WorkId
from plait_proto.v1 import host_pb2 as pb


def create(
    id: WorkId,
    project: ProjectId,
    request: str,
    base: Commit,
    uncommitted: bool,
    agents: Sequence[AgentSpec],
    defaults: Defaults,
    author: Member,
    origin: Host,
    fleet: Fleet,
    now: datetime,
) -> Work:
    work = Work(
        id=id,
        team=author.team,
        project=project,
        request=request,
        created_at=now,
        author=author.person,
        driver=author.person,
        origin=origin.id,
        origin_name=origin.name,
        rounds=[Round(base=base, uncommitted=uncommitted)],
        items={BASE: Item(id=BASE, title="the base commit", commit=base)},
    )
    if not origin.takes(work):
        hint = f"Run `plait link` on a host of yours, or ask {origin.owner.name} for `plait consent give --member`."
        raise refused(f"{origin.name} does not take your work.", hint)
    add_agents(work, agents, defaults, fleet)
    placement.choose_keepers(work, fleet)
    return work


def add_agents(work: Work, agents: Sequence[AgentSpec], defaults: Defaults, fleet: Fleet) -> None:
    for spec in validated(agents, work.round.agents):
        agent = Agent(**defaults.under(spec).model_dump(), id=work.new_id("a"))
        work.round.agents.append(staffed(agent, fleet, work))


def stop(work: Work, name: str, now: datetime) -> None:
    """Stopping an agent that has ended changes nothing, so that Stop can be pressed twice."""
    agent = work.round.agent(name)
    if agent.status is Status.WAITING:
        agent.next = "held"
    else:
        _halt(agent, None, now)


def start_again(work: Work, name: str, fresh: bool, now: datetime) -> None:
    agent = work.round.agent(name)
    if agent.status is Status.WAITING or (agent.current and agent.current.live):
        raise refused(f"{agent.name} is {agent.status} already.", f"Stop it first: plait stop {work.id}/{agent.name}")
    queries.require_not_open(work, agent)
    if not (agent.person and agent.left_out):
        queries.tool_agent(work, name)
        agent.next = "afresh" if fresh else "resume"
    agent.left_out, agent.move = False, None
    outdate(work.round, agent, now)
    retry(work, checks=False)


def change_settings(work: Work, name: str, new: Defaults, fleet: Fleet, host: Host | None = None) -> None:
    """For its next attempt."""
    agent = queries.tool_agent(work, name)
    queries.require_not_moving(agent)
    agent.host = host.name if host else agent.host
    changed = staffed(overlaid(agent, new.expanded(new.choice), agent), fleet, work)
    work.round.agents[work.round.agents.index(agent)] = changed


def hand_over(work: Work, to: Member, by: Member) -> None:
    """To someone else it is only an offer, since a work runs on its driver's hosts without their being asked."""
    if to.id == by.id:
        work.driver = to.person
    work.offered_to = None if to.id == work.driver.id else to.person


def stop_all(work: Work, now: datetime) -> None:
    for agent in work.round.agents:
        stop(work, agent.name, now)


def retry(work: Work, checks: bool = True) -> None:
    """Forget what failed around the agents, since a person may have put it right."""
    work.round.combinations = [c for c in work.round.combinations if c.status != "failed"]
    work.round.runs = [run for run in work.round.runs if not (checks and run.failures)]
    work.lacks_base = {}
    work.retries += 1
    for item in work.items.values():
        item.faults = {}


def leave_out(work: Work, name: str, now: datetime) -> None:
    agent = work.round.agent(name)
    if agent.left_out:
        return
    if work.round.writers() == [agent]:
        raise refused(f"{agent.name} is the last writer.", f"To give the work up: plait discard {work.id}")
    stop(work, name, now)
    agent.left_out = True
    outdate(work.round, agent, now)


def reorder(work: Work, names: Sequence[str]) -> None:
    round = work.round
    order = [agent for name in names if not ((agent := _writer(round, name.strip())).left_out or agent.is_target)]
    writers = [agent.name for agent in round.writers() if not agent.is_target]
    if sorted(agent.name for agent in order) != sorted(writers):
        raise invalid("An order names every writer once.", f"The order is now {','.join(writers)}.")
    for position, agent in enumerate(order):
        for later in order[position + 1 :]:
            if later.name in round.ancestors(agent):
                raise invalid(f"That order breaks a dependency: {agent.name} must come after {later.name}.")
    round.order = [agent.name for agent in order]


def redo(work: Work, name: str, now: datetime) -> None:
    """Send a writer back to make its change on top of the others in the conflict, which it then depends on."""
    round = work.round
    agent = queries.tool_agent(work, _writer(round, name).name)
    combination = queries.conflicted(work)
    assert combination.conflict
    involved = [*combination.combined, combination.conflict.agent]
    skipped = {agent.name, *round.ancestors(agent), *(other.name for other in round.downstream(agent))}
    others = [other for other in involved if other not in skipped]
    if agent.name not in involved or not others:
        raise refused(f"Redoing {agent.name} would not settle this conflict.", f"Redo {combination.conflict.agent}.")
    agent.after += others
    agent.next = "redo"
    outdate(round, agent, now)


def defer(work: Work, name: str, after: str, now: datetime) -> None:
    """Make a writer wait for another, and then make its change again on top."""
    round = work.round
    agent, other = queries.tool_agent(work, _writer(round, name).name), _writer(round, after)
    if other is agent or agent.name in round.ancestors(other):
        raise invalid(f"{agent.name} cannot wait for {other.name}, which builds on it.")
    if other.left_out or agent.left_out:
        raise refused(f"{(other if other.left_out else agent).name} is left out.")
    if other.name not in round.ancestors(agent):
        queries.require_not_open(work, agent)
        _halt(agent, f"it now waits for {other.name}", now)
        agent.after.append(other.name)
        agent.next = "redo" if agent.attempts else agent.next
        outdate(round, agent, now)


def regenerate(work: Work) -> None:
    combination = queries.conflicted(work)
    if not work.project_file.regenerate:
        raise refused("The project had no `regenerate` command in its plait.toml when this work was confirmed.")
    if not (combination.conflict and combination.conflict.in_lock_files):
        raise refused("This conflict is not all in lock files.", "Choose another way on: see `plait resolve`.")
    work.round.runs = [run for run in work.round.runs if not (run.job.kind == "regenerate" and run.failures)]
    work.round.regenerating = combination.id


def open_by_hand(work: Work, host: HostId) -> None:
    """A conflict gets a new id when another writer finishes. The person's folder stays, if it is the same conflict."""
    now = queries.conflicted(work)
    earlier = next((each for each in work.round.combinations if each.id == work.round.opened.get(host)), None)
    if not (earlier and now.conflict == earlier.conflict and set(_met(work, earlier)) == set(_met(work, now))):
        work.round.opened[host] = now.id
    deliver(work, work.round.opened[host], host)


def add_resolution(work: Work, conflict: ItemId, resolution: pb.Item, host: HostId) -> None:
    """It is applied by content, so it can do no harm if the conflict has changed meanwhile."""
    item = Item.reported(resolution, "the resolution", [conflict], host)
    work.round.opened.pop(host, None)
    if item.id not in work.items:
        work.items[item.id] = item
        work.round.resolutions.append(item.id)


def deliver(work: Work, item: ItemId, host: HostId) -> None:
    wanted = work.deliveries.setdefault(host, [])
    if item not in wanted:
        wanted.append(item)
    exchange.forgive(work, host)


def discard(work: Work, fleet: Fleet, closing: bool = False) -> None:
    if closing and not approving.is_safe_elsewhere(work):
        raise refused(
            "Its result has not been published or applied.", f"To give it up all the same: plait discard {work.id}"
        )
    work.closed = closing
    if running := [agent.name for agent, attempt in work.round.attempts() if attempt.live]:
        raise refused(f"Agents are still running: {', '.join(running)}.", "Stop them first with `plait stop AGENT`.")
    for agent in work.round.agents:
        if agent.status in (Status.WAITING, Status.LOST):
            agent.next = "held"
    work.discarded = True
    work.to_drop = [host.id for host in fleet.values() if not host.revoked]


def _met(work: Work, combination: Combination) -> list[ItemId]:
    """The checkpoints that meet in a conflict."""
    assert combination.conflict
    names = {combination.conflict.agent, *combination.conflict.against}
    return [a.id for agent, a in work.round.attempts() if agent.name in names and a.id in combination.writers]


def _writer(round: Round, name: str) -> Agent:
    agent = round.agent(name)
    if not agent.writer:
        raise invalid(f"{agent.name} is a reader, so it has no changes to combine.")
    return agent


def _halt(agent: Agent, reason: str | None, now: datetime) -> None:
    if (attempt := agent.current) and (attempt.live or attempt.status is Status.LOST):
        attempt.end(Status.STOPPED, reason, now)


def outdate(round: Round, changed: Agent, now: datetime) -> None:
    """What was built on `changed` no longer counts, and runs again in its turn unless a person stopped it."""
    for agent in round.downstream(changed):
        # A person's edits cannot be made again, so they stay, as a change of their own that may then conflict.
        if agent.attempts and not agent.left_out and not agent.person:
            agent.stale = True
            if agent.current and agent.status is not Status.STOPPED:
                _halt(agent, f"it was built on an earlier state of {changed.name}", now)
                agent.next = "redo" if agent.edits else "afresh"
