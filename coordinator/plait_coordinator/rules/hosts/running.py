"""Giving the runs that a work calls for to hosts, and taking their results."""

from datetime import datetime

from plait_coordinator.rules.hosts import checking, exchange, placement
from plait_coordinator.rules.model.fleet import Fleet, Presence, by_preference
from plait_coordinator.rules.model.item import BASE, Item, fields_of
from plait_coordinator.rules.model.judgement import Run, Step
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import commands
from plait_proto.ids import HostId
from plait_proto.project_file import SETUP
from plait_proto.v1 import host_pb2 as pb


def advance(work: Work, fleet: Fleet, now: datetime) -> None:
    round, runs = work.round, []
    for job, needs in () if work.discarded else list(checking.wanted(work)):
        if not (run := checking.find(work, job)):
            round.runs.append(run := Run(id=work.new_id("k"), job=job, needs=[BASE, *needs]))
        runs.append(run)
    # Those that have ended stay, so that nothing is run twice; of trials, only the last.
    trial = checking.last_trial(work)
    round.runs = [run for run in round.runs if run in runs or (run.ended and (run is trial or not run.job.writers))]
    for run in runs:
        if not run.ended:
            _place(work, run, fleet, now)


def ran(work: Work, host: HostId, report: pb.Ran, now: datetime) -> None:
    run = next((run for run in work.round.runs if run.id == report.item.id), None)
    if not run or run.ended or run.host != host:
        return
    run.steps, run.reason, run.ended_at = [Step(**fields_of(step)) for step in report.steps], None, now
    if run.job.kind == "regenerate" and report.item.commit:
        commands.add_resolution(work, run.needs[-1], report.item, host)
    elif not run.job.writers:
        built_on = run.needs[-1:] if report.item.commit else []
        work.items[run.id] = Item.reported(report.item, "the log of a check", built_on, host)
    else:
        work.round.trial_log = Item.reported(report.item, "the log of a trial", [], host)


def _place(work: Work, run: Run, fleet: Fleet, now: datetime) -> None:
    run.reason, run.blocked, run.queued_for = None, False, []
    if run.host and (fleet[run.host].presence is Presence.LOST or not fleet[run.host].takes(work)):
        run.host = None
    if not run.host:
        takers = [host for host in by_preference(fleet, work) if host.takes(work)]
        takers = [host for host in takers if not work.terms.policy.forbids("hosts", host.name)]
        willing = [host for host in takers if not host.closed]
        # Only the checkout that the request came from is known to have the hook.
        if run.job.kind == "finish" and any(host.id == work.origin and host.online for host in willing):
            willing = [fleet[work.origin]]
        if not (free := [host for host in willing if placement.is_free(work, host)]):
            run.blocked, run.queued_for = not willing, [host.id for host in willing]
            closed = takers[0].closed if takers else "no host takes this work"
            run.reason = placement.queueing(willing) if willing else closed
            return
        # The tools that a project needs are surest to be where its agents have run.
        used = {attempt.host for _, attempt in work.round.attempts() if attempt.ran}
        host = min(free, key=lambda host: (host.id not in used, not host.owned(work), host.id != work.origin))
        run.host, run.host_name, run.started_at, work.turn = host.id, host.name, now, now.timestamp()
    if fault := exchange.hopeless(work, run.host, run.needs, fleet):
        run.steps, run.ended_at = [Step(name=SETUP, state="failed", reason=fault)], now
        return
    doubt = exchange.distrust(work, run.host, run.needs, fleet)
    run.blocked, run.reason = bool(doubt), doubt or exchange.delay(work, run.host, run.needs, fleet)
