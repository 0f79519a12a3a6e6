"""What a host's report does to a work. A report can be late or come twice, and then changes no state."""

from datetime import datetime, timedelta
from typing import Any

from plait_coordinator.rules.hosts import running, watching
from plait_coordinator.rules.model.attempt import Ask, Attempt, Conclusion, Setup, Status
from plait_coordinator.rules.model.item import BASE, Item, fields_of
from plait_coordinator.rules.model.round import Agent, Conflict
from plait_coordinator.rules.model.usage import Usage
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.rounds import rivals, supervising
from plait_proto.agents import Trouble
from plait_proto.answers import MAX_CRITERIA
from plait_proto.ids import Commit, HostId, ItemId
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import fingerprint
from plait_proto.words import counted

FAULTS = {
    pb.FAULT_UNKNOWN_KEY: "its one-time key was gone",
    pb.FAULT_DAMAGED: "the package was damaged",
    pb.FAULT_IDENTITY: "its one-time key was not signed by the receiver",
    pb.FAULT_OBJECTS: "git objects were missing or unsound; run `git fetch` in both hosts' checkouts "
    "(with `--unshallow` in a shallow one)",
}


def apply(work: Work, host: HostId, report: pb.Report, now: datetime) -> None:
    match report.WhichOneof("body"):
        case "running":
            _running(work, host, report.running, now)
        case "ended":
            # Its host may have been away while a later round began.
            _ended(work.around(report.ended.attempt_id), host, report.ended, now)
        case "rolled":
            _rolled(work, host, report.rolled, now)
        case "ran":
            running.ran(work, host, report.ran, now)
        case "forge_news":
            _forge_news(work, host, report.forge_news)
        case "compared":
            watching.compared(work, host, report.compared, now)
        case "combined":
            _combined(work, host, report.combined)
        case "holds":
            item = work.items.get(ItemId(report.holds))
            if item and host not in item.holders:
                item.holders.append(host)
        case "lacks_base":
            work.lacks_base[host] = [Commit(commit) for commit in report.lacks_base.haves]
        case "transfer_failed":
            _transfer_failed(work, host, report.transfer_failed)
        case "dropped":
            work.to_drop = [other for other in work.to_drop if other != host]


def _open_attempt(work: Work, host: HostId, report: pb.Running | pb.Rolled | pb.Ended) -> tuple[Agent, Attempt] | None:
    found = work.round.attempt(report.attempt_id)
    if not found or (found[1].host, found[1].number) != (host, report.fence):
        return None
    return None if found[1].released else found


def _running(work: Work, host: HostId, report: pb.Running, now: datetime) -> None:
    if found := _open_attempt(work, host, report):
        _progress(*found, report, now)


def gist(report: pb.Running) -> str:
    """A digest of all that it says beside its progress."""
    (rest := pb.Running()).CopyFrom(report)
    rest.ClearField("last_action")
    rest.ClearField("usage")
    return fingerprint(rest.SerializeToString())[:16]


def note_progress(attempt: Attempt, report: pb.Running) -> None:
    attempt.last_action, attempt.usage = report.last_action[:200] or None, Usage(**fields_of(report.usage))


def _progress(agent: Agent, attempt: Attempt, report: pb.Running, now: datetime) -> None:
    if not report.HasField("setup"):
        return  # its host restarted, and knows less than it has told already
    attempt.ran, attempt.steered, attempt.refused = True, report.steer, report.refused
    attempt.setup, attempt.calls, attempt.told = Setup(**fields_of(report.setup)), report.calls, gist(report)
    note_progress(attempt, report)
    attempt.trouble, attempt.remedy = Trouble(report.trouble) if report.trouble else None, report.reason or None
    limited = report.HasField("resumes_in") and report.steer == attempt.steer
    attempt.resumes_at = now + timedelta(seconds=report.resumes_in) if limited else None
    attempt.asks = [Ask(**fields_of(ask)) for ask in report.asks]
    attempt.replies = {ask.id: attempt.replies[ask.id] for ask in attempt.asks if ask.id in attempt.replies}
    for guidance in agent.guidance:
        if guidance.id in report.applied and guidance.attempt == attempt.id:
            guidance.state = "applied"
    for notice in agent.notices:
        notice.applied |= notice.id in report.applied


def _rolled(work: Work, host: HostId, report: pb.Rolled, now: datetime) -> None:
    if not (found := _open_attempt(work, host, report)):
        return
    agent, attempt = found
    move = agent.move if agent.move and agent.move.stage == "packing" and report.packed == attempt.steer else None
    if move and report.fault:
        move.reason = report.fault
    if report.number <= attempt.rolled or report.fault:
        return
    item = Item.reported(report.item, f"the files of {agent.name}", [attempt.start] if report.item.commit else [], host)
    item.rolling_of, item.kept, work.items[item.id] = attempt.id, False, item
    attempt.rolling.append(item.id)
    attempt.rolled, attempt.checkpointed_at = report.number, now
    attempt.files = report.files if report.item.commit else None
    if move:
        move.packed = item.id


def _ended(work: Work, host: HostId, report: pb.Ended, now: datetime) -> None:
    if not (found := _open_attempt(work, host, report)):
        return
    agent, attempt = found
    resting = attempt.pause or attempt.resumes_at or attempt.asks
    attempt.released, attempt.copy_kept = True, report.copy_kept
    _progress(agent, attempt, report.last, now)
    attempt.verdict = "changes" if report.verdict == "changes" else "approve" if report.verdict else None
    attempt.omitted, attempt.resumes_at, attempt.size = report.omitted, None, report.size
    if report.HasField("conclusion"):
        _conclude(work, agent, attempt, report.conclusion)
    for guidance in agent.guidance:
        if (guidance.attempt, guidance.state) == (attempt.id, "pending"):
            guidance.state = "undelivered"
    # Even a fenced attempt's files are kept, so that a person can recover them.
    built_on = [attempt.start] if report.item.commit else []
    work.items[attempt.id] = Item.reported(report.item, f"the work of {agent.name}", built_on, host)
    if report.item.commit:
        attempt.files, attempt.checkpointed_at = report.files, now
        attempt.last_action = f"changed {counted(report.files, 'file')}" if report.files else "no changes"
    elif report.finished:
        attempt.last_action = "wrote its report" if report.item.report else "made no report"
    if attempt is agent.current and (attempt.live or attempt.status is Status.LOST):
        attempt.end(Status.FINISHED if report.finished else Status.FAILED, report.reason or None, now)
        # It was only waiting, and loses nothing by going on waiting in a new attempt.
        intact = not report.copy_kept and agent.name not in work.round.editing
        if report.interrupted and resting and intact:
            attempt.status, agent.next = Status.STOPPED, "resume"
            agent.starts_paused = attempt.pause and not attempt.limited
            if agent.move and agent.move.under_way:
                agent.starts_paused = agent.move.was_paused


def _conclude(work: Work, agent: Agent, attempt: Attempt, said: pb.Conclusion) -> None:
    if agent.duty == "judge":
        attempt.conclusion = Conclusion(picks=rivals.ranked(work, agent, list(said.picks)))
    elif agent.duty == "verify":
        decision: Any = said.decision if said.decision in ("accept", "iterate") else "person"
        picks = [name for name in supervising.duty(work).choices if name in said.picks]
        attempt.conclusion = Conclusion(decision=decision, met=said.met[:MAX_CRITERIA], picks=picks)
        attempt.verdict = "approve" if decision == "accept" else "changes"


def _combined(work: Work, host: HostId, report: pb.Combined) -> None:
    if (held := work.items.get(ItemId(report.item.id))) and held.commit == report.item.commit:
        # Two hosts can be asked in turn, and both get the same commit.
        if host not in held.holders and held.details == (report.item.details or None):
            held.holders.append(host)
        return
    combination = next((c for c in work.round.combinations if c.id == report.item.id), None)
    if not combination or combination.status != "combining":
        return
    built_on = [BASE, *combination.writers, *combination.resolutions] if report.item.commit else []
    work.items[combination.id] = Item.reported(report.item, "the combination", built_on, host)
    combination.host, combination.combined, combination.blocked = host, list(report.combined), False
    combination.steps = [Commit(step) for step in report.steps]
    if not report.item.commit:
        combination.status, combination.reason = "failed", "git could not combine the writers"
    elif report.conflict_agent:
        combination.status = "conflict"
        against = list(report.conflict_against)
        combination.conflict = Conflict(
            agent=report.conflict_agent,
            against=against,
            count=report.conflict_count,
            in_lock_files=report.in_lock_files,
        )
    else:
        combination.status, combination.files = "combined", report.files


def _forge_news(work: Work, host: HostId, news: pb.ForgeNews) -> None:
    publication, ids = work.publication, {*news.failing, *news.comments}
    # One that crossed `fix` on its way would bring back what was sent.
    if publication and publication.host == host and ids.isdisjoint(publication.handled):
        publication.state = "merged" if news.state == "merged" else "closed" if news.state == "closed" else "open"
        publication.failing, publication.comments = list(news.failing), list(news.comments)
        publication.feedback = ItemId(news.item.id) if ids else None
        if publication.feedback and publication.feedback not in work.items:
            work.items[publication.feedback] = Item.reported(news.item, "the forge's comments", [], host)


def _transfer_failed(work: Work, host: HostId, report: pb.TransferFailed) -> None:
    for transfer in work.transfers:
        if transfer.id == report.transfer_id and host in (transfer.sender, transfer.receiver):
            fault = FAULTS.get(report.fault, "a host could not read or write its disk")
            work.items[transfer.item].faults.setdefault(transfer.receiver, []).append(fault)
            work.transfers.remove(transfer)
            return
