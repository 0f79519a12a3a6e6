"""A work as people see it. The fields that hold paths or an agent's words are empty here: the relay fills them."""

from datetime import datetime
from typing import Literal, get_args

from pydantic import BaseModel, Field

from plait_coordinator.rules import work as model
from plait_coordinator.rules.scheduling import explain, hold_up
from plait_coordinator.rules.split import INTEGRATION, Responsibility
from plait_coordinator.rules.work import ItemId, Status
from plait_proto.ids import Commit, ProjectId, WorkId
from plait_proto.words import counted

WorkStatus = Literal["running", "combined", "conflict", "failed", "stopped", "discarded"]
OPEN = [status for status in get_args(WorkStatus) if status != "discarded"]
_FROM_A_HOST = "Read from a host, for one work at a time. Null in lists, and when no holder is online."


class Attempt(BaseModel):
    id: ItemId
    number: int
    host: str
    status: Status
    reason: str | None
    start: Commit | None
    checkpoint: Commit | None
    released: bool = Field(description="Its host has confirmed that none of its processes is left.")
    copy_kept: bool = Field(description="Its copy holds something that is in no checkpoint, and stays on its host.")
    started_at: datetime
    ended_at: datetime | None


class Omission(BaseModel):
    path: str
    why: str


class Agent(BaseModel):
    id: str
    work: WorkId
    name: str
    responsibility: Responsibility | Literal["integration"]
    brief: str = ""
    harness: str | None = None
    after: list[str]
    status: Status
    attempt: int
    host: str | None
    last_action: str | None
    waiting_on: list[str]
    reason: str | None
    stale: bool = Field(default=False, description="Its last attempt was built on something that no longer counts.")
    left_out: bool = False
    stranded: bool = Field(default=False, description="Each host that could run it has been away for long.")
    files: int | None = None
    refused: int = Field(default=0, description="Tool calls that were denied.")
    omitted: int = Field(default=0, description="Files and folders that stayed out of its checkpoint.")
    omissions: list[Omission] | None = Field(default=None, description=_FROM_A_HOST)
    error: str | None = Field(default=None, description=_FROM_A_HOST)
    attempts: list[Attempt] = []


class ConflictedFile(BaseModel):
    path: str
    kind: str
    lines: list[tuple[int, int]]


class Conflict(model.Conflict):
    paths: list[str] | None = Field(default=None, description=_FROM_A_HOST)
    files: list[ConflictedFile] | None = Field(default=None, description=_FROM_A_HOST)


class Result(BaseModel):
    status: Literal["waiting", "combining", "conflict", "combined"]
    order: list[str]
    combined: list[str] = []
    commit: Commit | None = None
    files: int | None = None
    conflict: Conflict | None = None
    failed: bool = Field(default=False, description="Combining failed, for a reason other than a conflict.")
    reason: str | None = None
    error: str | None = Field(default=None, description=_FROM_A_HOST)


class WorkWarning(BaseModel):
    kind: str
    agents: list[str]
    count: int
    paths: list[str] | None


class Work(BaseModel):
    id: WorkId
    project: ProjectId
    request: str
    status: WorkStatus
    base: Commit
    uncommitted: bool
    created_at: datetime
    keepers: list[str]
    open_by_hand: bool = Field(description="A folder holds a resolution that is not finished.")
    agents: list[Agent]
    warnings: list[WorkWarning] = []
    result: Result


class PlannedAgent(BaseModel):
    name: str
    responsibility: str
    brief: str
    harness: str | None
    host: str | None
    after: list[str]


class Preview(BaseModel):
    request: str
    base: Commit
    keepers: list[str]
    agents: list[PlannedAgent]


def view(work: model.Work) -> Work:
    round = work.round
    result = _result(work)
    agents = [_agent(work, agent) for agent in round.agents]
    if sum(agent.writer for agent in round.agents) > 1 or round.shows_integration:
        agents.append(_integration(work, result))
    return Work(
        id=work.id,
        project=work.project,
        request=work.request,
        status=_status(work, result),
        base=round.base,
        uncommitted=round.uncommitted,
        created_at=work.created_at,
        keepers=list(work.keepers.values()),
        open_by_hand=bool(round.opened),
        agents=agents,
        result=result,
    )


def preview(work: model.Work) -> Preview:
    return Preview.model_validate(view(work).model_dump())


def integration_id(work: WorkId) -> str:
    return f"{work}-{INTEGRATION}"


def _status(work: model.Work, result: Result) -> WorkStatus:
    if work.discarded:
        return "discarded"
    if work.moving:
        return "running"
    broken = any(a.status in (Status.FAILED, Status.LOST) and not a.left_out for a in work.round.agents)
    if broken or result.failed:
        return "failed"
    if result.status == "conflict":
        return "conflict"
    return "combined" if result.status == "combined" else "stopped"


def _result(work: model.Work) -> Result:
    writers = work.round.writers()
    order = [writer.name for writer in writers]
    combination = work.round.integration()
    if not combination:
        return Result(status="waiting", order=order, reason=hold_up(writers, order)[1])
    return Result(
        status="waiting" if combination.status == "failed" else combination.status,
        order=order,
        combined=combination.combined,
        commit=work.commit(combination.id) if combination.status == "combined" else None,
        files=combination.files,
        conflict=combination.conflict and Conflict(**combination.conflict.model_dump()),
        failed=combination.status == "failed",
        reason=explain(combination),
    )


def _agent(work: model.Work, agent: model.Agent) -> Agent:
    current = agent.current
    return Agent(
        **agent.model_dump(include={"id", "name", "responsibility", "brief", "harness", "after", "stale", "left_out"}),
        **(current.model_dump(include={"files", "refused", "omitted"}) if current else {}),
        stranded=agent.stranded,
        work=work.id,
        status=agent.status,
        attempt=len(agent.attempts),
        host=current.host_name if current else agent.host,
        last_action=current.last_action if current else None,
        waiting_on=agent.waiting_on,
        reason="left out" if agent.left_out else current.reason if current else agent.reason,
        attempts=[
            Attempt(
                **attempt.model_dump(include=Attempt.model_fields.keys() - {"host", "start"}),
                host=attempt.host_name,
                start=work.commit(attempt.start),
                checkpoint=work.commit(attempt.id),
            )
            for attempt in agent.attempts
        ],
    )


def _integration(work: model.Work, result: Result) -> Agent:
    writers = work.round.writers()
    combination = work.round.integration()
    statuses = {"combining": "running", "combined": "finished", "conflict": "needs_input", "failed": "failed"}
    return Agent(
        id=integration_id(work.id),
        work=work.id,
        name=INTEGRATION,
        responsibility="integration",
        after=result.order,
        status=Status(statuses[combination.status]) if combination else Status.WAITING,
        attempt=1 if combination else 0,
        host=work.keepers.get(combination.host) if combination and combination.host else None,
        last_action=f"combined {counted(len(result.combined), 'writer')}" if result.combined else None,
        waiting_on=[] if combination else hold_up(writers, result.order)[0],
        reason=result.reason,
        files=result.files,
    )
