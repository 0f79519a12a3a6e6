"""Checks: which runs a work calls for, and what they say of its result and of each writer."""

from collections.abc import Iterator
from dataclasses import dataclass

from plait_coordinator.rules.hosts import watching
from plait_coordinator.rules.model.attempt import Status
from plait_coordinator.rules.model.item import BASE, Item
from plait_coordinator.rules.model.judgement import Job, Run, Step
from plait_coordinator.rules.model.round import Agent, Combination
from plait_coordinator.rules.model.work import Work
from plait_proto.ids import Commit, ItemId

Wanted = tuple[Job, list[ItemId]]


@dataclass
class Failure:
    """A step that fails on the result. What is not known yet, or cannot be, is None."""

    step: Step
    run: Run
    on_base: bool | None = None
    culprit: Agent | None = None
    alone: bool = False  # the culprit's own checkpoint fails too
    next: Job | None = None  # the run that would tell more


def combined(work: Work) -> Combination | None:
    combination = work.round.integration()
    return combination if combination and combination.status == "combined" else None


def result(work: Work) -> Item | None:
    """What is checked, approved and published: the combination, once the formatter and the hooks have had it."""
    if not (combination := combined(work)):
        return None
    if not (job := _finishing(work, combination)):
        return work.items[combination.id]
    run = find(work, job)
    return work.items[run.id if work.commit(run.id) else combination.id] if run and run.ended else None


def find(work: Work, job: Job | None) -> Run | None:
    return next((run for run in work.round.runs if run.job == job), None)


def of_result(work: Work) -> list[Run]:
    combination = combined(work)
    jobs = [_finishing(work, combination), _checking(work)] if combination else []
    return [run for job in jobs if (run := find(work, job))]


def of_writer(work: Work, agent: Agent) -> Run | None:
    return find(work, _writer_job(work, agent))


def last_trial(work: Work) -> Run | None:
    return next((run for run in reversed(work.round.runs) if run.job.writers and run.ended), None)


def failures(work: Work) -> list[Failure]:
    return [_trace(work, Failure(step, run)) for run in of_result(work) for step in run.failures]


def due(work: Work) -> bool:
    """Whether a run that it calls for has yet to end."""
    return not all((run := find(work, job)) and run.ended for job, _ in wanted(work))


def wanted(work: Work) -> Iterator[Wanted]:
    """What people wait for comes first."""
    combination = work.round.integration()
    if combination and combination.conflict and work.round.regenerating == combination.id:
        yield Job(kind="regenerate", commit=work.commit(combination.id)), [combination.id]
    if combination := combined(work):
        if job := _finishing(work, combination):
            yield job, [combination.id]
        if (job := _checking(work)) and (item := result(work)):
            yield job, [item.id]
        # One run serves all the failing checks that have come to the same commit.
        for job in (steps := [failure.next for failure in failures(work) if failure.next]):
            only = sorted({name for other in steps if other.commit == job.commit for name in other.only})
            yield job.model_copy(update={"only": only}), [combination.id]
    for agent in (*work.round.writers(), *work.round.contenders()):
        if job := _writer_job(work, agent):
            yield job, [agent.last.id]
    yield from _trial(work)


def _finishing(work: Work, combination: Combination) -> Job | None:
    needed = combination.files and (work.project_file.format or work.project_file.hooks)
    return Job(kind="finish", commit=work.commit(combination.id), since=work.base) if needed else None


def _checking(work: Work) -> Job | None:
    item, combination = result(work), combined(work)
    needed = item and combination and combination.files and work.project_file.checks
    return Job(kind="check", commit=item.commit, since=work.base) if needed and item else None


def _writer_job(work: Work, agent: Agent) -> Job | None:
    attempt = agent.current
    if not (work.project_file.checks and attempt and attempt.status is Status.FINISHED and attempt.files):
        return None
    return (
        None
        if agent.is_target or agent.carries
        else Job(kind="check", commit=work.commit(attempt.id), since=work.round.base)
    )


def _trial(work: Work) -> Iterator[Wanted]:
    """One at a time, of the newest checkpoints."""
    if not (work.project_file.warnings.checks and work.project_file.checks and watching.under_way(work)):
        return
    if run := next((run for run in work.round.runs if run.job.writers and not run.ended), None):
        yield run.job, run.needs
    elif len(items := [own[0].id for a, own in watching.writers(work) if own and not work.round.competes(a)]) > 1:
        yield Job(kind="check", since=work.round.base, writers=items), [BASE, *items]


def _trace(work: Work, failure: Failure) -> Failure:
    """Try the base, then take the writers off again from the last, until it passes."""
    combination, name = combined(work), failure.step.name
    if failure.run.job.kind != "check" or not combination:
        return failure
    only = [name] if any(check.title == name for check in work.project_file.checks) else []
    if (on_base := _fails(work, work.base, name)) is None:
        failure.next = Job(kind="check", commit=work.base, only=only)
        return failure
    failure.on_base, culprit = on_base, None
    for writer, commit in [] if on_base else reversed(work.steps(combination)):
        if (fails := _fails(work, commit, name)) is None:
            failure.next = Job(kind="check", commit=commit, only=only)
            return failure
        if not fails:
            break
        culprit = next((each for each in work.round.agents if each.name == writer), None)  # the name is a host's word
    failure.culprit = culprit
    failure.alone = bool(culprit and (own := work.commit(culprit.last.id)) and _fails(work, own, name))
    return failure


def _fails(work: Work, commit: Commit, name: str) -> bool | None:
    """None until it has been tried there. Where setup fails, so does every check."""
    for run in work.round.runs:
        if run.steps is not None and (run.job.kind, run.job.commit) == ("check", commit):
            state = next((step.state for step in run.steps if step.name == name), None)
            if state in ("passed", "failed"):
                return state == "failed"
            if state is None and (not run.job.only or name in run.job.only):
                return bool(run.failures) and name != "setup"
    return None
