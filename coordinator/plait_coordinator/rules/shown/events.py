"""The ledger's entries: what a person did, and each change that people can see."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from plait_coordinator.rules.model.split import OBSERVER
from plait_coordinator.rules.shown import shapes
from plait_coordinator.rules.shown.attention import Attention, urgent
from plait_proto.ids import TeamId, WorkId

ATTENTION = "attention.raised"
# Of these an agent can have several at once, which their commands tell apart.
_SEVERAL = ("approval", "question", "proposal", "consent", "budget", "suggestion")
_AGENT = {
    "name",
    "status",
    "attempt",
    "host",
    "last_action",
    "waiting_on",
    "reason",
    "stale",
    "left_out",
    "trouble",
    "asks",
    "usage",
    "open_on",
    "move",
    "checks",
    "verdict",
}


class Event(BaseModel):
    kind: str
    team: TeamId
    work: WorkId | None = None
    actor: str | None = Field(default=None, description="The member who did it. Null for what followed by itself.")
    data: dict[str, Any] = {}


class Entry(Event):
    cursor: int
    at: datetime


def changes(team: TeamId, before: shapes.Work | None, after: shapes.Work) -> Iterator[Event]:
    earlier = _parts(team, before) if before else {}
    parts = _parts(team, after)
    for key, event in earlier.items():
        if event.kind == "warning.raised" and key not in parts:
            yield event.model_copy(update={"kind": "warning.cleared"})
    for key, event in parts.items():
        if earlier.get(key) != event:
            again = event.kind == "warning.raised" and key in earlier
            yield event.model_copy(update={"kind": "warning.updated"}) if again else event


def waiting(entries: Iterable[Attention]) -> dict[str, Attention]:
    """By a key that stays the same for as long as the thing waits."""
    return {f"{e.kind} {e.agent} {e.member} {e.command * (e.kind in _SEVERAL or not e.work)}": e for e in entries}


def raised(team: TeamId, known: Iterable[str], now: dict[str, Attention]) -> Iterator[Event]:
    for key in sorted(now.keys() - known):
        entry = now[key]
        data = entry.model_dump(include={"kind", "agent", "member", "command"})
        yield Event(
            kind=ATTENTION, team=team, work=entry.work, data=data | {"reason": entry.reason and entry.reason[:500]}
        )


def _parts(team: TeamId, work: shapes.Work) -> dict[str, Event]:
    def event(kind: str, data: dict[str, Any]) -> Event:
        return Event(kind=kind, team=team, work=work.id, data=data)

    parts = {
        a.id: event(f"agent.{a.status}", {"id": a.id, **a.model_dump(mode="json", include=_AGENT)}) for a in work.agents
    }
    for agent in work.agents:
        parts |= {g.id: event(f"guidance.{g.state}", {"id": g.id, "agent": agent.id}) for g in agent.guidance}
        parts |= {p.id: event(f"proposal.{p.state}", {"id": p.id, "agent": agent.id}) for p in agent.proposals}
    for warning in work.warnings:
        parts[warning.id] = event("warning.raised", warning.model_dump(include={"id", "kind", "agents", "count"}))
    for key, kind, data in _observed(work):
        parts[key] = Event(kind=f"observer.{kind}", team=team, work=work.id, actor=OBSERVER, data=data)
    if publication := work.publication:
        parts["publication"] = event(
            f"publication.{publication.state}", publication.model_dump(mode="json", exclude={"by", "at"})
        )
    if work.round.number > 1 or work.round.kind != "split":
        parts["round"] = event("round.opened", work.round.model_dump(include={"number", "kind", "by"}))
    if planning := work.planning:
        parts["planning"] = event("plan.changed", planning.model_dump())
    if (supervision := work.supervision) and supervision.decision:
        met = [each.met for each in supervision.criteria]
        parts["verified"] = event(f"verifier.{supervision.decision}", {"iteration": supervision.iteration, "met": met})
    parts |= {limit.text: event("limit.reached", limit.model_dump(exclude={"text"})) for limit in work.reached}
    parts["origin"] = event("origin.needed" if work.needs_origin else "origin.free", {"for": work.needs_origin})
    parts["result"] = event(f"result.{work.result.status}", work.result.model_dump(exclude_none=True))
    parts["work"] = event(f"work.{work.status}", {})
    return parts


def _observed(work: shapes.Work) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for warning in filter(lambda warning: urgent(work, warning), work.warnings):
        yield f"flagged {warning.id}", "flagged", warning.model_dump(include={"kind", "agents"})
    for agent in work.agents:
        if work.observer and agent.trouble == "stalled":
            yield f"stalled {agent.id}", "flagged", {"agent": agent.name, "kind": "stalled"}
        for notice in agent.notices:
            yield notice.id, "told", {"agent": agent.name, **notice.model_dump(include={"kind", "about", "count"})}
