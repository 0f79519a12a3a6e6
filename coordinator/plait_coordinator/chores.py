"""What the coordinator does by itself, apart from watching its hosts."""

import asyncio
from contextlib import aclosing
from datetime import timedelta

import structlog

from plait_coordinator.bus import CHORES
from plait_coordinator.coordinator import Coordinator
from plait_coordinator.rules.model.attaching import GRACE
from plait_coordinator.rules.shown import events, views
from plait_coordinator.rules.shown.attention import attention
from plait_coordinator.store.database import DatabaseAway
from plait_coordinator.transactions import State
from plait_coordinator.webhooks.delivering import deliver
from plait_proto.ids import WorkId

_SECONDS = 3600
_AT_ONCE = 20  # works forgotten in one transaction, for which every other writer waits
log = structlog.get_logger()


async def run(coordinator: Coordinator) -> None:
    """Until the bus closes."""
    state = coordinator.state
    async with asyncio.TaskGroup() as tasks, aclosing(state.bus.changes(CHORES, _SECONDS)) as hours:
        tasks.create_task(deliver(state, coordinator.site, lambda: coordinator.replica.roll.leads))
        tasks.create_task(coordinator.replica.run())
        async for _ in hours:
            try:
                await asyncio.to_thread(tidy, state)
                if days := coordinator.settings.retention_days:
                    await forget(state, days)
            except DatabaseAway as away:
                log.warning("the hourly tidying was left out", why=str(away))
            except Exception:
                log.exception("the hourly tidying failed")


def tidy(state: State) -> None:
    """Frees attachments, and raises what has come to need attention by age alone."""
    with state.transaction() as transaction:
        transaction.records.drop_unused_attachments(transaction.now - GRACE)
    with state.reading() as records:
        works = records.works(None, ["combined"], None, 1000)
    for work in works:
        if events.waiting(attention(views.view(work), state.clock())).keys() - work.raised:
            with state.transaction() as transaction, transaction.changing(work.id):
                pass


async def forget(state: State, days: int) -> None:
    def over() -> list[WorkId]:
        with state.reading() as records:
            return records.works_over_by(state.clock() - timedelta(days=min(days, 36_500)))

    def delete(ids: list[WorkId]) -> None:
        with state.transaction() as transaction:
            transaction.records.forget_works(ids)

    if ids := await asyncio.to_thread(over):
        for start in range(0, len(ids), _AT_ONCE):
            await asyncio.to_thread(delete, ids[start : start + _AT_ONCE])
        log.info("works past their retention were deleted", count=len(ids))
