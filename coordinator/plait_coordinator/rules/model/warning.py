"""Trouble that is seen between agents before they are combined."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel

from plait_proto.agents import WarningKind
from plait_proto.ids import Digest, HostId, ItemId, WorkId, work_of


class Party(BaseModel):
    """An agent that a warning is about. It may be another work's."""

    id: str
    name: str

    @property
    def work(self) -> WorkId:
        return work_of(self.id)

    def label(self, seen_from: WorkId) -> str:
        return self.name if self.work == seen_from else f"{self.work}/{self.name}"


class WorkWarning(BaseModel):
    kind: WarningKind
    agents: list[Party]
    count: int
    since: datetime
    note: Digest | None = None  # the observer's notice, if it is one for that
    tell: str | None = None  # and the id of the agent that it is for

    @property
    def key(self) -> str:
        return warning_key(self.kind, (party.id for party in self.agents))


def warning_key(kind: str, agents: Iterable[str]) -> str:
    """The same in each of the works that it is about."""
    return " ".join([kind, *sorted(agents)])


class Watch(BaseModel):
    host: HostId | None = None  # the keeper that compares; none once the work is no longer open
    warnings: list[WorkWarning] = []
    last_host: HostId | None = None  # which has their paths
    term: int = 0
    receipt: str = ""
    retired: bool = False  # the project has too many newer open works
    awaited: bool = False
    blind: bool = False  # no keeper is online to compare


class Notice(BaseModel):
    """What the observer has told an agent."""

    id: ItemId
    warning: str
    kind: WarningKind
    about: str | None
    count: int
    attempt: ItemId
    at: datetime
    applied: bool = False
