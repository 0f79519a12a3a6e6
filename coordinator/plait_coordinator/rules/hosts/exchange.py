"""Which host needs which item, and who seals it to them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from plait_coordinator.rules.hosts import checking, rolling, watching
from plait_coordinator.rules.model.attempt import Attempt, Move
from plait_coordinator.rules.model.fleet import Fleet, Host
from plait_coordinator.rules.model.item import BASE, Item, Transfer
from plait_coordinator.rules.model.round import Agent, Combination
from plait_coordinator.rules.model.work import Work
from plait_proto.ids import HostId, ItemId

# Short of 24 hours by more than the time between two sweeps.
PACKAGE_LIFE = timedelta(hours=23, minutes=55)
MAX_TRIES = 3


def attempt_needs(attempt: Attempt) -> list[ItemId]:
    return [
        item for item in (BASE, attempt.start, *attempt.inputs, attempt.resume, attempt.redo, *attempt.attached) if item
    ]


def combination_needs(combination: Combination) -> list[ItemId]:
    return [BASE, *combination.writers, *combination.resolutions]


def move_needs(attempt: Attempt, move: Move) -> list[ItemId]:
    return [item for item in (BASE, attempt.start, *attempt.inputs, attempt.redo, move.packed) if item]


def missing(work: Work, host: HostId, wanted: Iterable[ItemId]) -> list[Item]:
    """What the host lacks of these items and of those they are built on, foundations first."""
    found: dict[ItemId, Item] = {}
    todo = list(wanted)[::-1]  # no recursion, since a room's versions make a long chain
    while todo:
        item = work.items[todo[-1]]
        if item.id in found or host in item.holders:
            todo.pop()
        elif lacking := [id for id in item.built_on if id not in found and host not in work.items[id].holders]:
            todo += lacking[::-1]
        else:
            found[item.id] = item
    return list(found.values())


def shortages(work: Work, fleet: Fleet) -> dict[HostId, list[Item]]:
    if work.discarded:
        return {}
    wanted: dict[HostId, list[ItemId]] = defaultdict(list)
    for agent, attempt in work.round.attempts():
        if attempt.live:
            wanted[attempt.host] += attempt_needs(attempt)
            wanted[attempt.host] += [notice.id for notice in agent.notices if notice.attempt == attempt.id]
            wanted[attempt.host] += [
                id for each in agent.guidance if each.attempt == attempt.id for id in each.attached
            ]
        if attempt.live and agent.move and agent.move.under_way and agent.move.source == attempt.id:
            wanted[agent.move.to] += move_needs(attempt, agent.move)
        else:
            for host, id in rolling.wanted(work, attempt, fleet).items():
                wanted[host].append(id)
    for combination in work.round.combinations:
        if combination.status == "combining" and combination.host:
            wanted[combination.host] += combination_needs(combination)
    for run in work.round.runs:
        if run.host and not run.ended:
            wanted[run.host] += run.needs
    # What a running writer saves goes by the rule for rolling checkpoints.
    resting = [items[0].id for agent, items in watching.writers(work) if items and not _rolls(agent)]
    resting += [result.id] if (result := checking.result(work)) else []
    for comparer in watching.comparers(work, fleet):
        wanted[comparer.id] += resting * comparer.online
    for host, items in work.deliveries.items():
        wanted[host] += items
    for keeper in work.keepers:
        wanted[keeper] += [item.id for item in work.items.values() if item.kept]
        wanted[keeper] += [id for _, attempt in work.round.attempts() for id in rolling.surviving(work, attempt)]
    lacks = {host: missing(work, host, ids) for host, ids in wanted.items() if not fleet[host].revoked}
    return {host: items for host, items in lacks.items() if items}


def _rolls(agent: Agent) -> bool:
    return bool(agent.current and agent.current.live and agent.current.rolling)


def plan(work: Work, fleet: Fleet, now: datetime) -> None:
    """Keep one transfer going for each item that a host lacks, and none for anything else."""
    lacks = shortages(work, fleet)
    work.short = {host: any(item.id == BASE for item in items) for host, items in lacks.items()}
    going = {(transfer.item, transfer.receiver): transfer for transfer in work.transfers}
    work.transfers = []
    for receiver, items in lacks.items():
        for item in items:
            transfer = going.get((item.id, receiver))
            senders = [h for h in item.holders if fleet[h].online and not _doubter(fleet[h], fleet[receiver])]
            tries = len(item.faults.get(receiver, []))
            if transfer and transfer.uploaded_at:
                sound = now - transfer.uploaded_at < PACKAGE_LIFE
            else:
                sound = bool(transfer and fleet[transfer.sender].online)
            # A host that is awake looks in its own checkout first, where the base usually is.
            looking = item.id == BASE and fleet[receiver].online and receiver not in work.lacks_base
            if transfer and sound and not _doubter(fleet[transfer.sender], fleet[receiver]):
                work.transfers.append(transfer)
            elif senders and not looking and tries < MAX_TRIES:
                sender = senders[tries % len(senders)]  # the fault may have been the last sender's
                work.transfers.append(Transfer(id=work.new_id("t"), item=item.id, sender=sender, receiver=receiver))


def uploaded(work: Work, transfer_id: str, now: datetime) -> bool:
    """Whether the package is still wanted."""
    for transfer in work.transfers:
        if transfer.id == transfer_id:
            transfer.uploaded_at = now
            return True
    return False


def forgive(work: Work, host: HostId) -> None:
    """Try again to bring this host what failed to reach it."""
    for item in work.items.values():
        item.faults.pop(host, None)


def hopeless(work: Work, host: HostId, wanted: Iterable[ItemId], fleet: Fleet) -> str | None:
    """Why the host will never get these items unless a person acts."""
    asked = {host, *(keeper for keeper in work.keepers if fleet[keeper].online or keeper == work.origin)}
    for item in missing(work, host, wanted):
        if len(faults := item.faults.get(host, [])) >= MAX_TRIES:
            return f"{item.title} could not reach {fleet[host].name}: {faults[-1]}"
        if item.holders and all(fleet[holder].revoked for holder in item.holders):
            return f"{item.title} was only on {fleet[item.holders[0]].name}, which has been revoked"
        if not item.holders and work.lacks_base.keys() >= asked:
            base = work.round.base[:12]
            partial = f"in a partial clone, `git archive {base} >/dev/null` fetches its files"
            return f"no host has the base commit {base}: fetch it into a linked checkout ({partial})"
    return None


def distrust(work: Work, host: HostId, wanted: Iterable[ItemId], fleet: Fleet) -> str | None:
    """The changed identity key that keeps these items from `host`, in words."""
    for item in missing(work, host, wanted):
        pairs = [_doubter(fleet[holder], fleet[host]) for holder in item.holders if fleet[holder].online]
        if pairs and all(pairs) and pairs[0]:
            doubter, peer = pairs[0]
            return f"the identity key of {peer.name} has changed: on {doubter.name}, run `plait host trust {peer.name}`"
    return None


def _doubter(one: Host, other: Host) -> tuple[Host, Host] | None:
    return next(((a, b) for a, b in ((one, other), (other, one)) if a.doubts(b)), None)


def delay(work: Work, host: HostId, wanted: Iterable[ItemId], fleet: Fleet) -> str | None:
    """The offline host or the full disk that keeps these items from `host`, or it from using them, in words."""
    if not fleet[host].online:
        return f"{fleet[host].name} is offline"
    on_the_way = {t.item for t in work.transfers if t.receiver == host and t.uploaded_at}
    held_up = {t.item: t.held_up for t in work.transfers if t.receiver == host and not t.uploaded_at}
    for item in missing(work, host, wanted):
        if why := held_up.get(item.id):
            return f"waits for {item.title}, as {why}"
        sources = item.holders or [work.origin]
        if item.id not in on_the_way and not any(fleet[source].online for source in sources):
            return f"waits for {item.title} from {fleet[sources[0]].name}, which is offline"
    return fleet[host].offer.unable or None
