"""A work as people see it. The fields that hold paths or an agent's words are empty here: the relay fills them."""

from datetime import datetime
from typing import Literal, get_args

from pydantic import BaseModel, Field

from plait_coordinator.rules.model import attempt as attempts
from plait_coordinator.rules.model import judgement
from plait_coordinator.rules.model import round as rounds
from plait_coordinator.rules.model import warning as warnings
from plait_coordinator.rules.model.attaching import Attachment
from plait_coordinator.rules.model.attempt import Conclusion, Status
from plait_coordinator.rules.model.limits import Reached
from plait_coordinator.rules.model.planning import Stage
from plait_coordinator.rules.model.room import Room
from plait_coordinator.rules.model.split import Choice
from plait_coordinator.rules.model.usage import Total, Usage
from plait_coordinator.rules.rounds.bounds import Overlap
from plait_coordinator.rules.shown import standing
from plait_proto.agents import Trouble, WarningKind
from plait_proto.ids import Commit, ItemId, ProjectId, WorkId
from plait_proto.parts import Responsibility
from plait_proto.project_file import ProjectFile

WorkStatus = Literal[
    "running",
    "combined",
    "conflict",
    "changes_requested",
    "needs_input",
    "paused",
    "failed",
    "stopped",
    "published",
    "closed",
    "discarded",
]
OPEN = [status for status in get_args(WorkStatus) if status not in ("closed", "discarded")]
_FROM_A_HOST = "Read from a host. Null in lists, when no holder is online, and for one who may not see code."


Can = dict[str, str | None]
_CAN = (
    "The actions that its state allows, each with why you may not take it, or null. Empty in the replies of commands."
)


class Attempt(BaseModel):
    id: ItemId
    number: int
    host: str
    status: Status
    reason: str | None
    start: Commit | None
    checkpoint: Commit | None = Field(description="Until it has ended, the newest rolling one.")
    checkpointed_at: datetime | None
    missed: str | None = Field(description="An absent host with a newer checkpoint than the one it went on from.")
    released: bool = Field(description="Its host has confirmed that none of its processes is left.")
    copy_kept: bool = Field(description="Its copy holds something that is in no checkpoint, and stays on its host.")
    started_at: datetime
    ended_at: datetime | None
    harness: str | None
    person: str | None = Field(description="Set when the attempt is a person's edits.")
    setup: attempts.Setup | None
    usage: Usage


class Ask(BaseModel):
    id: str
    kind: str = Field(description="question; or for an approval: read, edit, command or other.")
    text: str | None = Field(default=None, description=_FROM_A_HOST)
    detail: str | None = None
    options: list[str] = Field(default_factory=list)
    like: str | None = Field(default=None, description="What allowing it always would allow.")


class Omission(BaseModel):
    path: str
    why: str


class Move(BaseModel):
    to: str
    state: Literal["moving", "moved", "failed"]
    reason: str | None


class Agent(Choice):
    id: str
    work: WorkId
    project: ProjectId
    title: str = Field(description="How its work's request begins.")
    name: str
    responsibility: Responsibility | Literal["integration"]
    brief: str = ""
    person: str | None = Field(default=None, description="Set when it stands for a person's edits to the result.")
    after: list[str]
    labels: list[str] = Field(default_factory=list)
    allowed_paths: list[str] = Field(default_factory=list)
    status: Status
    attempt: int
    host: str | None
    pinned: bool = Field(default=False, description="It runs on no other host.")
    last_action: str | None
    waiting_on: list[str]
    reason: str | None
    stale: bool = Field(default=False, description="Its last attempt was built on something that no longer counts.")
    left_out: bool = False
    stranded: bool = Field(default=False, description="Each host that could run it has been away for long.")
    blocked: bool = Field(default=False, description="No host will run it unless a person acts.")
    asked: list[attempts.Asked] = Field(
        default_factory=list, description="Hosts that could run it, if their owners agree."
    )
    move: Move | None = Field(default=None, description="The latest.")
    files: int | None = None
    refused: int = Field(default=0, description="Tool calls that were denied.")
    omitted: int = Field(default=0, description="Files and folders that stayed out of its checkpoint.")
    omissions: list[Omission] | None = Field(default=None, description=_FROM_A_HOST)
    error: str | None = Field(default=None, description=_FROM_A_HOST)
    confined: bool | None = Field(default=None, description="Null until it runs.")
    trouble: Trouble | None = None
    resumes_at: datetime | None = None
    asks: list[Ask] = Field(default_factory=list)
    approver: str | None = Field(default=None, description="Who decides its approvals, if not the driver.")
    guidance: list[attempts.Guidance] = Field(default_factory=list)
    proposals: list[attempts.Proposal] = Field(default_factory=list)
    notices: list[warnings.Notice] = Field(default_factory=list)
    checks: list[standing.CheckResult] = Field(default_factory=list)
    verdict: Literal["approve", "changes"] | None = Field(default=None, description="A review agent's own.")
    verdicts: list[judgement.Verdict] = Field(
        default_factory=list, description="People's. One on an earlier attempt is out of date."
    )
    edits: list[attempts.Edit] = Field(default_factory=list)
    open_on: str | None = Field(default=None, description="The host on which a person has its files open.")
    usage: Total = Field(default_factory=Total)
    attempts: list[Attempt] = Field(default_factory=list)
    duty: rounds.Duty | None = Field(default=None, description="Set for a planner, a verifier, a judge or a merger.")
    conclusion: Conclusion | None = None
    contest: str | None = Field(default=None, description="The task that it competes for, or judges.")
    counts: int | None = Field(default=None, description="The attempt that a person chose over later ones.")
    carries: int | None = Field(default=None, description="Set when it stands for the changes from that round.")
    unheard: bool = Field(default=False, description="Later rounds do not hear its answer. Nor one that is left out.")
    routed: str | None = Field(default=None, description="Why it has its harness, if nobody named one.")
    report: str | None = Field(default=None, description="Read from a host, and only for a list of rounds.")
    warnings: int = Field(default=0, description="How many of its work's are about it.")
    can: Can = Field(default_factory=dict, description=_CAN)


class ConflictedFile(BaseModel):
    path: str
    kind: str
    lines: list[tuple[int, int]]


class Conflict(rounds.Conflict):
    id: ItemId
    paths: list[str] | None = Field(default=None, description=_FROM_A_HOST)
    files: list[ConflictedFile] | None = Field(default=None, description=_FROM_A_HOST)


class Result(BaseModel):
    status: Literal["waiting", "combining", "conflict", "combined"]
    order: list[str]
    combined: list[str] = Field(default_factory=list)
    commit: Commit | None = None
    files: int | None = None
    conflict: Conflict | None = None
    checks: list[standing.CheckResult] = Field(
        default_factory=list, description="With the formatter and the commit hooks."
    )
    applied: bool = False
    failed: bool = Field(default=False, description="Combining failed, for a reason other than a conflict.")
    reason: str | None = None
    error: str | None = Field(default=None, description=_FROM_A_HOST)


class WorkWarning(BaseModel):
    id: str = Field(description="The same in each of the works that it is about.")
    work: WorkId
    kind: WarningKind = Field(description="With `unknown`, these agents could not be checked.")
    agents: list[str] = Field(description="Another work's as WORK/name.")
    count: int
    since: datetime | None = None
    paths: list[str] | None = Field(default=None, description=f"Up to 1,000. {_FROM_A_HOST}")
    files: list[ConflictedFile] | None = Field(default=None, description="For `would_conflict`, with the lines.")
    run: str | None = Field(default=None, description="For `checks_fail`: by which its log is read.")
    reason: str | None = None


class Claim(BaseModel):
    """The files that an agent has changed so far. It locks nothing."""

    work: WorkId
    agent: str
    status: Status
    count: int
    paths: list[str] = Field(description="Up to 1,000.")


class RoundHead(BaseModel):
    number: int
    kind: rounds.RoundKind
    text: str | None = Field(description="What a person began it with, if that is not the request.")
    by: str | None
    at: datetime
    attachments: list[Attachment]
    since: int = Field(description="The first round that its agents hear of. Earlier ones were cut to the budget.")


class Contest(BaseModel):
    name: str
    rivals: list[str]
    winner: str | None
    ranking: list[str] = Field(description="The latest judge's, from the best. Its letters are in `letters`.")
    letters: dict[str, str]
    awaited: bool = Field(description="They have all ended, and the work waits for a choice.")


class Criterion(BaseModel):
    text: str
    met: bool | None = Field(description="Null until this result has been judged.")


class Supervision(BaseModel):
    iteration: int
    decision: Literal["accept", "iterate", "person"] | None = Field(description="Of the verifier, on this result.")
    criteria: list[Criterion]


class Planning(BaseModel):
    stage: Stage | None = Field(description="Null once the plan is approved.")
    awaited: bool = Field(description="The latest revision waits for approval.")
    revisions: int


class Limit(Reached):
    text: str


class Round(RoundHead):
    agents: list[Agent]
    contests: list[Contest]
    supervision: Supervision | None
    result: Result
    version: int | None = Field(description="The room's version that it made, if any.")


class Work(BaseModel):
    id: WorkId
    project: ProjectId
    request: str
    attachments: list[Attachment] = Field(description="Their bytes go once the work is closed or discarded.")
    status: WorkStatus
    base: Commit
    branch: str | None
    observer: bool
    uncommitted: bool
    created_at: datetime
    author: str
    driver: str
    offered_to: str | None = Field(description="Who has been asked to drive it.")
    origin: str = Field(description="The host that the request came from.")
    needs_origin: Literal["keeper", "agents", "sending"] | None = Field(
        description="Why that host must stay on: no other keeper is online, agents need it, or it has yet to send "
        "something. Null when it can go off."
    )
    keepers: list[str]
    drives: bool | None = Field(default=None, description="Whether you drive it. Null in lists.")
    sees_code: bool | None = Field(default=None, description="Whether you may see its code. Null in lists.")
    open_by_hand: bool = Field(description="A person has a conflict or a copy open.")
    round: RoundHead
    agents: list[Agent] = Field(description="Of that round.")
    contests: list[Contest]
    planning: Planning | None
    supervision: Supervision | None
    room: Room | None
    reached: list[Limit] = Field(description="The limits that hold it up.")
    warnings: list[WorkWarning] = Field(default_factory=list)
    usage: Total = Field(description="Of all its rounds.")
    result: Result
    review: standing.Review
    publication: standing.Publication | None
    can_regenerate: bool = Field(description="The project has a command that settles conflicts in lock files.")
    can_preview: bool
    can: Can = Field(default_factory=dict, description=_CAN)


class Comment(BaseModel):
    number: int
    by: str
    at: datetime
    agent: str | None
    text: str
    anchor: ItemId | None = Field(default=None, description="Set when it is on a line.")
    sent: bool = Field(default=False, description="It has gone to its agent, as guidance or as a proposal.")
    path: str | None = Field(default=None, description=_FROM_A_HOST)
    line: int | None = None
    side: str | None = None
    quote: str | None = None


class PlannedAgent(Choice):
    """With the permission level, confinement and account that it would have on the host that is its first choice."""

    name: str
    responsibility: str
    brief: str
    host: str | None
    after: list[str]
    likely_host: str | None = None
    unconfined: str | None = None
    account: str | None = None
    labels: list[str] = Field(default_factory=list)
    allowed_paths: list[str] = Field(default_factory=list)
    owner: str | None = Field(default=None, description="Of that host, if it is a teammate's. Their account pays.")
    needs_consent: bool = False
    contest: str | None = None
    routed: str | None = None
    others: list[attempts.Asked] = Field(
        default_factory=list, description="Where it goes when that host is full or away."
    )


class Preview(BaseModel):
    request: str
    base: Commit
    driver: str
    project_file: ProjectFile = Field(description="Send it back with the work, to confirm exactly these commands.")
    keepers: list[str]
    agents: list[PlannedAgent]
    overlaps: list[Overlap] = Field(description="Writers side by side whose allowed paths meet.")
