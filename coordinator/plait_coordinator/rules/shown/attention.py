"""Everything in a work that waits for a person."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, Field

from plait_coordinator.rules.model.attempt import LIVE, Status
from plait_coordinator.rules.model.fleet import Host
from plait_coordinator.rules.model.limits import FORBIDDEN
from plait_coordinator.rules.shown import shapes
from plait_proto.ids import WorkId
from plait_proto.words import counted

FORGOTTEN_AFTER = timedelta(days=1)
# The most urgent first.
AttentionKind = Literal[
    "approval", "question", "consent", "identity", "offer", "budget", "spec", "plan", "choice", "conflict",
    "would_conflict", "out_of_bounds", "failed", "check", "changes", "forge", "lost", "stranded", "proposal",
    "suggestion", "stalled", "unreachable", "limit", "undelivered", "open", "paused", "stopped", "review", "publish",
    "forgotten",
]  # fmt: skip


class WayOn(BaseModel):
    action: Literal["guide", "pause", "defer"] = Field(description="The agent's route of that name.")
    agent: str
    after: str | None = None
    command: str


class Attention(BaseModel):
    work: WorkId | None
    kind: AttentionKind
    member: str | None = Field(description="Whom it waits for. Null for any editor but the driver.")
    agent: str | None = None
    about: str | None = Field(default=None, description="The ask or proposal by its id, or the host by its name.")
    reason: str | None
    command: str = Field(description="The command that settles it.")
    ask: shapes.Ask | None = None
    choices: list[WayOn] = Field(default=[], description="Where there are several ways on.")


def attention(work: shapes.Work, now: datetime) -> Iterator[Attention]:
    if work.status not in shapes.OPEN:
        return
    entry = partial(Attention, work=work.id, member=work.driver)
    if work.offered_to:
        reason = f"you are asked to drive it in place of {work.driver}"
        yield entry(kind="offer", member=work.offered_to, reason=reason, command=f"plait take-over {work.id}")
    yield from _of_rounds(work)
    if conflict := work.result.conflict:
        yield entry(
            kind="conflict", agent=conflict.agent, reason=work.result.reason, command=f"plait resolve {work.id}"
        )
    for warning in filter(partial(urgent, work), work.warnings):
        agents = [agent for agent in work.agents if agent.name in warning.agents]
        files, choices = counted(warning.count, "file"), list(_choices(agents, warning.kind == "would_conflict"))
        reason = f"{' and '.join(warning.agents)} would conflict in {files}"
        reason = f"it has changed {files} outside its allowed paths" if warning.kind == "out_of_bounds" else reason
        yield entry(
            kind=warning.kind, agent=agents[-1].name, reason=reason, command=choices[0].command, choices=choices
        )
    for agent in work.agents:
        if not agent.left_out:
            yield from _of_agent(work, agent)
    yield from _of_result(work)
    ends = [attempt.ended_at for agent in work.agents for attempt in agent.attempts if attempt.ended_at]
    if (
        work.status == "combined"
        and not (work.review.approvals or work.room)
        and work.result.files
        and not work.result.applied
        and now - max(ends, default=now) > FORGOTTEN_AFTER
    ):
        reason = "its result has not been applied or discarded"
        yield entry(kind="forgotten", reason=reason, command=f"plait apply {work.id}")


def _of_rounds(work: shapes.Work) -> Iterator[Attention]:
    entry = partial(Attention, work=work.id, member=work.driver)
    for limit in work.reached:
        flag = "tokens" if limit.unknown else limit.measure.removesuffix("_usd")
        command = f"plait limits {work.id} --{'agent-' * (limit.scope == 'agent')}{flag} N"
        command = "plait policy --set FILE" if limit.by_policy else command
        yield entry(kind="budget", agent=limit.agent, reason=limit.text, command=command)
    if work.planning and work.planning.awaited and (stage := work.planning.stage):
        yield entry(kind=stage, reason=f"its {stage} waits for approval", command=f"plait revisions {work.id}")
    for contest in (contest for contest in work.contests if contest.awaited):
        reason, command = f"one of {', '.join(contest.rivals)} is to be chosen", f"plait compare {work.id}"
        yield entry(kind="choice", about=contest.name, reason=reason, command=command)
    for each in work.room.suggestions if work.room else ():
        reason = f"{each.by} wants to ask: {each.message.text}"
        yield entry(kind="suggestion", about=each.id, reason=reason, command=f"plait room send {each.id}")
    verified = work.supervision and work.supervision.decision == "accept" and work.status == "combined"
    if verified and work.result.files and not (work.review.approvals or work.result.applied):
        yield entry(kind="review", reason="its verifier has accepted it", command=f"plait review {work.id}")


def _of_result(work: shapes.Work) -> Iterator[Attention]:
    entry, fix = partial(Attention, work=work.id, member=work.driver), f"plait fix {work.id}"
    review, publication = work.review, work.publication
    accepted = bool(review.acceptance and not review.acceptance.outdated)
    if not (accepted or work.result.applied or work.result.conflict):
        for check in (check for check in work.result.checks if check.state == "failed"):
            reason = f"{check.name} fails" + ", as it does on the base" * bool(check.fails_on_base)
            yield entry(
                kind="check",
                agent=check.culprit,
                reason=reason,
                command=f"plait checks {work.id}" if check.fails_on_base else fix,
            )
        for agent in (agent for agent in work.agents if agent.verdict == "changes" and not agent.left_out):
            if not agent.conclusion:
                yield entry(kind="changes", agent=agent.name, reason="it asks for changes", command=fix)
            elif not work.reached:
                command = f"plait report {work.id}/{agent.name}"
                yield entry(kind="changes", agent=agent.name, reason="it calls for a person", command=command)
    if publication and publication.state == "open" and (publication.failing or publication.comments):
        news = f"{counted(publication.failing, 'failing check')} and {counted(publication.comments, 'comment')}"
        yield entry(kind="forge", reason=f"its pull request has {news}", command=fix)
    # Someone has begun to approve it, so it is meant to be published rather than applied.
    if work.status == "combined" and review.approvals and not (review.unready or work.result.applied):
        approved = {approval.by for approval in review.approvals if not approval.outdated}
        if review.lacks:
            member = None if work.driver in approved else work.driver
            yield entry(kind="review", member=member, reason=review.lacks, command=f"plait review {work.id}")
        else:
            command = f"plait {'publish' if accepted else 'accept'} {work.id}"
            yield entry(kind="publish", reason=f"it is {'accepted' if accepted else 'approved'}", command=command)


def urgent(work: shapes.Work, warning: shapes.WorkWarning) -> bool:
    """Whether the observer puts it to a person. Once both writers have ended, a conflict shows by itself."""
    if warning.kind == "would_conflict":
        return work.observer and any(agent.name in warning.agents and agent.status in LIVE for agent in work.agents)
    return work.observer and warning.kind == "out_of_bounds" and not work.result.applied


def _choices(agents: list[shapes.Agent], conflict: bool) -> Iterator[WayOn]:
    for agent in reversed(sorted(agents, key=lambda agent: agent.status in LIVE)):  # noqa: C413
        name = f"{agent.work}/{agent.name}"
        if agent.status in LIVE or not conflict:
            yield WayOn(action="guide", agent=agent.id, command=f"plait guide {name} TEXT")
        if agent.status is Status.RUNNING:
            yield WayOn(action="pause", agent=agent.id, command=f"plait pause {name}")
        for other in agents if agent.status in LIVE else ():
            if other is not agent:
                yield WayOn(
                    action="defer", agent=agent.id, after=other.name, command=f"plait defer {name} {other.name}"
                )


def of_hosts(hosts: list[Host]) -> Iterator[Attention]:
    for host in (host for host in hosts if host.offer.doubts):
        for peer in filter(host.doubts, hosts):
            reason = f"the identity key of {peer.name} has changed, so {host.name} exchanges nothing with it"
            command = f"plait host trust {peer.name}  # on {host.name}"
            yield Attention(work=None, kind="identity", member=host.owner.name, reason=reason, command=command)


def _of_agent(work: shapes.Work, agent: shapes.Agent) -> Iterator[Attention]:
    name = f"{work.id}/{agent.name}"

    def entry(
        kind: AttentionKind, command: str, reason: str | None = None, member: str | None = None, **more: Any
    ) -> Attention:
        member, reason = member or work.driver, reason or agent.reason
        return Attention(
            work=work.id, kind=kind, member=member, agent=agent.name, reason=reason, command=command, **more
        )

    for ask in agent.asks:
        if ask.kind == "question":
            yield entry("question", f"plait answer {name} --id {ask.id} TEXT", ask.text, ask=ask, about=ask.id)
        else:
            yield entry(
                "approval", f"plait allow {name} --id {ask.id}", ask.text, agent.approver, ask=ask, about=ask.id
            )
    for asked in agent.asked:
        billed = f", billed to your account ({asked.account})" if asked.account else ""
        reason = f"{work.driver} wants to run it on {asked.host} with {agent.harness}{billed}"
        command = f"plait consent give {work.id} --host {asked.host}" + ("" if asked.confined else " --unconfined")
        yield entry("consent", command, reason, asked.owner, about=asked.host)
    for proposal in (proposal for proposal in agent.proposals if proposal.state == "proposed"):
        reason = f"{proposal.by} proposes: {proposal.text}"
        yield entry("proposal", f"plait proposal accept {proposal.id}", reason, about=proposal.id)
    if agent.open_on:
        yield entry("open", f"plait open {name} --done", f"a person has its files open on {agent.open_on}")
    elif agent.status is Status.FAILED:
        yield entry("failed", f"plait start {name}")
    elif agent.status is Status.LOST:
        yield entry("lost", f"plait start {name}" + " --here" * agent.pinned)
    elif agent.status is Status.STOPPED and (work.result.status == "waiting" or agent.duty == "verify"):
        yield entry("stopped", f"plait start {name}")
    elif agent.status is Status.PAUSED and not work.reached:
        wait: AttentionKind = "unreachable" if agent.trouble == "unreachable" else "limit"
        yield entry(wait if agent.resumes_at else "paused", f"plait resume {name}")
    elif agent.stranded or (agent.blocked and not agent.asked):
        forbidden = (agent.reason or "").startswith((f"{FORBIDDEN} harnesses", f"{FORBIDDEN} models"))
        yield entry("stranded", "plait policy" if forbidden else f"plait start {name} --host NAME")
    elif agent.status is Status.RUNNING and agent.trouble in ("stalled", "unreachable"):
        yield entry("stalled" if agent.trouble == "stalled" else "unreachable", f"plait stop {name}")
    latest = {guidance.text: guidance.state for guidance in agent.guidance}
    if (count := list(latest.values()).count("undelivered")) and not work.result.applied:
        yield entry(
            "undelivered", f"plait guide {name} TEXT", f"{counted(count, 'piece')} of guidance did not reach it"
        )
