"""The ledger's entries: what a person did, and each change that people can see."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from plait_coordinator.rules import views
from plait_proto.ids import WorkId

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
}


class Event(BaseModel):
    kind: str
    work: WorkId | None = None
    data: dict[str, Any] = {}


class Entry(Event):
    cursor: int
    at: datetime


def changes(before: views.Work | None, after: views.Work) -> Iterator[Event]:
    earlier = _parts(before) if before else {}
    for key, event in _parts(after).items():
        if earlier.get(key) != event:
            yield event


def _parts(work: views.Work) -> dict[str, Event]:
    def event(kind: str, data: dict[str, Any]) -> Event:
        return Event(kind=kind, work=work.id, data=data)

    parts = {a.id: event(f"agent.{a.status}", {"id": a.id, **a.model_dump(include=_AGENT)}) for a in work.agents}
    for agent in work.agents:
        parts |= {g.id: event(f"guidance.{g.state}", {"id": g.id, "agent": agent.id}) for g in agent.guidance}
    parts["result"] = event(f"result.{work.result.status}", work.result.model_dump(exclude_none=True))
    parts["work"] = event(f"work.{work.status}", {})
    return parts
