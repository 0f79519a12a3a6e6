"""Who holds the secret of each open stream now. Streams that one event wakes share one read of the database."""

import asyncio

from plait_coordinator.rules.model.team import Member
from plait_coordinator.transactions import State

_Holders = dict[str, Member]


class Rechecks:
    def __init__(self, state: State) -> None:
        self._state, self._turn = state, asyncio.Lock()
        self._next: tuple[set[str], asyncio.Task[_Holders]] | None = None

    async def holder(self, digest: str) -> Member | None:
        """Never from a read that began before this call, so it is as fresh as one of the caller's own."""
        if not self._next:
            self._next = (digests := set[str]()), asyncio.create_task(self._read(digests))
        digests, read = self._next
        digests.add(digest)
        return (await asyncio.shield(read)).get(digest)

    async def _read(self, digests: set[str]) -> _Holders:
        async with self._turn:
            self._next = None
            return await asyncio.to_thread(self._holders, digests)

    def _holders(self, digests: set[str]) -> _Holders:
        with self._state.reading() as records:
            return records.holders(digests, self._state.clock())
