"""One budget across all hosts. At a limit the work pauses with nothing lost, and goes on when a person raises it."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from plait_coordinator.rules.model.attempt import LIVE, Attempt, Status
from plait_coordinator.rules.model.limits import (
    ITERATIONS,
    MAX_ITERATIONS,
    AgentLimits,
    Limits,
    Measure,
    Reached,
    Scope,
    Spent,
    WorkLimits,
    lowest,
)
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.rounds import supervising


def spent(attempts: Iterable[Attempt]) -> Spent:
    own = [attempt for attempt in attempts if not attempt.person]
    return Spent(
        attempts=len(own),
        tokens=sum((each.usage.input_tokens or 0) + (each.usage.output_tokens or 0) for each in own),
        cost_usd=sum(each.usage.cost_usd or 0 for each in own),
        unpriced=sum(map(_unpriced, own)),
    )


def _unpriced(attempt: Attempt) -> bool:
    """One that failed or was stopped has cost nothing only if it never got to its model."""
    used = attempt.usage.input_tokens or attempt.usage.output_tokens
    return attempt.usage.cost_usd is None and (attempt.status is Status.FINISHED or bool(used and attempt.released))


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
    reached = _note(work, [each for each in _reached(work, agent, now) if each.pauses(agent.name)])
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


def most_iterations(work: Work) -> int:
    return min(work.budget.work.iterations or ITERATIONS, work.terms.policy.work.iterations or MAX_ITERATIONS)


def may_iterate(work: Work) -> bool:
    limit, cap = most_iterations(work), work.terms.policy.work.iterations
    reached = Reached(scope="work", measure="iterations", limit=limit, by_policy=limit == cap)
    return not _note(work, [reached] * (supervising.iterations(work) >= limit))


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
    policy, began = work.terms.policy, (work.room and work.round.at) or work.created_at
    # Not the time between its attempts, or it could not be sent back to its task on the next day.
    worked = sum(((each.ended_at or now) - each.started_at for each in agent.attempts), timedelta())
    scopes: list[tuple[Scope, Limits, Limits, Spent, timedelta]] = [
        ("agent", of_agent(work, agent), policy.agent, spent(agent.attempts), worked),
        ("work", of_work(work), policy.work, work.charged, now - began),
        ("project", policy.project, policy.project, work.terms.spent, timedelta()),
    ]
    for scope, limits, cap, used, passed in scopes:
        found: list[tuple[Measure, bool]] = [(measure, False) for measure in used.reaches(limits)]
        found += [("cost_usd", True)] * used.may_exceed(limits)
        if isinstance(limits, AgentLimits) and limits.minutes:
            if (left := timedelta(minutes=limits.minutes) - passed) <= timedelta():
                found.append(("minutes", False))
            elif scope == "work" or agent.status in LIVE:
                _wake(work, now + left)
        if found and scope == "project":
            first = now.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
            _wake(work, (first + timedelta(days=32)).replace(day=1))
        for measure, unknown in found:
            limit = getattr(limits, measure)
            # A work's own limit on tokens can stand in for a cost, but not for the whole project's.
            by_policy = scope == "project" or (limit == getattr(cap, measure) and not unknown)
            who = agent.name if scope == "agent" else None
            yield Reached(scope=scope, agent=who, measure=measure, limit=limit, unknown=unknown, by_policy=by_policy)


def _wake(work: Work, at: datetime) -> None:
    work.deadline = min(at, work.deadline or at)
