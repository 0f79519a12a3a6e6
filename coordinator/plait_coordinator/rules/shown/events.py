"""The ledger's entries: what a person did, and each change that people can see."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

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


class Part(NamedTuple):
    kind: str
    data: dict[str, Any]
    actor: str | None = None


Parts = dict[str, Part]  # all that people can see of a work, by keys that last


def changes(team: TeamId, work: WorkId, before: Parts, after: Parts) -> Iterator[Event]:
    def event(part: Part, kind: str) -> Event:
        return Event(kind=kind, team=team, work=work, actor=part.actor, data=part.data)

    for key, part in before.items():
        if part.kind == "warning.raised" and key not in after:
            yield event(part, "warning.cleared")
    for key, part in after.items():
        if before.get(key) != part:
            yield event(part, "warning.updated" if part.kind == "warning.raised" and key in before else part.kind)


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


def parts_of(work: shapes.Work) -> Parts:
    parts = {
        a.id: Part(f"agent.{a.status}", {"id": a.id, **a.model_dump(mode="json", include=_AGENT)}) for a in work.agents
    }
    for agent in work.agents:
        parts |= {g.id: Part(f"guidance.{g.state}", {"id": g.id, "agent": agent.id}) for g in agent.guidance}
        parts |= {p.id: Part(f"proposal.{p.state}", {"id": p.id, "agent": agent.id}) for p in agent.proposals}
    for warning in work.warnings:
        parts[warning.id] = Part("warning.raised", warning.model_dump(include={"id", "kind", "agents", "count"}))
    for key, kind, data in _observed(work):
        parts[key] = Part(f"observer.{kind}", data, OBSERVER)
    if publication := work.publication:
        parts["publication"] = Part(
            f"publication.{publication.state}", publication.model_dump(mode="json", exclude={"by", "at"})
        )
    if work.round.number > 1 or work.round.kind != "split":
        parts["round"] = Part("round.opened", work.round.model_dump(include={"number", "kind", "by"}))
    if planning := work.planning:
        parts["planning"] = Part("plan.changed", planning.model_dump())
    if (supervision := work.supervision) and supervision.decision:
        met = [each.met for each in supervision.criteria]
        parts["verified"] = Part(f"verifier.{supervision.decision}", {"iteration": supervision.iteration, "met": met})
    parts |= {limit.text: Part("limit.reached", limit.model_dump(exclude={"text"})) for limit in work.reached}
    parts["origin"] = Part("origin.needed" if work.needs_origin else "origin.free", {"for": work.needs_origin})
    parts["result"] = Part(f"result.{work.result.status}", work.result.model_dump(exclude_none=True))
    parts["work"] = Part(f"work.{work.status}", {})
    return parts


def _observed(work: shapes.Work) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for warning in filter(lambda warning: urgent(work, warning), work.warnings):
        yield f"flagged {warning.id}", "flagged", warning.model_dump(include={"kind", "agents"})
    for agent in work.agents:
        if work.observer and agent.trouble == "stalled":
            yield f"stalled {agent.id}", "flagged", {"agent": agent.name, "kind": "stalled"}
        for notice in agent.notices:
            yield notice.id, "told", {"agent": agent.name, **notice.model_dump(include={"kind", "about", "count"})}
