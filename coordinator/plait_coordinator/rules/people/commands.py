"""What a person's commands do to a work."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import count

from plait_coordinator.rules.hosts import exchange
from plait_coordinator.rules.model.attempt import LIVE, Status
from plait_coordinator.rules.model.fleet import Fleet, Host
from plait_coordinator.rules.model.item import BASE, Item
from plait_coordinator.rules.model.round import Agent, Combination, Duty, Round
from plait_coordinator.rules.model.split import AgentSpec
from plait_coordinator.rules.model.team import Member
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import approving, queries, routing
from plait_coordinator.rules.people.staffing import Defaults, overlaid, staffed
from plait_proto.errors import invalid, refused
from plait_proto.ids import Commit, HostId, ItemId, ProjectId, WorkId
from plait_proto.parts import INTEGRATION, validated
from plait_proto.v1 import host_pb2 as pb


def create(
    id: WorkId,
    project: ProjectId,
    request: str,
    base: Commit,
    uncommitted: bool,
    author: Member,
    origin: Host,
    now: datetime,
) -> Work:
    """With no agents yet."""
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
    return work


def add_agents(work: Work, agents: Sequence[AgentSpec], defaults: Defaults, fleet: Fleet) -> None:
    round = work.round
    if round.plans:
        raise refused(f"No agent is added before the {round.kind} is approved.", "Edit it with `plait revise`.")
    taken = len({agent.contest or agent.name for agent in round.agents if agent.harness and not agent.duty})
    names: dict[str, list[str]] = {}
    specs = validated([_after_rivals(round, spec, agents) for spec in agents], round.agents, taken)
    if any(agent.duty == "verify" and agent.name in spec.after for agent in round.agents for spec in specs):
        raise invalid("No agent can come after the verifier, which judges the work of all the others.")
    reserved = {spec.name.lower() for spec in specs}
    for spec in specs:
        for rival in spec.rivals or (None,):
            own = spec.model_copy(update={"rivals": []})
            if rival:
                label = re.sub(r"[^A-Za-z0-9]+", "-", rival.persona or rival.model or rival.harness or "rival")
                own = overlaid(own, defaults.expanded(rival), defaults.expanded(spec))
                own.name, own.persona = free_name(work, f"{spec.name}-{label}", reserved), rival.persona
            agent = _routed(work, defaults.under(own), defaults, fleet)
            agent.contest = spec.name if rival else None
            names.setdefault(spec.name, []).append(agent.name)
    # Whoever waits for a task waits for each of its rivals.
    for agent in round.agents:
        agent.after = [name for each in agent.after for name in names.get(each, [each])]


def _after_rivals(round: Round, spec: AgentSpec, new: Sequence[AgentSpec]) -> AgentSpec:
    """A task that has been given to rivals is no longer the name of an agent."""
    names = {agent.name.lower() for agent in (*round.agents, *new)}
    tasks = {a.contest.lower(): round.rivals(a.contest) for a in round.agents if a.contest}
    tasks = {task: rivals for task, rivals in tasks.items() if task not in names}
    after = [name for each in spec.after for name in [a.name for a in tasks.get(each.lower(), ())] or [each]]
    return spec.model_copy(update={"after": after})


def _routed(work: Work, spec: AgentSpec, defaults: Defaults, fleet: Fleet) -> Agent:
    rule = work.terms.policy.routing
    if spec.harness or not rule or rule.how == "fan-out":
        return enlist(work, spec, fleet)
    (who,), why, others = routing.chosen(work, rule, routing.known(defaults.personas, fleet), fleet)
    agent = enlist(work, overlaid(spec, spec, who), fleet)
    agent.routed, agent.fallbacks = why, others
    return agent


def enlist(work: Work, spec: AgentSpec, fleet: Fleet) -> Agent:
    """It builds on the earlier rounds, whatever else it waits for."""
    agent = staffed(Agent(**spec.model_dump(), id=work.new_id("a")), fleet, work)
    earlier = (each for each in work.round.agents if each.carries or (work.room and each.is_target))
    agent.after += [each.name for each in earlier if each.name not in agent.after]
    work.round.agents.append(agent)
    return agent


def add_duty(work: Work, duty: Duty, spec: AgentSpec, fleet: Fleet) -> Agent:
    """It takes none of the split's places."""
    agent = enlist(work, spec.model_copy(update={"name": free_name(work, spec.name)}), fleet)
    agent.duty = duty
    return agent


def free_name(work: Work, wanted: str, reserved: Collection[str] = ()) -> str:
    taken = {INTEGRATION, *reserved, *(agent.name.lower() for agent in work.round.agents)}
    return next(name for n in count(1) if (name := f"{wanted[:36]}-{n}" if n > 1 else wanted[:40]).lower() not in taken)


def stop(work: Work, name: str, now: datetime) -> None:
    """Stopping an agent that has ended changes nothing, so that Stop can be pressed twice."""
    agent = work.round.agent(name)
    if agent.status is Status.WAITING:
        agent.next = "held"
    else:
        halt(agent, None, now)


def start_again(work: Work, name: str, fresh: bool, now: datetime) -> None:
    agent = work.round.agent(name)
    if agent.status is Status.WAITING or (agent.current and agent.current.live):
        raise refused(f"{agent.name} is {agent.status} already.", f"Stop it first: plait stop {work.id}/{agent.name}")
    queries.require_not_open(work, agent)
    if agent.left_out and agent.contest in work.round.winners and agent.duty != "judge":
        raise refused(f"{agent.name} is a rival that was not chosen.", f"Choose it: plait choose {agent.id}")
    if not (agent.person and agent.left_out):
        queries.tool_agent(work, name)
        agent.next = "afresh" if fresh else "resume"
    agent.left_out, agent.move = False, None
    outdate(work.round, agent, now)
    retry(work, checks=False)


def prefer(work: Work, id: str, number: int, now: datetime) -> None:
    """Choose which attempt counts."""
    then = work.around(id)
    agent, attempt = queries.tool_agent(then, id), queries.attempt(then, id, number)
    if then is not work and agent.writer:
        raise refused(f"The changes of {agent.name} are in a later round already.")
    if agent.status in (Status.WAITING, *LIVE):
        raise refused(f"{agent.name} is {agent.status}.", f"Wait for it, or stop it: plait stop {agent.id}")
    if attempt.status is not Status.FINISHED:
        raise refused(f"Attempt {number} of {agent.name} did not finish.")
    if then is work and set(attempt.inputs) != {a.last.id for a in work.round.upstream(agent) if a.attempts}:
        raise refused(f"Attempt {number} of {agent.name} was built on something that no longer counts.")
    queries.require_not_open(then, agent)
    if attempt is not agent.current:
        agent.counts, agent.next, agent.stale = number, None, False
        if then is work:
            outdate(work.round, agent, now)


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
    if work.round.writers() == [agent] and not (work.room or work.round.contenders()):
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
    awaited = round.rivals(other.contest) or [other]  # any of them may be the one that is chosen
    if agent.contest and agent in awaited:
        raise invalid(f"{agent.name} cannot wait for a rival, as only one of them will count.")
    if other is agent or any(agent.name in round.ancestors(each) for each in awaited):
        raise invalid(f"{agent.name} cannot wait for {other.name}, which builds on it.")
    if other.left_out or agent.left_out:
        raise refused(f"{(other if other.left_out else agent).name} is left out.")
    if other.name not in round.ancestors(agent):
        queries.require_not_open(work, agent)
        halt(agent, f"it now waits for {other.name}", now)
        agent.after += [each.name for each in awaited if each.name not in agent.after]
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


def halt(agent: Agent, reason: str | None, now: datetime) -> None:
    if (attempt := agent.current) and (attempt.live or attempt.status is Status.LOST):
        attempt.end(Status.STOPPED, reason, now)


def outdate(round: Round, changed: Agent, now: datetime) -> None:
    """What was built on `changed` no longer counts, and runs again in its turn unless a person stopped it."""
    for agent in round.downstream(changed):
        # A person's edits cannot be made again, so they stay, as a change of their own that may then conflict.
        if agent.attempts and not agent.left_out and not agent.person:
            agent.stale = True
            if agent.current and agent.status is not Status.STOPPED:
                halt(agent, f"it was built on an earlier state of {changed.name}", now)
                agent.next = "redo" if agent.edits else "afresh"
