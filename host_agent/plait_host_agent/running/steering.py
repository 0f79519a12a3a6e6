"""What people want of an attempt, as its latest order has it."""

from collections.abc import Callable
from typing import TypeVar

from plait_host_agent.changes import Changes
from plait_proto.v1 import host_pb2 as pb

T = TypeVar("T")


class Steering:
    def __init__(self) -> None:
        self.order = pb.AttemptOrder()
        self.stopped = ""  # why
        self._changed = Changes()

    def follow(self, order: pb.AttemptOrder) -> None:
        self.order = order
        self._changed.wake()

    def stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason
        self._changed.wake()

    async def until(self, condition: Callable[[], T | None]) -> T:
        while not (value := condition()):
            await self._changed.wait()
        return value
