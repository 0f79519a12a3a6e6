"""Reading the ledger from a cursor."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from plait_coordinator.bus import LEDGER
from plait_coordinator.rules.shown.events import Entry
from plait_coordinator.transactions import State
from plait_proto.ids import WorkId

PAGE = 500
_QUIET_SECONDS = 15


class Ledger:
    def __init__(self, state: State) -> None:
        self._state = state

    def page(self, after: int, work: WorkId | None) -> list[Entry]:
        with self._state.reading() as records:
            return records.entries(after, work, PAGE)

    def cursor(self) -> int:
        with self._state.reading() as records:
            return records.cursor()

    def audit(self, before: int | None, work: WorkId | None, member: str | None, limit: int) -> list[Entry]:
        """What members did, newest first."""
        with self._state.reading() as records:
            found = records.deeds(before, work, member, limit)
            if member and not (found or before or work or member.lower() == "observer"):
                records.member_named(member)  # one who was removed has deeds, and a slip of the keys has none
            return found

    async def follow(self, after: int, work: WorkId | None) -> AsyncGenerator[list[Entry], None]:
        """Pages as they are written, and now and then an empty one, which keeps a quiet connection open."""
        async with aclosing(self._state.bus.changes(work or LEDGER, _QUIET_SECONDS)) as changes:
            async for _ in changes:
                while True:
                    yield (page := await asyncio.to_thread(self.page, after, work))
                    after = page[-1].cursor if page else after
                    if len(page) < PAGE:
                        break
