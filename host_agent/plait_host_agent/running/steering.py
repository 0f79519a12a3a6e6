"""What people want of an attempt, as its latest order has it."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from plait_proto.v1 import host_pb2 as pb

T = TypeVar("T")


class Steering:
    def __init__(self) -> None:
        self.order = pb.AttemptOrder()
        self.stopped = ""  # why
        self._changed = asyncio.Event()

    def follow(self, order: pb.AttemptOrder) -> None:
        self.order = order
        self._wake()

    def stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason
        self._wake()

    async def until(self, condition: Callable[[], T | None]) -> T:
        while not (value := condition()):
            await self._changed.wait()
        return value

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
