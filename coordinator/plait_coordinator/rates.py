"""How fast each caller may go: a steady rate, and a burst after a rest."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

_MAX_CALLERS = 50_000


class Rate(NamedTuple):
    each_second: float
    burst: int


class Allowances:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        # When each caller has a whole burst again. The one who was served longest ago is first.
        self._rested: OrderedDict[str, float] = OrderedDict()

    def early(self, caller: str, rate: Rate, cost: float = 1) -> float:
        """By how many seconds, if it is."""
        return max(self._owed(caller) - (rate.burst - cost) / rate.each_second, 0)

    def spend(self, caller: str, rate: Rate, cost: float = 1) -> None:
        self._rested[caller] = self._owed(caller) + self._clock() + cost / rate.each_second
        self._rested.move_to_end(caller)
        if len(self._rested) > _MAX_CALLERS:
            self._rested.popitem(last=False)

    async def wait(self, caller: str, rate: Rate, cost: float) -> None:
        early = self.early(caller, rate, cost)
        self.spend(caller, rate, cost)
        if early:
            await asyncio.sleep(early)

    def _owed(self, caller: str) -> float:
        return max(self._rested.get(caller, 0) - self._clock(), 0)
