"""The service that enrolled hosts use: their connection, and answers for the relay."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

import grpc

from plait_coordinator.cluster.lending import Pipe
from plait_coordinator.coordinator import Coordinator
from plait_coordinator.rpc.calls import PIECE, Callers, Context, common_name
from plait_coordinator.rpc.package_service import PackageService
from plait_coordinator.rpc.sharing import Shared
from plait_coordinator.store.database import AWAY, DatabaseAway
from plait_proto.errors import PlaitError
from plait_proto.ids import HostId
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1 import host_pb2_grpc
from plait_proto.wire import CHUNK, MAX_REPORTS, mismatch

_DIALLING_STEPS = 20  # since it schedules again the works of all the host's projects
_MOST_REPORTING = 50  # hosts in one transaction, for which people's commands wait
_GATHER_SECONDS = 0.05
Outbox = asyncio.Queue[pb.ConnectResponse]


class _Dismissed(Exception):
    """Ends a call with a status. A handler that is only cancelled sends none, and its host would wait for ever."""


class HostService(PackageService, host_pb2_grpc.HostServiceServicer):
    def __init__(self, core: Coordinator) -> None:
        super().__init__(core, Callers(core.hosts))
        self._relay, self._reports = core.relay, Shared(core.hosts.reported, _MOST_REPORTING, _GATHER_SECONDS)
        # With no limit: however many of a project's hosts come or go together, its works are then scheduled once.
        self._arrivals, self._departures = Shared(core.hosts.connected), Shared[HostId](core.hosts.disconnected)
        # Each is set to dismiss its call.
        self._connections: dict[HostId, asyncio.Event] = {}
        self._stored_as_here: dict[HostId, asyncio.Event] = {}
        self._turns: dict[HostId, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def Connect(self, requests: AsyncIterator[pb.ConnectRequest], context: Context) -> None:  # type: ignore[override]
        await self._callers.step(common_name(context), _DIALLING_STEPS)
        host = await self._callers.known(context)
        if not (first := await anext(requests, None)):
            return
        if problem := mismatch(first.offer.protocol):
            await asyncio.to_thread(self._hosts.offered, host, pb.Offer(problem=problem))
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, problem)
        # A host that redials may still seem connected. The new connection waits until the old one has said goodbye.
        if old := self._connections.get(host):
            old.set()
        dismissed = self._connections[host] = asyncio.Event()
        try:
            async with self._turns[host]:
                await self._converse(host, first.offer, requests, context, dismissed)
        except* PlaitError:
            await self._callers.known(context)  # tells a host that was revoked meanwhile
            raise
        except* DatabaseAway:
            await context.abort(grpc.StatusCode.UNAVAILABLE, AWAY)
        except* _Dismissed:
            with suppress(grpc.aio.InternalError):  # it may have gone already
                await context.abort(grpc.StatusCode.UNAVAILABLE, "The coordinator no longer holds this connection.")
        except* grpc.aio.InternalError:
            pass  # the host went away while it was being written to
        finally:
            await _to_the_end(self._leave(host, dismissed))

    async def _converse(
        self,
        host: HostId,
        offer: pb.Offer,
        requests: AsyncIterator[pb.ConnectRequest],
        context: Context,
        dismissed: asyncio.Event,
    ) -> None:
        outbox, keys_asked = Outbox(), asyncio.Event()
        self._relay.connections[host] = outbox.put_nowait
        try:
            await _to_the_end(self._arrivals.store((host, offer)))
            self._stored_as_here[host] = dismissed
            async with asyncio.TaskGroup() as tasks:
                jobs = _send(outbox, context), self._watch(host, outbox, keys_asked), _end_when(dismissed)
                beside = [tasks.create_task(job) for job in jobs]
                await self._receive(host, requests, outbox, keys_asked)
                for task in beside:
                    task.cancel()
        finally:
            del self._relay.connections[host]
            self._stored_as_here.pop(host, None)

    async def _leave(self, host: HostId, connection: asyncio.Event) -> None:
        if self._connections.get(host) is connection:
            del self._connections[host]
            await self._notice_absence(host)

    async def _notice_absence(self, host: HostId) -> None:
        async with self._turns[host]:
            if host not in self._connections:
                with suppress(DatabaseAway):
                    await self._departures.store(host)

    async def check_presence(self) -> None:
        """Puts right what could not be stored when it happened, or what a replica that died left behind."""
        roll, before = self._replica.roll, dict(self._stored_as_here)
        # Read first: a replica has beaten before it takes a host, so the roll that follows has it.
        stored = await asyncio.to_thread(self._hosts.connections)
        await asyncio.to_thread(roll.beat)
        by_replica = defaultdict(list)
        for host, replica in stored.items():
            by_replica[replica].append(host)
        here = by_replica.pop(roll.me, ())
        await asyncio.gather(*(self._notice_absence(host) for host in here if host not in self._connections))
        for replica in by_replica.keys() - roll.others:
            await asyncio.to_thread(self._hosts.disconnected, *by_replica[replica], replica=replica)
        # It has dialled another replica, or this one was taken for dead. Cut off, a host dials again.
        for host, dismissed in before.items():
            if stored.get(host) != roll.me:
                dismissed.set()

    async def _receive(
        self, host: HostId, requests: AsyncIterator[pb.ConnectRequest], outbox: Outbox, keys_asked: asyncio.Event
    ) -> None:
        async for request in requests:
            await self._callers.step(host, max(request.ByteSize() / PIECE, 1))
            await outbox.join()  # nothing piles up for a host that does not read
            if request.HasField("reports"):
                await self._take_reports(host, request.reports, outbox)
            elif request.HasField("offer"):
                await asyncio.to_thread(self._hosts.offered, host, request.offer)
            elif request.HasField("keys"):
                await asyncio.to_thread(self._hosts.published, host, request.keys.keys)
                keys_asked.clear()
                self._state.bus.publish([host])

    async def _take_reports(self, host: HostId, message: pb.Reports, outbox: Outbox) -> None:
        for start in range(0, len(message.reports), MAX_REPORTS):
            batch = message.reports[start : start + MAX_REPORTS]
            await self._callers.step(host, len({report.work_id for report in batch}) - (not start))
            await self._reports.store((host, batch), urgent=not all(each.HasField("running") for each in batch))
            outbox.put_nowait(pb.ConnectResponse(acknowledged=batch[-1].sequence))

    async def _watch(self, host: HostId, outbox: Outbox, keys_asked: asyncio.Event) -> None:
        sent = None
        async with aclosing(self._state.bus.changes(host)) as changes:
            async for _ in changes:
                await outbox.join()
                asked = keys_asked.is_set()
                desired, keys_wanted = await asyncio.to_thread(self._hosts.desired, host)
                if desired != sent:
                    outbox.put_nowait(pb.ConnectResponse(desired=(sent := desired)))
                if keys_wanted and not asked:
                    keys_asked.set()
                    outbox.put_nowait(pb.ConnectResponse(keys_wanted=keys_wanted))

    async def Answer(self, requests: AsyncIterator[pb.AnswerRequest], context: Context) -> pb.AnswerResponse:
        requests = self._callers.paced(host := common_name(context), requests)
        first = await anext(requests, pb.AnswerRequest())
        await self._relay.answer(host, first.query_id, requests)
        return pb.AnswerResponse()

    async def Tunnel(self, requests: AsyncIterator[pb.TunnelRequest], context: Context) -> None:  # type: ignore[override]
        requests, turn = self._callers.paced(host := common_name(context), requests), asyncio.Lock()

        async def read() -> bytes:
            return (await anext(requests, pb.TunnelRequest())).chunk

        async def write(data: bytes) -> None:
            async with turn:
                with suppress(grpc.aio.BaseError):
                    for start in range(0, len(data), CHUNK):
                        await self._callers.piece(host, len(chunk := data[start : start + CHUNK]))
                        await context.write(pb.TunnelResponse(chunk=chunk))

        first = await anext(requests, pb.TunnelRequest())
        await self._relay.answer(host, first.query_id, (first, Pipe(read, write, first.port)))


async def _send(outbox: Outbox, context: Context) -> None:
    while True:
        await context.write(await outbox.get())
        outbox.task_done()


async def _end_when(dismissed: asyncio.Event) -> None:
    await dismissed.wait()
    raise _Dismissed


async def _to_the_end(step: Any) -> None:
    """A thread cannot be cancelled, so wait for it: a host's arrival and departure must be stored in order."""
    task = asyncio.ensure_future(step)
    try:
        await asyncio.shield(task)
    finally:
        await task
