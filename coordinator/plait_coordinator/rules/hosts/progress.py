"""Most reports say only what a running agent did last, and what it has used. Nothing is scheduled by those."""

from collections.abc import Sequence

from plait_coordinator.rules.hosts import reports
from plait_coordinator.rules.model.attempt import Status
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.usage import total
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.shown.events import Event
from plait_proto.ids import HostId
from plait_proto.v1 import host_pb2 as pb


def apply(work: Work, said: Sequence[tuple[HostId, pb.Report]]) -> list[Event] | None:
    """None, with nothing changed, if the reports say more than that. A metered agent's do, as they count its calls."""
    found = []
    for host, report in said:
        agent, attempt = work.round.attempt(report.running.attempt_id) or (None, None)
        if not (agent and attempt and attempt is agent.current and attempt.status is Status.RUNNING):
            return None
        if (attempt.host, attempt.told) != (host, reports.gist(report.running)) or (
            agent.move and agent.move.under_way
        ):
            return None
        found.append((agent, attempt, report.running))
    moved: dict[str, Agent] = {}
    for agent, attempt, running in found:
        before = attempt.last_action, attempt.usage
        reports.note_progress(attempt, running)
        moved |= {agent.id: agent} if (attempt.last_action, attempt.usage) != before else {}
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
