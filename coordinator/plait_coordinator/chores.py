"""What the coordinator does by itself, apart from watching its hosts."""

import asyncio
from contextlib import aclosing

import structlog

from plait_coordinator.bus import CHORES
from plait_coordinator.coordinator import Coordinator
from plait_coordinator.rules.model.attaching import GRACE
from plait_coordinator.rules.shown import events, views
from plait_coordinator.rules.shown.attention import attention
from plait_coordinator.transactions import State
from plait_coordinator.webhooks.delivering import deliver

_SECONDS = 3600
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
