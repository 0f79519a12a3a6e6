"""One run of an agent, and what people and hosts say about it."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field

from plait_coordinator.rules.model.attaching import Attachment
from plait_coordinator.rules.model.usage import Usage
from plait_proto.agents import Trouble
from plait_proto.ids import Commit, Digest, HostId, ItemId


class Status(StrEnum):
    WAITING = "waiting"
    STARTING = "starting"
    RUNNING = "running"
    PAUSED = "paused"
    NEEDS_INPUT = "needs_input"
    FINISHED = "finished"
    FAILED = "failed"
    STOPPED = "stopped"
    LOST = "lost"


LIVE = (Status.STARTING, Status.RUNNING, Status.PAUSED, Status.NEEDS_INPUT)


class Setup(BaseModel):
    """What an attempt ran with."""

    tool: str = ""
    version: str = ""
    model: str = ""
    effort: str = ""
    permission: str = ""
    confined: bool = False
    account: str = ""
    servers: list[str] = []
    args: list[str] = []
    variables: list[str] = []


class Ask(BaseModel):
    id: str
    kind: str
    note: Digest


class Reply(BaseModel):
    allow: bool | None = None  # None answers a question
    always: bool = False
    text: str = ""


class Guidance(BaseModel):
    id: str
    text: str
    by: str
    at: datetime
    state: Literal["pending", "applied", "undelivered"] = "pending"
    attempt: ItemId | None = None  # None until the agent has one
    attached: list[ItemId] = []  # whose reports go with it
    attachments: list[Attachment] = []


class Proposal(BaseModel):
    """Guidance from someone who does not drive the work. No agent sees it unless the driver accepts it."""

    id: str
    text: str
    by: str
    at: datetime
    state: Literal["proposed", "accepted", "edited", "declined"] = "proposed"
    decided_by: str | None = None
    reason: str | None = None
    guidance: str | None = None  # the id of what it became
    attached: list[ItemId] = []
    attachments: list[Attachment] = []


class Asked(BaseModel):
    """A host that could run an agent, and whose account would pay."""

    host: str
    owner: str
    account: str | None
    confined: bool


class Move(BaseModel):
    source: ItemId
    to: HostId
    to_name: str
    was_paused: bool
    stage: Literal["preparing", "packing", "leaving", "moved", "failed"] = "preparing"
    packed: ItemId | None = None
    between: bool = False  # it has left one host, and has no attempt on the next yet
    arrival: ItemId | None = None
    reason: str | None = None

    @property
    def under_way(self) -> bool:
        return self.stage not in ("moved", "failed")

    def fail(self, reason: str, between: bool = False) -> None:
        self.stage, self.reason, self.between = "failed", reason, between


class Edit(BaseModel):
    """What a person changed."""

    person: str
    files: int
    commit: Commit | None
    at: datetime


class Editing(BaseModel):
    """A copy that a person has open."""

    host: HostId
    host_name: str
    copy_id: ItemId
    item: ItemId  # the id that their edits will have
    start: ItemId
    source: ItemId | None = None  # the attempt whose files it has; none for the result
    inputs: list[ItemId] = []


class Conclusion(BaseModel):
    """A verifier's or a judge's."""

    decision: Literal["accept", "iterate", "person"] | None = None
    met: list[bool] = Field(default=[], description="Of each acceptance criterion.")
    picks: list[str] = Field(default=[], description="The writers to run again; or the rivals, from the best.")


class Attempt(BaseModel):
    id: ItemId
    number: int
    host: HostId
    host_name: str
    harness: str | None = None
    person: str | None = None
    status: Status = Status.STARTING
    inputs: list[ItemId]  # the attempts that it builds on
    start: ItemId
    resume: ItemId | None = None
    redo: ItemId | None = None
    missed: str | None = None  # the absent host that has a newer checkpoint than the one it goes on from
    attached: list[ItemId] = []  # to the guidance that it starts with
    verdict: Literal["approve", "changes"] | None = None
    conclusion: Conclusion | None = None
    size: int = 0  # of its report
    ran: bool = False
    released: bool = False  # its host has confirmed that no process of it is left
    written_off: bool = False  # by a restore: its host is to stop it, or to say again how it ended
    reason: str | None = None
    last_action: str | None = None
    files: int | None = None
    omitted: int = 0
    refused: int = 0
    copy_kept: bool = False
    started_at: datetime
    ended_at: datetime | None = None
    setup: Setup | None = None
    usage: Usage = Usage()
    told: str = ""  # the gist of its last report
    calls: int = 0  # to its model
    limited: bool = False  # a limit has paused it, and no person
    pause: bool = False
    steer: int = 0  # counts each Pause and Resume
    steered: int = 0  # the last of them that has taken effect
    trouble: Trouble | None = None
    remedy: str | None = None
    resumes_at: datetime | None = None
    asks: list[Ask] = []
    replies: dict[str, Reply] = {}
    approver: str | None = None  # its host's owner, where approvals are not for the driver
    rolling: list[ItemId] = []  # oldest first
    rolled: int = 0  # the number of the last
    checkpointed_at: datetime | None = None

    @property
    def live(self) -> bool:
        return self.status in LIVE

    @property
    def pausing(self) -> bool:
        return self.pause and self.steered < self.steer

    @property
    def open_asks(self) -> list[Ask]:
        return [ask for ask in self.asks if self.live and ask.id not in self.replies]

    @property
    def waits_for_person(self) -> bool:
        return self.status is Status.NEEDS_INPUT or (self.status is Status.PAUSED and self.pause)

    def end(self, status: Status, reason: str | None, now: datetime) -> None:
        self.status, self.reason, self.ended_at = status, reason, now
