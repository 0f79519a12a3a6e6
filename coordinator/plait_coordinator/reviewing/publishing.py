"""Publishing a result from a member's own host, and what comes after: the forge's word, and a target that moves."""

import asyncio
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from plait_coordinator.rules.hosts import checking, reports
from plait_coordinator.rules.hosts.assignments import following
from plait_coordinator.rules.model.attempt import Status
from plait_coordinator.rules.model.judgement import Publication
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.split import Branch
from plait_coordinator.rules.model.team import Role
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import approving, editing, queries, rights
from plait_coordinator.rules.rounds import opening, rooms
from plait_coordinator.rules.shown import evidence, standing
from plait_coordinator.transactions import State
from plait_coordinator.working.changing import Changing
from plait_coordinator.working.reading import Reader
from plait_coordinator.working.takeover import Takeover
from plait_proto.documents import Document
from plait_proto.errors import refused
from plait_proto.evidence import summary
from plait_proto.ids import COMMIT, ID, Commit, HostId
from plait_proto.parts import Reference
from plait_proto.publishing import Feedback, Plan, Published
from plait_proto.v1 import host_pb2 as pb


class Whither(Document):
    host: Annotated[HostId, Field(pattern=ID)] = Field(description="A host of yours. Its sign-in is used.")
    remote: Reference | None = None
    target: Branch | None = Field(
        default=None, description="Default: the branch that the work began on, or the main one."
    )


class How(Whither):
    """What is left out is as it was the last time, or as the project's file says."""

    branch: Branch | None = None
    title: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,1000}$")] | None = None
    body: Annotated[str, Field(max_length=1_000_000)] | None = None
    history: Literal["writers", "one"] | None = None
    draft: bool | None = None


class Publish(How):
    commit: Annotated[Commit, Field(pattern=COMMIT)] | None = Field(
        default=None, description="The result that you mean."
    )
    with_unpushed: bool = Field(default=False, description="Confirms that the plan's `unpushed` may go out too.")


class Publishing(Changing):
    def __init__(self, state: State, reader: Reader, takeover: Takeover) -> None:
        super().__init__(state)
        self._reader, self._takeover = reader, takeover

    async def plan(self, id: str, how: How) -> Plan:
        """Nothing is pushed."""
        work = await asyncio.to_thread(self._at_own, id, how.host)
        return TypeAdapter(Plan).validate_json(await self._ask(work, how, _order(work, how, "plan")))

    async def publish(self, id: str, how: Publish) -> Published:
        work = await asyncio.to_thread(self._at_own, id, how.host)
        approving.require_accepted(work)
        order = _order(work, how, "all" if how.with_unpushed else "result")
        if how.commit not in (None, order.result):
            raise refused("The result has changed since you looked.", f"See what is new with `plait review {id}`.")
        published = TypeAdapter(Published).validate_json(await self._ask(work, how, order))
        await asyncio.to_thread(self._record, id, how.host, order, published)
        return published

    async def feedback(self, id: str) -> Feedback:
        """Asks the forge now. Its host also does so every few minutes."""
        work = await asyncio.to_thread(self.get, id)
        rights.require_code(self._me, work.project)
        if not (work.publication and work.publication.number):
            raise refused("This work has no pull request.", f"Open one with `plait publish {id}`.")
        host = work.publication.host
        heard = pb.Heard.FromString(await self._reader.read(work, [host], pb.Query(hear=following(work))))
        await asyncio.to_thread(self._heard, id, host, heard.news)
        return TypeAdapter(Feedback).validate_json(heard.feedback)

    async def update(self, id: str, whither: Whither) -> Work:
        """The target's new commits join the work as a writer that comes first."""
        work = await asyncio.to_thread(self._at_own, id, whither.host)
        rights.require_driver(self._me, work)
        queries.require_unmerged(work)
        if work.round.uncommitted:
            raise refused("This work began from uncommitted edits, so it has no commit to bring up to date.")
        await self._takeover.deliver(work, work.base_item, whither.host)
        query = pb.Query(newer_base=_destination(work, whither))
        newer = pb.NewerBase.FromString(await self._reader.read(work, [whither.host], query))
        return await asyncio.to_thread(self._updated, id, whither.host, newer)

    async def issue(self, project: str, host: HostId, url: str) -> str:
        """A request made of a forge's issue."""
        await asyncio.to_thread(self._linked, project, host)
        return (await self._reader.of_project(project, host, pb.Query(issue=url))).decode()

    def _linked(self, project: str, host: HostId) -> None:
        with self._state.reading() as records:
            fleet = records.fleet(records.project(project).id)
            rights.require_role(self._me, Role.EDITOR)
            self._own(fleet, host)

    def _at_own(self, id: str, host: HostId) -> Work:
        queries.require_open(work := self.get(id))
        self._linked(work.project, host)
        return work

    async def _ask(self, work: Work, how: How, order: pb.Publish) -> bytes:
        await self._takeover.deliver(work, queries.result(work).id, how.host)
        return await self._reader.read(work, [how.host], pb.Query(publish=order))

    def _record(self, id: str, host: HostId, order: pb.Publish, done: Published) -> None:
        with self._change(id, "publish", commit=order.result, branch=done.plan.branch, url=done.url) as (work, _, now):
            before, place = work.publication, (order.to.remote or None, done.plan.branch)
            # With its forge out of reach, a push to the same place has still updated the same pull request.
            same = before and (done.url == before.url if done.url else place == (before.remote, before.branch))
            work.publication = Publication.model_validate(
                {
                    **(dict(before) if before and same else {"number": done.url and done.number, "url": done.url}),
                    "branch": done.plan.branch,
                    "target": done.plan.target,
                    "by": self._me.name,
                    "host": host,
                    "at": now,
                    "commit": order.result,
                    "history": order.history,
                    "remote": order.to.remote or None,
                    "heads": list(dict.fromkeys([*(before.heads if before else ()), done.head])),
                    "state": "open",
                }
            )

    def _heard(self, id: str, host: HostId, news: pb.ForgeNews) -> None:
        with self._state.transaction(Role.VIEWER) as transaction, transaction.changing(id) as (work, _):
            reports.apply(work, host, pb.Report(forge_news=news), transaction.now)

    def _updated(self, id: str, host: HostId, newer: pb.NewerBase) -> Work:
        with self._command(id, "update", target=newer.target, commit=newer.item.commit) as (work, fleet, now):
            if work.room:
                rooms.update(work, newer, fleet[host], self._me.name, now)
            else:
                editing.follow_target(work, newer, fleet[host], now)
        return work


def _destination(work: Work, whither: Whither) -> pb.Destination:
    before, rules = work.publication, work.project_file.publish
    return pb.Destination(
        base=work.base,
        began_on=work.began_on or "",
        remote=whither.remote or (before and before.remote) or rules.remote or "",
        target=whither.target or (before and before.target) or rules.target or "",
    )


def _reports(work: Work, agent: Agent, host: HostId) -> list[str]:
    """An attempt that went on from another tells only of what it added."""
    attempts = agent.attempts[: agent.counts]
    first = max((index for index, attempt in enumerate(attempts) if not attempt.resume), default=0)
    *earlier, last = (work.items[each.id] for each in attempts[first:] if each.status is Status.FINISHED)
    return [item.report for item in (*(each for each in earlier if host in each.holders), last) if item.report]


def _order(work: Work, how: How, push: str) -> pb.Publish:
    result, combination, before = queries.result(work), checking.combined(work), work.publication
    assert combination
    if not before or how.branch in (None, before.branch):
        queries.require_unmerged(work)
    elif before.number and before.state == "open":
        hint = f"Close it on the forge and run `plait pr {work.id}`. Another branch then opens a new one."
        raise refused(f"Its pull request is from the branch {before.branch}, and a work has only one open.", hint)
    rules, accepted = work.project_file.publish, work.acceptance
    checks = [f"{check.name}: {check.state}" for check in standing.of_result(work)]
    if accepted and accepted.override and approving.is_accepted(work):
        checks.append(f"Overridden by {accepted.by.name}: {accepted.override} ({', '.join(accepted.overridden)})")
    parts = [
        pb.Part(name=agent.name, commit=commit, reports=_reports(work, agent, how.host))
        for agent, commit in opening.parts(work, combination)
    ]
    summed_up = summary.lines(evidence.record(work, (), work.created_at))
    return pb.Publish(
        push=push,
        to=_destination(work, how),
        request=work.request,
        parts=parts,
        result=result.commit or "",
        checks=checks,
        evidence=[*summed_up, f"The signed record is written by `plait evidence {work.id}`, until the work is closed"],
        branch=how.branch or (before and before.branch) or work.branch or "",
        title=how.title,
        body=how.body,
        history=how.history or (before and before.history) or rules.history,
        draft=rules.draft if how.draft is None else how.draft,
        pushed=before.heads if before else (),
        number=(before and before.number) or 0,
    )
