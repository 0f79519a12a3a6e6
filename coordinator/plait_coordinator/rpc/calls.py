"""What every call of a host begins with: who makes it, and how fast that host may go.

A host that is too fast is not refused. It is read more slowly, and gRPC's flow control makes it wait.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar, TypeVarTuple

import grpc
from google.protobuf.message import Message

from plait_coordinator.hosts import Hosts
from plait_coordinator.rates import Allowances, Rate
from plait_coordinator.store.database import AWAY, DatabaseAway
from plait_proto.errors import PlaitError
from plait_proto.ids import HostId

# What makes the coordinator use its database: a call, or a message for each work that it is about.
STEPS = Rate(100, 500)
# What only passes through: packages, answers and tunnels.
PIECES = Rate(1024, 4096)
PIECE = 64 << 10
MAX_MESSAGE = 16 << 20

Context = grpc.aio.ServicerContext[Any, Any]
M = TypeVar("M", bound=Message)
T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Callers:
    def __init__(self, hosts: Hosts) -> None:
        self._hosts, self._steps, self._pieces = hosts, Allowances(), Allowances()

    async def admit(self, context: Context) -> HostId:
        await self.step(common_name(context))
        return await self.known(context)

    async def known(self, context: Context) -> HostId:
        try:
            return (await in_database(context, self._hosts.get, common_name(context))).id
        except PlaitError:
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, "This coordinator does not know this host.")

    async def step(self, host: HostId, count: float = 1) -> None:
        await self._steps.wait(host, STEPS, count)

    async def piece(self, host: HostId, size: int) -> None:
        await self._pieces.wait(host, PIECES, max(size / PIECE, 1))

    async def paced(self, host: HostId, messages: AsyncIterator[M]) -> AsyncIterator[M]:
        async for message in messages:
            await self.piece(host, message.ByteSize())
            yield message


async def in_database(context: Context, step: Callable[[*Ts], T], *args: *Ts) -> T:
    """With the database away, the host is told to try again."""
    try:
        return await asyncio.to_thread(step, *args)
    except DatabaseAway:
        await context.abort(grpc.StatusCode.UNAVAILABLE, AWAY)


def common_name(context: Context) -> HostId:
    return HostId(next(iter(context.auth_context()["x509_common_name"])).decode())
