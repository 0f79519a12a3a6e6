"""Each webhook follows the ledger with a cursor and a task of its own, so a restart loses nothing and none waits."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, suppress
from datetime import timedelta

import structlog

from plait_coordinator.bus import LEDGER
from plait_coordinator.ledger import PAGE
from plait_coordinator.rules.shown.events import ATTENTION
from plait_coordinator.store.database import DatabaseAway
from plait_coordinator.transactions import State
from plait_coordinator.webhooks import messages
from plait_coordinator.webhooks.posting import Subscription, post
from plait_coordinator.webhooks.subscribing import WEBHOOKS, update
from plait_proto.errors import PlaitError
from plait_proto.ids import TeamId

_WAITS = (1, 5, 30, 120, 600, 1800, 3600)  # seconds before each further try
_TOO_OLD = timedelta(days=1)  # or a receiver that is back would get a flood of what is long settled
log = structlog.get_logger()


async def deliver(state: State, site: Callable[[], str], leads: Callable[[], bool] = lambda: True) -> None:
    """Until the bus closes. Of several replicas, the one that leads does it."""
    running: dict[str, asyncio.Task[None]] = {}

    def wanted() -> dict[str, TeamId]:
        with state.reading() as records:
            return {each.name: each.team for each in records.filed(WEBHOOKS) if leads()}

    async with asyncio.TaskGroup() as tasks, aclosing(state.bus.changes(WEBHOOKS.kind, 15)) as changes:
        async for _ in changes:
            try:
                teams = await asyncio.to_thread(wanted)
            except DatabaseAway:
                continue
            for id in [id for id, task in running.items() if id not in teams or task.done()]:
                running.pop(id).cancel()
            for id in teams.keys() - running.keys():
                running[id] = tasks.create_task(_Follower(state, teams[id], id, site).run())
        for task in running.values():
            task.cancel()


class _Follower:
    def __init__(self, state: State, team: TeamId, id: str, site: Callable[[], str]) -> None:
        self._state, self._team, self._id, self._site = state, team, id, site
        self._cursor = 0  # runs ahead of the stored one, over entries of other kinds

    async def run(self) -> None:
        try:
            async with aclosing(self._state.bus.changes(LEDGER)) as changes:
                async for _ in changes:
                    while found := await asyncio.to_thread(self._next):
                        await self._try(*found)
        except DatabaseAway:
            return  # and is started again
        except Exception:
            log.exception("a webhook has stopped, and will be started again", webhook=self._id)

    def _next(self) -> tuple[Subscription, int, messages.Message] | None:
        with self._state.database.reading(self._team) as records:
            if not (found := records.document(WEBHOOKS, self._id)):
                return None
            self._cursor = max(self._cursor, found.document.cursor)
            while page := records.entries(self._cursor, None, PAGE):
                for entry in page:
                    if entry.kind == ATTENTION and self._state.clock() - entry.at < _TOO_OLD:
                        work = records.work(entry.work) if entry.work else None
                        return found.document, entry.cursor, messages.raised(self._id, entry, work, self._site())
                    self._cursor = entry.cursor
        return None

    async def _try(self, to: Subscription, cursor: int, message: messages.Message) -> None:
        clock = self._state.clock
        if to.due:
            await asyncio.sleep(min((to.due - clock()).total_seconds(), _WAITS[-1]))
        last = await post(to, message, clock())
        changes: dict[str, object] = {"cursor": cursor, "failures": 0, "due": None}
        if not last.ok and to.failures < len(_WAITS):
            changes = {"failures": to.failures + 1, "due": clock() + timedelta(seconds=_WAITS[to.failures])}
        with suppress(PlaitError):  # it was removed meanwhile
            await asyncio.to_thread(update, self._state, self._id, last=last, **changes)
