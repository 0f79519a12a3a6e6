"""What hosts say while a transaction is under way shares the next one."""

import asyncio
from typing import Generic, Protocol, TypeVar

from plait_coordinator.batching import Batches
from plait_coordinator.store.database import DatabaseAway

T = TypeVar("T", contravariant=True)


class _Write(Protocol[T]):
    def __call__(self, *items: T) -> None: ...


class Shared(Generic[T]):
    def __init__(self, write: _Write[T], most: int | None = None, gather_seconds: float = 0) -> None:
        self._write, self._batches = write, Batches(self._stored, most, gather_seconds)

    async def store(self, item: T, urgent: bool = True) -> None:
        if not await self._batches.join(item, urgent):
            # Each by itself, so that only the host at fault gets the error.
            await asyncio.to_thread(self._write, item)

    def _stored(self, items: list[T]) -> bool:
        try:
            self._write(*items)
        except DatabaseAway:
            raise
        except Exception:
            return False
        return True
