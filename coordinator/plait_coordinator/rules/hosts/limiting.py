"""One budget across all hosts. At a limit the work pauses with nothing lost, and goes on when a person raises it."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from plait_coordinator.rules.model.attempt import Attempt, Status
from plait_coordinator.rules.model.limits import AgentLimits, Limits, Reached, Spent, WorkLimits, lowest
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.rounds import supervising

ITERATIONS = 3


def spent(attempts: Iterable[Attempt]) -> Spent:
    own = [attempt for attempt in attempts if not attempt.person]
    return Spent(
        attempts=len(own),
        tokens=sum((each.usage.input_tokens or 0) + (each.usage.output_tokens or 0) for each in own),
        cost_usd=sum(each.usage.cost_usd or 0 for each in own),
        unpriced=sum(each.status is Status.FINISHED and each.usage.cost_usd is None for each in own),
    )


def of_work(work: Work) -> WorkLimits:
    return lowest(work.budget.work, work.terms.policy.work)


def of_agent(work: Work, agent: Agent) -> AgentLimits:
    own = agent.limits.model_dump(exclude_none=True) if agent.limits else {}
    return lowest(work.budget.agent.model_copy(update=own), work.terms.policy.agent)


def metered(work: Work, agent: Agent) -> bool:
    return _any(work) and any(
        each.tokens or each.cost_usd for each in (of_agent(work, agent), of_work(work), work.terms.policy.project)
    )


def charge(work: Work, now: datetime) -> None:
    """Add to the project's month what the work has spent since the last time."""
    terms, total = work.terms.in_month(now), spent(attempt for _, attempt in work.attempts())
    if total != work.charged:
        terms = terms.model_copy(update={"spent": terms.spent.plus(total.plus(work.charged, -1))})
    work.terms, work.charged = terms, total


def enforce(work: Work, agent: Agent, now: datetime) -> None:
    """Pause an attempt that is under way, or let it go on."""
    if not ((attempt := agent.current) and attempt.live):
        return
    reached = _note(work, [each for each in _reached(work, agent, now) if each.measure != "attempts"])
    # One that a person has paused stays so.
    if bool(reached) != attempt.limited and attempt.pause == attempt.limited:
        attempt.limited = attempt.pause = bool(reached)
        attempt.steer += 1


def obstacle(work: Work, agent: Agent, now: datetime) -> str | None:
    """Why the agent may not start."""
    policy = work.terms.policy
    if forbidden := policy.forbids("harnesses", agent.harness) or policy.forbids("models", agent.model):
        agent.blocked = True
        return forbidden
    return _note(work, list(_reached(work, agent, now)))


def may_iterate(work: Work) -> bool:
    limit = work.budget.work.iterations or ITERATIONS
    limit = min(limit, work.terms.policy.work.iterations or limit)
    reached = [Reached(scope="work", measure="iterations", limit=limit)] * (supervising.iterations(work) >= limit)
    return not _note(work, reached)


def _any(work: Work) -> bool:
    limited = work.budget.agent, work.budget.work, work.terms.policy.agent, work.terms.policy.work
    given = (*limited, work.terms.policy.project, *(agent.limits for agent in work.round.agents if agent.limits))
    return any(any(vars(each).values()) for each in given)


def _note(work: Work, reached: list[Reached]) -> str | None:
    work.reached += [each for each in reached if each not in work.reached]
    return reached[0].reason if reached else None


def _reached(work: Work, agent: Agent, now: datetime) -> Iterator[Reached]:
    if not _any(work):
        return
    charge(work, now)
    began = work.round.at if work.room else work.created_at
    scopes: list[tuple[dict[str, str], Limits, Spent, datetime | None]] = [
        (
            {"scope": "agent", "agent": agent.name},
            of_agent(work, agent),
            spent(agent.attempts),
            next((each.started_at for each in agent.attempts), None),
        ),
        ({"scope": "work"}, of_work(work), work.charged, began),
        ({"scope": "project"}, work.terms.policy.project, work.terms.spent, None),
    ]
    for where, limits, used, since in scopes:
        for measure in Limits.model_fields:
            if (limit := getattr(limits, measure)) and getattr(used, measure) >= limit:
                yield Reached.model_validate({**where, "measure": measure, "limit": limit})
        if where["scope"] == "project" and work.terms.exhausted:
            next_month = (now.replace(day=1, hour=0, minute=0, second=0, microsecond=0) + timedelta(days=32)).replace(
                day=1
            )
            work.deadline = min(next_month, work.deadline or next_month)
        if limits.cost_usd and used.unpriced and not limits.tokens:
            yield Reached.model_validate({**where, "measure": "cost_usd", "limit": limits.cost_usd, "unknown": True})
        if isinstance(limits, AgentLimits) and limits.minutes and since:
            if (deadline := since + timedelta(minutes=limits.minutes)) <= now:
                yield Reached.model_validate({**where, "measure": "minutes", "limit": limits.minutes})
            else:
                work.deadline = min(deadline, work.deadline or deadline)
