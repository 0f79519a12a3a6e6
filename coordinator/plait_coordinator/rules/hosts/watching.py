"""Early warnings: which keeper compares a work's writers, what it is given, and what its findings do to the work.

Each work tells every comparing host of its project about its own writers only. The hosts put those together, so a save
changes another work only when that work's warnings change.
"""

from datetime import datetime

from plait_coordinator.rules.model.attempt import Attempt, Status
from plait_coordinator.rules.model.fleet import Fleet, Host
from plait_coordinator.rules.model.item import Item
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.warning import Party, WorkWarning
from plait_coordinator.rules.model.work import Work
from plait_proto.ids import Digest, HostId, ItemId
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import fingerprint

# Of a project, beside those in which something runs.
MAX_WATCHED = 30


def is_watched(work: Work) -> bool:
    applied = work.applied and not work.applied_as
    ended = work.publication and work.publication.state != "open"
    return not (work.discarded or applied or ended or (work.watch.retired and not under_way(work)))


def choose_comparer(work: Work, fleet: Fleet) -> None:
    watch = work.watch
    if not is_watched(work):
        watch.host = None
        watch.warnings = [w for w in watch.warnings if not work.discarded and all(p.work == work.id for p in w.agents)]
        return
    keepers = [fleet[id] for id in work.keepers if not fleet[id].revoked]
    if keepers and not any(host.id == watch.host and host.online for host in keepers):
        # One that compares for the project already is sent every checkpoint anyway.
        chosen = min(keepers, key=lambda h: (not h.online, not h.compares, h.id != work.origin)).id
        watch.term += chosen != watch.host
        watch.host = watch.last_host = chosen
    ids = {agent.id for agent, _ in writers(work)}
    watch.warnings = [w for w in watch.warnings if all(p.id in ids or p.work != work.id for p in w.agents)]


def comparers(work: Work, fleet: Fleet) -> list[Host]:
    if not work.watch.host:
        return []
    return [host for host in fleet.values() if host.id == work.watch.host or (host.compares and not host.revoked)]


def writers(work: Work) -> list[tuple[Agent, list[Item]]]:
    """Each whose change counts or may yet, with the checkpoints that stand for it, newest first."""
    found = (agent for agent in work.round.in_order() if agent.writer and not (agent.left_out or agent.is_target))
    return [(agent, _checkpoints(work, agent)) for agent in found]


def receipt(work: Work) -> str:
    """What the comparer echoes once it has seen the writers as they ended. Empty while one of them may still save."""
    if under_way(work):
        return ""
    ids = [*(items[0].id for _, items in writers(work) if items), *work.round.resolutions]
    return fingerprint(" ".join(ids).encode())[:16] if ids else ""


def order(work: Work, host: Host, fleet: Fleet, result: Item | None) -> pb.Watch:
    own, rules = host.id == work.watch.host, work.project_file.warnings
    branch = work.publication.branch if work.publication else work.applied_as or work.branch
    watch = pb.Watch(branch=branch or "", created=work.created_at.timestamp(), compare=own)
    if result and host.id in result.holders:
        watch.result = result.commit or ""
    watch.migrations.extend(rules.migrations)
    watch.dependencies.extend(rules.dependencies)
    for agent, items in writers(work):
        subject = watch.subjects.add(agent_id=agent.id, name=agent.name, after=sorted(work.round.ancestors(agent)))
        subject.contest = agent.contest or ""
        if held := next((item for item in items if host.id in item.holders), None):
            # An earlier round's combination is built on the first base, and holds the target's commits too.
            start = agent.last.start if agent.carries else held.built_on[0]
            subject.commit, subject.start = held.commit or "", work.commit(start) or ""
        subject.awaited = bool(items) and not held
        subject.out_of_reach = bool(items) and held is not items[0] and _out_of_reach(items[0], host, fleet)
        subject.allowed_paths.extend(agent.allowed_paths if own else ())
        if attempt := listening(work, agent, fleet):
            subject.listens_since = attempt.started_at.timestamp()
    resolutions = [work.items[id] for id in work.round.resolutions] if own else []
    watch.resolutions.extend(item.commit or "" for item in resolutions if host.id in item.holders)
    if own:
        watch.term, watch.receipt = work.watch.term, receipt(work) if _has_all(work, host, fleet) else ""
        watch.warned.extend(sorted({party.id for warning in work.watch.warnings for party in warning.agents}))
    return watch


def settle(work: Work, fleet: Fleet) -> None:
    """A work is not at rest before its writers' last checkpoints have been compared, if that can be done."""
    watch, found = work.watch, writers(work)
    online = bool(watch.host and fleet[watch.host].online)
    behind = bool(watch.host) and (under_way(work) or receipt(work) not in ("", watch.receipt))
    watch.awaited = online and behind and not under_way(work)
    tasks = {agent.contest or agent.name for agent, _ in found}
    matters = len(tasks) > 1 or watch.warnings or any(agent.allowed_paths for agent, _ in found)
    watch.blind = bool(behind and not online and matters and any(items for _, items in found))


def compared(work: Work, host: HostId, report: pb.Compared, now: datetime) -> None:
    watch = work.watch
    if (host, report.term) != (watch.host, watch.term):
        return
    before = {warning.key: warning for warning in watch.warnings}
    # A host that has just taken over lacks some checkpoints, which is no reason to think that their trouble is gone.
    after = {
        key: w for key, w in before.items() if w.kind != "unknown" and any(p.id in report.awaited for p in w.agents)
    }
    for found in report.warnings:
        agents = [Party(id=party.id, name=party.name) for party in found.agents]
        tell = {"note": Digest(found.note), "tell": found.tell} if found.note else {}
        warning = WorkWarning.model_validate(
            {"kind": found.kind, "agents": agents, "count": found.count, "since": now, **tell}
        )
        warning.since = before[warning.key].since if warning.key in before else now
        after[warning.key] = warning
    watch.warnings, watch.receipt = sorted(after.values(), key=lambda w: (w.since, w.key)), report.receipt


def listening(work: Work, agent: Agent, fleet: Fleet) -> Attempt | None:
    """Its attempt, if the observer can tell it something in the middle of its turn."""
    attempt = agent.current
    harness = fleet[attempt.host].harness(attempt.harness) if attempt and attempt.live else None
    return attempt if work.observed and harness and "guidance" in harness.abilities else None


def _checkpoints(work: Work, agent: Agent) -> list[Item]:
    if not agent.attempts or agent.stale or agent.next in ("afresh", "redo"):
        return []
    attempt = agent.last
    ids: list[ItemId | None] = [attempt.id, *reversed(attempt.rolling), attempt.resume]
    return [work.items[id] for id in ids if id and work.commit(id)]


def under_way(work: Work) -> bool:
    agents = (agent for agent in work.round.agents if agent.writer and not agent.left_out)
    return any(agent.current and agent.current.live and agent.status is not Status.PAUSED for agent in agents)


def _out_of_reach(item: Item, host: Host, fleet: Fleet) -> bool:
    senders = [fleet[id] for id in item.holders if fleet[id].online]
    return bool(item.faults.get(host.id)) or all(host.doubts(sender) or sender.doubts(host) for sender in senders)


def _has_all(work: Work, host: Host, fleet: Fleet) -> bool:
    """All that it can get."""
    newest = [*(items[0] for _, items in writers(work) if items), *(work.items[id] for id in work.round.resolutions)]
    return all(host.id in item.holders or _out_of_reach(item, host, fleet) for item in newest)
