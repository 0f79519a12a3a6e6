"""A work as people see it. The fields that hold paths or an agent's words are empty here: the relay fills them."""

from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

from plait_coordinator.rules.hosts import checking, watching
from plait_coordinator.rules.hosts.placement import asked
from plait_coordinator.rules.hosts.scheduling import explain, hold_up
from plait_coordinator.rules.model import judgement
from plait_coordinator.rules.model import work as model
from plait_coordinator.rules.model.attaching import Attachment
from plait_coordinator.rules.model.fleet import Fleet, by_preference
from plait_coordinator.rules.model.split import INTEGRATION, Choice, Responsibility
from plait_coordinator.rules.model.usage import Total, Usage, total
from plait_coordinator.rules.model.work import Status
from plait_coordinator.rules.people import approving
from plait_coordinator.rules.people.staffing import first_choice
from plait_coordinator.rules.shown import standing
from plait_proto.agents import Permission, Trouble, WarningKind
from plait_proto.ids import Commit, ItemId, ProjectId, WorkId
from plait_proto.project_file import ProjectFile
from plait_proto.words import counted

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
_OF_THE_AGENT = {
    *Choice.model_fields,
    *("id", "name", "responsibility", "brief", "after", "stale", "left_out", "stranded", "person", "guidance", "edits"),
    *("labels", "allowed_paths", "notices", "verdicts", "proposals", "asked", "blocked"),
}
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
    setup: model.Setup | None
    usage: Usage


class Ask(BaseModel):
    id: str
    kind: str = Field(description="question; or for an approval: read, edit, command or other.")
    text: str | None = Field(default=None, description=_FROM_A_HOST)
    detail: str | None = None
    options: list[str] = []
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
    labels: list[str] = []
    allowed_paths: list[str] = []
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
    asked: list[model.Asked] = Field(default=[], description="Hosts that could run it, if their owners agree.")
    move: Move | None = Field(default=None, description="The latest.")
    files: int | None = None
    refused: int = Field(default=0, description="Tool calls that were denied.")
    omitted: int = Field(default=0, description="Files and folders that stayed out of its checkpoint.")
    omissions: list[Omission] | None = Field(default=None, description=_FROM_A_HOST)
    error: str | None = Field(default=None, description=_FROM_A_HOST)
    confined: bool | None = Field(default=None, description="Null until it runs.")
    trouble: Trouble | None = None
    resumes_at: datetime | None = None
    asks: list[Ask] = []
    approver: str | None = Field(default=None, description="Who decides its approvals, if not the driver.")
    guidance: list[model.Guidance] = []
    proposals: list[model.Proposal] = []
    notices: list[model.Notice] = []
    checks: list[standing.CheckResult] = []
    verdict: Literal["approve", "changes"] | None = Field(default=None, description="A review agent's own.")
    verdicts: list[judgement.Verdict] = Field(
        default=[], description="People's. One on an earlier attempt is out of date."
    )
    edits: list[model.Edit] = []
    open_on: str | None = Field(default=None, description="The host on which a person has its files open.")
    usage: Total = Total()
    attempts: list[Attempt] = []
    warnings: int = Field(default=0, description="How many of its work's are about it.")
    can: Can = Field(default={}, description=_CAN)


class ConflictedFile(BaseModel):
    path: str
    kind: str
    lines: list[tuple[int, int]]


class Conflict(model.Conflict):
    id: ItemId
    paths: list[str] | None = Field(default=None, description=_FROM_A_HOST)
    files: list[ConflictedFile] | None = Field(default=None, description=_FROM_A_HOST)


class Result(BaseModel):
    status: Literal["waiting", "combining", "conflict", "combined"]
    order: list[str]
    combined: list[str] = []
    commit: Commit | None = None
    files: int | None = None
    conflict: Conflict | None = None
    checks: list[standing.CheckResult] = Field(default=[], description="With the formatter and the commit hooks.")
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
    agents: list[Agent]
    warnings: list[WorkWarning] = []
    usage: Total
    result: Result
    review: standing.Review
    publication: standing.Publication | None
    can_regenerate: bool = Field(description="The project has a command that settles conflicts in lock files.")
    can_preview: bool
    can: Can = Field(default={}, description=_CAN)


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
    labels: list[str] = []
    allowed_paths: list[str] = []
    owner: str | None = Field(default=None, description="Of that host, if it is a teammate's. Their account pays.")
    needs_consent: bool = False
    others: list[model.Asked] = Field(default=[], description="Where it goes when that host is full or away.")


class Preview(BaseModel):
    request: str
    base: Commit
    driver: str
    project_file: ProjectFile = Field(description="Send it back with the work, to confirm exactly these commands.")
    keepers: list[str]
    agents: list[PlannedAgent]


def view(work: model.Work) -> Work:
    round = work.round
    result = _result(work)
    agents = [_agent(work, agent) for agent in round.agents]
    if sum(agent.writer for agent in round.agents) > 1 or round.shows_integration or INTEGRATION in round.editing:
        agents.append(_integration(work, result))
    warnings = _warnings(work)
    for agent in agents:
        agent.warnings = sum(agent.name in warning.agents for warning in warnings)
    return Work(
        id=work.id,
        project=work.project,
        request=work.request,
        attachments=work.attachments,
        status=_status(work, result),
        base=work.base,
        branch=work.branch,
        observer=work.observed,
        warnings=warnings,
        uncommitted=round.uncommitted,
        created_at=work.created_at,
        author=work.author.name,
        driver=work.driver.name,
        offered_to=work.offered_to and work.offered_to.name,
        origin=work.origin_name,
        needs_origin=work.needs_origin,
        keepers=list(work.keepers.values()),
        open_by_hand=bool(round.opened or round.editing),
        usage=total(attempt.usage for _, attempt in round.attempts() if attempt.ran),
        agents=agents,
        result=result,
        review=standing.review(work),
        publication=standing.publication(work),
        can_regenerate=bool(work.project_file.regenerate),
        can_preview=bool(work.project_file.preview),
    )


def preview(work: model.Work, fleet: Fleet) -> Preview:
    shown = view(work)
    agents = [PlannedAgent(**agent.model_dump(include=set(PlannedAgent.model_fields))) for agent in shown.agents]
    for agent, planned in zip(work.round.agents, agents, strict=False):
        host, harness = first_choice(agent, fleet, work)
        planned.owner, planned.needs_consent = (
            None if host.owned(work) else host.owner.name,
            not host.takes(work, agent),
        )
        others = [] if agent.host else [other for other in by_preference(fleet, work) if other is not host]
        planned.others = [asked(agent, other) for other in others if other.takes(work, agent) and other.suits(agent)]
        granted = Permission.granted(agent.permission, not harness.unconfined, host.offer.max_permission)
        planned.permission = granted if "approvals" in harness.abilities else Permission.UNATTENDED
        planned.likely_host, planned.unconfined, planned.account = (
            host.name,
            harness.unconfined or None,
            harness.account or None,
        )
    return Preview(
        request=shown.request,
        base=shown.base,
        driver=shown.driver,
        project_file=work.project_file,
        keepers=shown.keepers,
        agents=agents,
    )


def integration_id(work: WorkId) -> str:
    return f"{work}-{INTEGRATION}"


def _status(work: model.Work, result: Result) -> WorkStatus:
    if work.discarded:
        return "closed" if work.closed else "discarded"
    if work.active:
        return "running"
    if approving.is_published(work):
        return "published"
    if approving.is_accepted(work):
        return "combined"
    broken = any(a.status in (Status.FAILED, Status.LOST) and not a.left_out for a in work.round.agents)
    if broken or result.failed or (not result.conflict and any(check.state == "failed" for check in result.checks)):
        return "failed"
    if result.status == "conflict":
        return "conflict"
    statuses = {agent.status for agent in work.round.agents}
    if Status.NEEDS_INPUT in statuses or any(
        [
            *(a.blocked for a in work.round.agents),
            *(c.blocked for c in work.round.wanted()),
            *(r.blocked for r in work.round.runs),
        ]
    ):
        return "needs_input"
    if Status.PAUSED in statuses:
        return "paused"
    if approving.objecting(work):
        return "changes_requested"
    return "combined" if result.status == "combined" else "stopped"


def _warnings(work: model.Work) -> list[WorkWarning]:
    """The gravest first."""
    unreachable = "a host that has a checkpoint is away, or git could not compare them"
    found = [
        WorkWarning(
            **each.model_dump(include={"kind", "count", "since"}),
            id=each.key,
            work=work.id,
            agents=[party.label(work.id) for party in each.agents],
            reason=unreachable if each.kind == "unknown" else None,
        )
        for each in work.watch.warnings
    ]
    if (trial := checking.last_trial(work)) and trial.failures and watching.under_way(work):
        names = [
            agent.name
            for agent, _ in watching.writers(work)
            if any(id.startswith(f"{agent.id}-") for id in trial.job.writers)
        ]
        reason = ", ".join(step.name for step in trial.failures)
        found.append(
            WorkWarning(
                id=f"checks_fail {work.id}",
                work=work.id,
                kind="checks_fail",
                agents=names,
                count=len(trial.failures),
                reason=reason,
                run=trial.id,
            )
        )
    if work.watch.blind:
        names, reason = [agent.name for agent in work.round.writers()], "no keeper is online to compare them"
        found.append(
            WorkWarning(id=f"unknown {work.id}", work=work.id, kind="unknown", agents=names, count=0, reason=reason)
        )
    return sorted(found, key=lambda warning: get_args(WarningKind).index(warning.kind))


def _result(work: model.Work) -> Result:
    writers = work.round.writers()
    order = [writer.name for writer in writers]
    combination = work.round.integration()
    if not combination:
        return Result(status="waiting", order=order, reason=hold_up(writers, order)[1])
    item = checking.result(work)
    status = "combining" if combination.status == "combined" and not item else combination.status
    return Result(
        status="waiting" if status == "failed" else status,
        checks=standing.of_result(work),
        order=order,
        combined=combination.combined,
        commit=item.commit if item else None,
        files=combination.files,
        conflict=combination.conflict and Conflict(**combination.conflict.model_dump(), id=combination.id),
        applied=bool(item) and work.applied_to == work.state_of_writers,
        failed=combination.status == "failed",
        reason=explain(combination),
    )


def _agent(work: model.Work, agent: model.Agent) -> Agent:
    current = agent.current
    return Agent(
        **agent.model_dump(include=_OF_THE_AGENT),
        **(
            current.model_dump(include={"files", "refused", "omitted", "trouble", "resumes_at", "approver", "verdict"})
            if current
            else {}
        ),
        checks=standing.checks(work, checking.of_writer(work, agent)),
        move=agent.move and _move(agent.move),
        confined=current.setup.confined if current and current.setup else None,
        asks=[Ask(id=ask.id, kind=ask.kind) for ask in (current.open_asks if current else ())],
        open_on=_open_on(work, agent.name),
        usage=total(attempt.usage for attempt in agent.attempts if attempt.ran),
        **_belonging(work),
        pinned=bool(agent.host),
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
                checkpoint=next((item.commit for item in work.checkpoints_of(attempt)), None),
            )
            for attempt in agent.attempts
        ],
    )


def _belonging(work: model.Work) -> dict[str, Any]:
    return {"work": work.id, "project": work.project, "title": work.request.lstrip()[:120].partition("\n")[0]}


def _move(move: model.Move) -> Move:
    state: Any = "moving" if move.under_way else move.stage
    return Move(to=move.to_name, state=state, reason=move.reason)


def _open_on(work: model.Work, name: str) -> str | None:
    return editing.host_name if (editing := work.round.editing.get(name)) else None


def _integration(work: model.Work, result: Result) -> Agent:
    writers = work.round.writers()
    combination = work.round.integration()
    statuses = {"combining": "running", "combined": "finished", "conflict": "needs_input", "failed": "failed"}
    return Agent(
        id=integration_id(work.id),
        **_belonging(work),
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
        open_on=_open_on(work, INTEGRATION),
    )
