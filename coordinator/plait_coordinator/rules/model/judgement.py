"""What is found and decided about a work's result: runs of its checks, approvals, and its pull request."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from plait_coordinator.rules.model.team import Person
from plait_proto.ids import Commit, HostId, ItemId


class Step(BaseModel):
    name: str
    state: Literal["passed", "failed", "skipped"]
    reason: str = ""
    seconds: float = 0


class Job(BaseModel):
    """What a run is to do. It is done once, however many want it."""

    kind: Literal["check", "finish", "regenerate"]
    commit: Commit | None = None
    since: Commit | None = None
    only: list[str] = []
    writers: list[ItemId] = []  # of a trial combination, in place of a commit


class Run(BaseModel):
    """The project's own commands, in a copy on some host."""

    id: ItemId
    job: Job
    needs: list[ItemId]
    host: HostId | None = None
    host_name: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    steps: list[Step] | None = None  # until it has ended
    # Written by the scheduler.
    reason: str | None = None
    blocked: bool = False
    queued_for: list[HostId] = []

    @property
    def ended(self) -> bool:
        return self.steps is not None

    @property
    def failures(self) -> list[Step]:
        return [step for step in self.steps or () if step.state == "failed"]


class Approval(BaseModel):
    by: Person
    base: Commit
    commit: Commit
    at: datetime


class Acceptance(Approval):
    override: str | None = None  # the reason
    overridden: list[str] = []


class Verdict(BaseModel):
    """A person's, on one agent's change."""

    by: str
    verdict: Literal["approve", "reject", "send_back"]
    attempt: int
    at: datetime


class Look(BaseModel):
    """A change as a member last saw it."""

    start: Commit
    commit: Commit


class Publication(BaseModel):
    by: str
    host: HostId
    at: datetime
    commit: Commit  # the result that went out
    heads: list[Commit]  # all that it has pushed
    remote: str | None
    branch: str
    target: str
    history: Literal["writers", "one"]
    number: int | None
    url: str | None
    state: Literal["open", "merged", "closed"] = "open"
    # From the forge: what no agent has been sent yet, and the note that has its words.
    failing: list[str] = []
    comments: list[str] = []
    feedback: ItemId | None = None
    handled: list[str] = []
