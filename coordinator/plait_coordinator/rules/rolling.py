"""Checkpoints of attempts that are still under way: which of them count, and where they go."""

from plait_coordinator.rules.fleet import Fleet, Presence
from plait_coordinator.rules.work import Attempt, ItemId, Status, Work
from plait_proto.ids import HostId


def wanted(work: Work, attempt: Attempt, fleet: Fleet) -> dict[HostId, ItemId]:
    """One connected keeper gets the newest, once the one in flight has arrived."""
    keepers = [fleet[id] for id in work.keepers if id != attempt.host and fleet[id].online]
    if not (attempt.live and attempt.rolling and keepers):
        return {}
    keeper = min(keepers, key=lambda host: not host.offer.always_on).id
    flying = (t.item for t in work.transfers if t.receiver == keeper and t.item in attempt.rolling)
    return {keeper: next((id for id in flying if keeper not in work.items[id].holders), attempt.rolling[-1])}


def surviving(work: Work, attempt: Attempt) -> list[ItemId]:
    """Of a lost attempt, the newest that got away. Every keeper is to have it."""
    away = [id for id in attempt.rolling if set(work.items[id].holders) - {attempt.host}]
    return away[-1:] if attempt.status is Status.LOST and not work.commit(attempt.id) else []


def prune(work: Work) -> None:
    """Of an attempt's rolling checkpoints only the newest counts, and the newest that would outlast its host."""
    in_use = {
        *(id for _, attempt in work.round.attempts() for id in (attempt.resume, attempt.redo)),
        *(agent.move.packed for agent in work.round.agents if agent.move),
        *(transfer.item for transfer in work.transfers),
        *(ids[-1] for ids in work.deliveries.values() if ids),
    }
    for _, attempt in work.round.attempts():
        safe = [id for id in attempt.rolling if set(work.items[id].holders) - {attempt.host}]
        if not work.commit(attempt.id):
            keep = {*attempt.rolling[-1:], *safe[-1:]}
        else:
            keep = set(safe[-1:] if len(work.items[attempt.id].holders) == 1 else ())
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
