"""Checkpoints of attempts that are still under way: which of them count, and where they go."""

from plait_coordinator.rules.hosts import watching
from plait_coordinator.rules.model.attempt import Attempt, Status
from plait_coordinator.rules.model.fleet import Fleet, Presence
from plait_coordinator.rules.model.work import Work
from plait_proto.ids import HostId, ItemId


def wanted(work: Work, attempt: Attempt, fleet: Fleet) -> dict[HostId, ItemId]:
    """One other keeper, and each host that compares, get the newest once the one in flight has arrived."""
    if not (attempt.live and attempt.rolling):
        return {}
    hosts = {host.id for host in watching.comparers(work, fleet) if host.online and work.commit(attempt.rolling[-1])}
    if keepers := [fleet[id] for id in work.keepers if id != attempt.host and fleet[id].online]:
        hosts.add(min(keepers, key=lambda host: (not host.offer.always_on, host.id not in hosts)).id)
    flying = {
        t.receiver: t.item
        for t in work.transfers
        if t.item in attempt.rolling and t.receiver not in work.items[t.item].holders
    }
    return {host: flying.get(host, attempt.rolling[-1]) for host in hosts}


def surviving(work: Work, attempt: Attempt) -> list[ItemId]:
    """Of a lost attempt, the newest that got away. Every keeper is to have it."""
    away = [id for id in attempt.rolling if set(work.items[id].holders) - {attempt.host}]
    return away[-1:] if attempt.status is Status.LOST and not work.commit(attempt.id) else []


def prune(work: Work) -> None:
    """Of an attempt's rolling checkpoints, only the newest on each host counts, until that has the last one."""
    in_use = {
        *(id for _, attempt in work.round.attempts() for id in (attempt.resume, attempt.redo)),
        *(agent.move.packed for agent in work.round.agents if agent.move),
        *(id for run in work.round.runs if not run.ended for id in run.needs),
        *(transfer.item for transfer in work.transfers),
        *(ids[-1] for ids in work.deliveries.values() if ids),
    }
    for _, attempt in work.round.attempts():
        final = work.items[attempt.id].holders if work.commit(attempt.id) else []
        newest = {host: id for id in attempt.rolling for host in work.items[id].holders if host not in final}
        keep = set(newest.values())
        for id in set(attempt.rolling) - keep - in_use:
            attempt.rolling.remove(id)
            del work.items[id]
    work.deliveries = {host: [id for id in ids if id in work.items] for host, ids in work.deliveries.items()}


def saved(work: Work, attempt: Attempt, fleet: Fleet) -> ItemId | None:
    """The checkpoint that a new attempt can go on from."""
    final = [attempt.id] if work.commit(attempt.id) else []
    # What a finished attempt made is waited for, since an earlier state would pass for it.
    others = [] if attempt.status is Status.FINISHED else [id for id in reversed(attempt.rolling) if work.commit(id)]
    for id in (*final, *others):
        if any(fleet[host].presence is not Presence.LOST for host in work.items[id].holders):
            return id
    return next(iter(final), None)
