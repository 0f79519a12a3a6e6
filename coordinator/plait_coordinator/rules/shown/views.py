"""From a work to how people see it."""

from collections.abc import Iterable
from typing import Any, get_args

from pydantic import BaseModel

from plait_coordinator.rules.hosts import checking, watching
from plait_coordinator.rules.hosts.placement import asked
from plait_coordinator.rules.hosts.scheduling import explain, hold_up, undecided
from plait_coordinator.rules.model.attempt import Move, Status
from plait_coordinator.rules.model.fleet import Fleet, by_preference
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.split import Choice
from plait_coordinator.rules.model.usage import total
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import approving
from plait_coordinator.rules.people.staffing import first_choice
from plait_coordinator.rules.rounds import bounds, planning
from plait_coordinator.rules.shown import progress, shapes, standing
from plait_proto.agents import Permission, WarningKind
from plait_proto.ids import WorkId
from plait_proto.parts import INTEGRATION
from plait_proto.words import counted

_OF_THE_AGENT = {
    *Choice.model_fields,
    *("id", "name", "responsibility", "brief", "after", "stale", "left_out", "stranded", "person", "guidance", "edits"),
    *("labels", "allowed_paths", "notices", "verdicts", "proposals", "asked", "blocked"),
    *("duty", "contest", "counts", "carries", "unheard", "routed"),
}
_OF_THE_CURRENT = "files", "refused", "omitted", "trouble", "resumes_at", "approver", "verdict", "conclusion"
_OF_AN_ATTEMPT = shapes.Attempt.model_fields.keys() - {"host", "start", "checkpoint"}


def view(work: Work) -> shapes.Work:
    round = work.round
    result = _result(work)
    agents = [_agent(work, agent) for agent in round.agents]
    if (
        sum(agent.writer and not (work.room and agent.carries) for agent in round.agents) > 1
        or round.shows_integration
        or INTEGRATION in round.editing
    ):
        agents.append(_integration(work, result))
    warnings = _warnings(work)
    for agent in agents:
        agent.warnings = sum(agent.name in warning.agents for warning in warnings)
    return shapes.Work(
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
        usage=total(attempt.usage for _, attempt in work.attempts() if attempt.ran),
        round=progress.head(work),
        contests=progress.contests(work),
        planning=progress.of_planning(work),
        supervision=progress.of_supervision(work),
        room=work.room,
        reached=[shapes.Limit(**dict(each), text=each.reason) for each in work.reached],
        agents=agents,
        result=result,
        review=standing.review(work),
        publication=standing.publication(work),
        can_regenerate=bool(work.project_file.regenerate),
        can_preview=bool(work.project_file.preview),
    )


def preview(work: Work, fleet: Fleet) -> shapes.Preview:
    shown = view(work)
    agents = [
        shapes.PlannedAgent(**agent.model_dump(include=set(shapes.PlannedAgent.model_fields))) for agent in shown.agents
    ]
    for agent, planned in zip(work.round.agents, agents, strict=False):
        if agent.person:
            continue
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
    return shapes.Preview(
        request=shown.request,
        base=shown.base,
        driver=shown.driver,
        project_file=work.project_file,
        keepers=shown.keepers,
        overlaps=list(bounds.overlaps(work.round.writers())) if any(a.allowed_paths for a in agents) else [],
        agents=agents,
    )


def integration_id(work: WorkId) -> str:
    return f"{work}-{INTEGRATION}"


def _status(work: Work, result: shapes.Result) -> shapes.WorkStatus:
    if work.discarded:
        return "closed" if work.closed else "discarded"
    if work.active:
        return "running"
    if approving.is_published(work):
        return "published"
    if approving.is_accepted(work):
        return "combined"
    if work.reached:
        return "paused"
    if planning.awaited(work) or any(contest.awaited for contest in progress.contests(work)):
        return "needs_input"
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


def _warnings(work: Work) -> list[shapes.WorkWarning]:
    """The gravest first."""
    unreachable = "a host that has a checkpoint is away, or git could not compare them"
    found = [
        shapes.WorkWarning(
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
            shapes.WorkWarning(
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
            shapes.WorkWarning(
                id=f"unknown {work.id}", work=work.id, kind="unknown", agents=names, count=0, reason=reason
            )
        )
    return sorted(found, key=lambda warning: get_args(WarningKind).index(warning.kind))


def _result(work: Work) -> shapes.Result:
    writers = work.round.writers()
    order = [writer.name for writer in writers]
    combination = work.round.integration()
    if not combination:
        reason = undecided(contenders) if (contenders := work.round.contenders()) else hold_up(writers, order)[1]
        return shapes.Result(status="waiting", order=order, reason=reason)
    item = checking.result(work)
    status = "combining" if combination.status == "combined" and not item else combination.status
    return shapes.Result(
        status="waiting" if status == "failed" else status,
        checks=standing.of_result(work),
        order=order,
        combined=combination.combined,
        commit=item.commit if item else None,
        files=combination.files,
        conflict=combination.conflict and shapes.Conflict(**combination.conflict.model_dump(), id=combination.id),
        applied=bool(item) and work.applied,
        failed=combination.status == "failed",
        reason=explain(combination),
    )


def _agent(work: Work, agent: Agent) -> shapes.Agent:
    current = agent.current
    return shapes.Agent(
        **_some(agent, _OF_THE_AGENT),
        **(_some(current, _OF_THE_CURRENT) if current else {}),
        checks=standing.checks(work, checking.of_writer(work, agent)),
        move=agent.move and _move(agent.move),
        confined=current.setup.confined if current and current.setup else None,
        asks=[shapes.Ask(id=ask.id, kind=ask.kind) for ask in (current.open_asks if current else ())],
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
            shapes.Attempt(
                **_some(attempt, _OF_AN_ATTEMPT),
                host=attempt.host_name,
                start=work.commit(attempt.start),
                checkpoint=next((item.commit for item in work.checkpoints_of(attempt)), None),
            )
            for attempt in agent.attempts
        ],
    )


def _some(model: BaseModel, names: Iterable[str]) -> dict[str, Any]:
    """Not copied, as a dump would: that was half of a view's cost."""
    values = vars(model)
    return {name: values[name] for name in names}


def _belonging(work: Work) -> dict[str, Any]:
    return {"work": work.id, "project": work.project, "title": work.request.lstrip()[:120].partition("\n")[0]}


def _move(move: Move) -> shapes.Move:
    state: Any = "moving" if move.under_way else move.stage
    return shapes.Move(to=move.to_name, state=state, reason=move.reason)


def _open_on(work: Work, name: str) -> str | None:
    return editing.host_name if (editing := work.round.editing.get(name)) else None


def _integration(work: Work, result: shapes.Result) -> shapes.Agent:
    writers = work.round.writers()
    combination = work.round.integration()
    own = sum(agent.name in result.combined and not (agent.carries or agent.is_target) for agent in writers)
    statuses = {"combining": "running", "combined": "finished", "conflict": "needs_input", "failed": "failed"}
    return shapes.Agent(
        id=integration_id(work.id),
        **_belonging(work),
        name=INTEGRATION,
        responsibility="integration",
        after=result.order,
        status=Status(statuses[combination.status]) if combination else Status.WAITING,
        attempt=1 if combination else 0,
        host=work.keepers.get(combination.host) if combination and combination.host else None,
        last_action=f"combined {counted(own, 'writer')}" if own else None,
        waiting_on=[] if combination else hold_up(writers, result.order)[0],
        reason=result.reason,
        files=result.files,
        open_on=_open_on(work, INTEGRATION),
    )
