"""The coordinator's part of a work's evidence: all but the words and the changes that only hosts hold."""

import json
from collections.abc import Iterable
from datetime import datetime

from plait_coordinator.rules.hosts import checking
from plait_coordinator.rules.model.attempt import Attempt
from plait_coordinator.rules.model.item import BASE, Item
from plait_coordinator.rules.model.judgement import Approval
from plait_coordinator.rules.model.planning import Revision
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import approving
from plait_coordinator.rules.rounds import supervising
from plait_coordinator.rules.shown.events import Entry
from plait_proto.evidence import record as recorded
from plait_proto.ids import ItemId


def record(work: Work, deeds: Iterable[Entry], now: datetime) -> recorded.Record:
    accepted = work.acceptance
    subject = recorded.Subject(
        id=work.id,
        request=work.request,
        author=work.author.name,
        driver=work.driver.name,
        created_at=work.created_at,
        recorded_at=now,
        under_way=work.active,
        base=work.round.base,
        uncommitted=work.round.uncommitted,
        scratch=bool(work.room and work.room.scratch),
        criteria=supervising.criteria(work) if work.supervision else [],
        approvals=[_approval(each, approving.is_current(work, each)) for each in work.approvals],
        acceptance=accepted and _approval(accepted, approving.is_accepted(work)),
        pull_request=work.publication and work.publication.url,
    )
    return recorded.Record(
        work=subject,
        revisions=[_revision(work, each) for each in (work.planning.revisions if work.planning else ())],
        rounds=[_round(work.as_of(number)) for number in range(1, len(work.rounds) + 1)],
        decisions=[
            recorded.Decision(by=each.actor, at=each.at, kind=each.kind, data=each.data)
            for each in deeds
            if each.actor and each.kind != "command.deliver"  # which only moves a copy of something
        ],
    )


def sources(work: Work, made: recorded.Record) -> tuple[list[Item], list[Item]]:
    """The items that its signer has to hold, and those that only add words."""
    commits = {commit for result in made.results().values() for commit in result.inputs()}
    needed = [item for item in work.items.values() if item.kept and (item.commit in commits or item.id == BASE)]
    return needed * bool(commits), [work.items[each.id] for _, each in work.attempts() if each.id in work.items]


def _approval(approval: Approval, current: bool) -> recorded.Approval:
    return recorded.Approval(**approval.model_dump(exclude={"by"}), by=approval.by.name, outdated=not current)


def _revision(work: Work, revision: Revision) -> recorded.Revision:
    content = revision.model_dump(mode="json", include={"spec", "agents"}, exclude_defaults=True)
    if content:
        note = recorded.Note(digest="", text=json.dumps(content.get("spec", content), ensure_ascii=False))
    else:
        note = recorded.Note(digest=(revision.note and work.items[revision.note].details) or "")
    return recorded.Revision(**revision.model_dump(), content=note)


def _round(work: Work) -> recorded.Round:
    round = work.round
    return recorded.Round(
        **round.model_dump(include={"kind", "text", "by", "at"}),
        number=len(work.rounds),
        agents=[_agent(work, agent) for agent in round.agents if not (agent.carries or agent.is_target)],
        checks=[
            recorded.Check(**step.model_dump(), commit=run.job.commit, host=run.host_name)
            for run in round.runs
            for step in run.steps or ()
            if run.job.commit
        ],
        result=None if round.plans else _result(work),
    )


def _agent(work: Work, agent: Agent) -> recorded.Agent:
    attempts = [_attempt(work, agent, attempt) for attempt in agent.attempts]
    return recorded.Agent(**agent.model_dump(mode="json", exclude={"attempts"}), attempts=attempts)


def _attempt(work: Work, agent: Agent, attempt: Attempt) -> recorded.Attempt:
    item = work.items.get(attempt.id)
    answered = agent.duty and attempt.conclusion
    digests = {"prompt": item.prompt, "report": item.report, "answer": answered and item.details} if item else {}
    return recorded.Attempt.model_validate(
        attempt.model_dump(mode="json")
        | {name: {"digest": digest} for name, digest in digests.items() if digest}
        | {"host": attempt.host_name, "tool": attempt.setup and attempt.setup.model_dump()}
        | {"start": work.commit(attempt.start), "commit": work.commit(attempt.id)}
    )


def _result(work: Work) -> recorded.Result | None:
    if not ((combination := checking.combined(work)) and (combined := work.commit(combination.id))):
        return None

    def writer(id: ItemId) -> dict[str, str | None]:
        found = work.round.attempt(id)
        assert found
        return {"name": found[0].name, "start": work.commit(found[1].start), "commit": work.commit(id)}

    item = checking.result(work)  # none while the formatter runs
    return recorded.Result.model_validate(
        {
            "writers": list(map(writer, combination.writers)),
            "resolutions": list(map(work.commit, combination.resolutions)),
            "combined": combined,
            "commit": item.commit if item else combined,
            "files": combination.files,
        }
    )
