"""Most reports say only what a running agent did last, and what it has used. Nothing is scheduled by those."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from plait_coordinator.rules.hosts import limiting, reports
from plait_coordinator.rules.model.attempt import Status
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.usage import total
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.shown.events import Event
from plait_proto.ids import HostId
from plait_proto.v1 import host_pb2 as pb

_PROGRESS: Any = {"attempts": {"__all__": {"last_action", "usage"}}}


def apply(work: Work, host: HostId, batch: Sequence[pb.Report], now: datetime) -> list[Event] | None:
    """None if the reports say more than that. The work may then be half changed, and must not be stored."""
    moved: dict[str, Agent] = {}
    for report in batch:
        if not (found := work.round.attempt(report.running.attempt_id)):
            return None
        agent, attempt = found
        if (
            attempt is not agent.current
            or attempt.status is not Status.RUNNING
            or (agent.move and agent.move.under_way)
            or limiting.metered(work, agent)  # what it has used can then pause it
        ):
            return None
        rest, progress = agent.model_dump_json(exclude=_PROGRESS), (attempt.last_action, attempt.usage)
        reports.apply(work, host, report, now)
        if agent.model_dump_json(exclude=_PROGRESS) != rest:
            return None
        if (attempt.last_action, attempt.usage) != progress:
            moved[agent.id] = agent
    return [_event(work, agent) for agent in moved.values()]


def _event(work: Work, agent: Agent) -> Event:
    data = {
        "id": agent.id,
        "name": agent.name,
        "last_action": agent.attempts[-1].last_action,
        "usage": total(attempt.usage for attempt in agent.attempts if attempt.ran).model_dump(),
        "work_usage": total(attempt.usage for _, attempt in work.attempts() if attempt.ran).model_dump(),
    }
    return Event(kind="agent.progressed", team=work.team, work=work.id, data=data)
