"""Who holds the secret of each open stream now. Streams that one event wakes share one read of the database."""

from plait_coordinator.batching import Batches
from plait_coordinator.rules.model.team import Member
from plait_coordinator.transactions import State


class Rechecks:
    def __init__(self, state: State) -> None:
        self._state, self._reads = state, Batches(self._holders)

    async def holder(self, digest: str) -> Member | None:
        """Never from a read that began before this call, so it is as fresh as one of the caller's own."""
        return (await self._reads.join(digest)).get(digest)

    def _holders(self, digests: list[str]) -> dict[str, Member]:
        with self._state.reading() as records:
            return records.holders(set(digests), self._state.clock())
