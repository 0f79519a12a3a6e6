"""What is asked for while one job runs shares the next, in a thread."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Batches(Generic[T, R]):
    def __init__(self, job: Callable[[list[T]], R], most: int | None = None, gather_seconds: float = 0) -> None:
        self._job, self._most, self._gather_seconds = job, most, gather_seconds
        self._next: tuple[list[T], asyncio.Task[R]] | None = None
        self._turn, self._urgent, self._crowded = asyncio.Lock(), asyncio.Event(), False

    async def join(self, item: T, urgent: bool = True) -> R:
        """The outcome of its whole batch, whose job begins after this call."""
        if not self._next or len(self._next[0]) == self._most:
            self._next = (batch := list[T]()), asyncio.create_task(self._run(batch))
            # Its callers may all have gone by the time it fails, and then nobody takes the error.
            self._next[1].add_done_callback(lambda task: task.cancelled() or task.exception())
        batch, outcome = self._next
        batch.append(item)
        if urgent or len(batch) == self._most:
            self._urgent.set()
        return await asyncio.shield(outcome)

    async def _run(self, batch: list[T]) -> R:
        async with self._turn:
            # Where items come all the time, a job for each few would take all the time that there is.
            if self._crowded and self._gather_seconds:
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._gather_seconds):
                        await self._urgent.wait()
            if self._next and self._next[0] is batch:
                self._next = None
                self._urgent.clear()
            self._crowded = len(batch) > 1
            return await asyncio.to_thread(self._job, batch)
