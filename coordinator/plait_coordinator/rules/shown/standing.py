"""How a result stands, as people see it: its checks, its approvals and its pull request."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from plait_coordinator.rules.hosts import checking
from plait_coordinator.rules.model.judgement import Run
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import approving
from plait_proto.ids import Commit
from plait_proto.project_file import FORMAT, HOOKS, REGENERATE, SETUP


class CheckResult(BaseModel):
    name: str
    state: Literal["queued", "running", "passed", "failed", "skipped"]
    reason: str | None = None
    seconds: float | None = None
    run: str = Field(description="By which its log is read.")
    host: str | None
    started_at: datetime | None = Field(description="Of its run, as is the end.")
    ended_at: datetime | None
    fails_on_base: bool | None = None
    culprit: str | None = Field(default=None, description="The writer whose addition breaks it.")
    alone: bool = Field(default=False, description="It fails on that writer's own checkpoint too.")


class Approval(BaseModel):
    by: str
    at: datetime
    commit: Commit
    outdated: bool


class Acceptance(Approval):
    override: str | None
    overridden: list[str]


class Publication(BaseModel):
    by: str
    at: datetime
    branch: str
    target: str
    number: int | None
    url: str | None
    state: Literal["open", "merged", "closed"]
    outdated: bool = Field(description="The result has changed since.")
    failing: int = Field(description="Failing CI that no agent has been sent.")
    comments: int = Field(description="Review comments that no agent has been sent.")


class Review(BaseModel):
    approvals: list[Approval]
    acceptance: Acceptance | None
    unready: list[str] = Field(description="Why it cannot be accepted yet.")
    lacks: str | None = Field(description="The approvals that it still needs, in words.")
    objections: list[str] = Field(description="What the driver would have to override.")


def checks(work: Work, run: Run | None) -> list[CheckResult]:
    if not run:
        return []
    where = {"run": run.id, "host": run.host_name, "started_at": run.started_at, "ended_at": run.ended_at}
    if run.steps is not None:
        # A setup that passed is no news.
        steps = [step for step in run.steps if (step.name, step.state) != (SETUP, "passed")]
        return [CheckResult.model_validate({**dict(step), **where, "reason": step.reason or None}) for step in steps]
    file = work.project_file
    names = {
        "check": [check.title for check in file.checks],
        "finish": [FORMAT] * bool(file.format) + [HOOKS] * bool(file.hooks),
        "regenerate": [REGENERATE],
    }[run.job.kind]
    state = "running" if run.host and not run.reason else "queued"
    return [CheckResult.model_validate({"name": name, "state": state, "reason": run.reason, **where}) for name in names]


def of_result(work: Work) -> list[CheckResult]:
    combination = work.round.integration()
    regenerating = [
        run for run in work.round.runs if run.job.kind == "regenerate" and combination and combination.id in run.needs
    ]
    found = [check for run in (*regenerating, *checking.of_result(work)) for check in checks(work, run)]
    for failure in checking.failures(work):
        for check in (check for check in found if (check.run, check.name) == (failure.run.id, failure.step.name)):
            check.fails_on_base, check.alone = failure.on_base, failure.alone
            check.culprit = failure.culprit.name if failure.culprit else None
    return found


def review(work: Work) -> Review:
    found, accepted = approving.obstacles(work), work.acceptance
    return Review(
        approvals=[
            Approval(by=each.by.name, at=each.at, commit=each.commit, outdated=not approving.is_current(work, each))
            for each in work.approvals
        ],
        acceptance=accepted
        and Acceptance(
            **accepted.model_dump(exclude={"by", "base"}), by=accepted.by.name, outdated=not approving.is_accepted(work)
        ),
        unready=found.unready,
        lacks=found.approvals,
        objections=found.objections,
    )


def publication(work: Work) -> Publication | None:
    if not (found := work.publication):
        return None
    shown = found.model_dump(include={"by", "at", "branch", "target", "number", "url", "state"})
    return Publication(
        **shown, outdated=not approving.is_published(work), failing=len(found.failing), comments=len(found.comments)
    )
