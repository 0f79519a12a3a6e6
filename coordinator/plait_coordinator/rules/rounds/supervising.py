"""A verifier judges each round's checked result, and may ask for another. Conflicts and Publish stay with people."""

from collections.abc import Sequence
from datetime import datetime

from plait_coordinator.rules.hosts import checking
from plait_coordinator.rules.model.attempt import LIVE, Status
from plait_coordinator.rules.model.fleet import Fleet
from plait_coordinator.rules.model.item import Item
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.split import AgentSpec
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import approving, commands, queries
from plait_coordinator.rules.people.staffing import Defaults
from plait_coordinator.rules.rounds import opening
from plait_proto.errors import refused
from plait_proto.ids import ItemId
from plait_proto.parts import Responsibility
from plait_proto.v1 import host_pb2 as pb

VERIFIER = "verifier"
_BRIEF = "Judge the combined result against each acceptance criterion."


def staff(work: Work, agents: Sequence[AgentSpec], defaults: Defaults, fleet: Fleet) -> None:
    """Fill a round that is to end in a result."""
    commands.add_agents(work, agents, defaults, fleet)
    if work.supervision:
        spec = AgentSpec(name=VERIFIER, responsibility=Responsibility.REVIEW, brief=_BRIEF)
        agent = commands.add_duty(work, "verify", Defaults(work.supervision.verifier).under(spec), fleet)
        _put_last(work, agent)  # at once, for a preview


def _put_last(work: Work, agent: Agent) -> None:
    agent.after = [other.name for other in work.round.agents if other is not agent and other.duty != "judge"]


def hand_off(
    work: Work, text: str | None, agents: Sequence[AgentSpec], defaults: Defaults, by: str, fleet: Fleet, now: datetime
) -> None:
    """New agents go on from the work's files and its history, with no conversation or transcript of the old ones."""
    if work.room or work.round.plans:
        way = "Address another agent with `plait ask`." if work.room else "Give it another planner with `plait start`."
        raise refused("This work has no split to go on from.", way)
    queries.require_unmerged(work)
    opening.require_rest(work)
    if contenders := work.round.contenders():
        raise refused("No rival has been chosen yet.", f"Choose one: plait choose {work.id}/{contenders[0].name}")
    opening.open_round(work, "hand_off", text, by, now, fleet=fleet)
    opening.make_way(work, {agent.name.lower() for agent in agents})
    brief = text or "Go on from where the earlier agents left off, and finish the request."
    alone = AgentSpec(name=commands.free_name(work, "continue"), responsibility=Responsibility.IMPLEMENT, brief=brief)
    staff(work, agents or [alone], defaults, fleet)


def verifier(work: Work) -> Agent | None:
    return next((agent for agent in work.round.agents if agent.duty == "verify" and not agent.left_out), None)


def criteria(work: Work) -> list[str]:
    spec = work.planning and work.planning.spec
    given = [*(spec.criteria if spec else ()), *(work.supervision.criteria if work.supervision else ())]
    return given or ["The request is fulfilled."]


def iterations(work: Work) -> int:
    return sum(any(agent.duty == "verify" for agent in round.agents) for round in work.rounds)


def follow(work: Work, now: datetime) -> None:
    """The verifier comes after everyone, also those who are added later, and judges only the result as it is."""
    if not (agent := verifier(work)):
        return
    _put_last(work, agent)
    result, attempt = checking.result(work), agent.current
    outdated = result and attempt and work.commit(attempt.start) != result.commit
    if outdated and agent.status in (Status.FINISHED, *LIVE):
        commands.halt(agent, "the result has changed", now)
        agent.next, agent.stale = "afresh", True


def subject(work: Work) -> Item | None:
    """The result, once all is known of its checks."""
    return checking.result(work) if not checking.due(work) else None


def duty(work: Work) -> pb.Duty:
    runs, failures = checking.of_result(work), checking.failures(work)
    lines = [f"- {step.name}: {step.state}" for run in runs for step in run.steps or ()]
    lines += [f"{failure.step.name} fails on the base too." for failure in failures if failure.on_base]
    return pb.Duty(
        kind="verify",
        criteria=criteria(work),
        choices=list(_workers(work)),
        checks_fail=any(not failure.on_base for failure in failures),
        findings=[
            pb.Passage(heading="The project's checks", text="\n".join(lines) or "It has none."),
            *(pb.Passage(heading="What failed", note=work.items[id].report or "") for id in failed_runs(work)),
        ],
    )


def failed_runs(work: Work) -> list[ItemId]:
    return [run.id for run in checking.of_result(work) if run.failures and run.id in work.items]


def wants_another(work: Work) -> bool:
    agent, round = verifier(work), work.round
    if (
        not (agent and agent.status is Status.FINISHED and agent.last.conclusion)
        or len(work.rounds) >= opening.MAX_ROUNDS
    ):
        return False
    # A person has taken the result as it is.
    if approving.is_accepted(work) or (work.applied and not work.applied_as):
        return False
    quiet = not any(attempt.live for _, attempt in round.attempts()) and not round.editing
    return quiet and agent.last.conclusion.decision == "iterate" and bool(_workers(work) and subject(work))


def iterate(work: Work, now: datetime) -> None:
    """With writers that a person has confirmed, just as they were. The verifier only chooses among them."""
    old, workers = verifier(work), _workers(work)
    assert old and old.last.conclusion
    chosen = [name for name in workers if name in old.last.conclusion.picks] or list(workers)
    opening.open_round(work, "split", None, None, now)
    before = [agent.name for agent in work.round.agents]
    for index, (agent, ancestors) in enumerate([*(workers[name] for name in chosen), (old, set())]):
        kept = agent.model_dump(include={*AgentSpec.model_fields, "must_confine", "duty", "fallbacks", "routed"})
        kept["after"] = [*before, *(name for name in chosen[:index] if name in ancestors)]
        work.round.agents.append(Agent(**kept, id=work.new_id("a")))


def _workers(work: Work) -> dict[str, tuple[Agent, set[str]]]:
    """Of the split that a person last began, in order, each with all that it built on."""
    first = max((index for index, round in enumerate(work.rounds) if round.by), default=0)
    found: dict[str, tuple[Agent, set[str]]] = {}
    for round in work.rounds[first:]:
        for agent in (agent for agent in round.writers() if not agent.person and not agent.duty):
            found[agent.name] = agent, found[agent.name][1] if agent.name in found else round.ancestors(agent)
        for agent in (agent for agent in round.agents if agent.left_out):
            found.pop(agent.name, None)
    return found
