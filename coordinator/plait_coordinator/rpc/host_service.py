"""The service that enrolled hosts use: their connection, packages, and answers for the relay."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

import grpc

from plait_coordinator.hosts import Hosts
from plait_coordinator.packages import MAX_BYTES
from plait_coordinator.relay import Relay, Tunnel
from plait_coordinator.transactions import State
from plait_coordinator.working import attachments
from plait_proto.errors import PlaitError
from plait_proto.ids import HostId
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1 import host_pb2_grpc
from plait_proto.wire import CHUNK, mismatch

Context = grpc.aio.ServicerContext[Any, Any]
Outbox = asyncio.Queue[pb.ConnectResponse]


class HostService(host_pb2_grpc.HostServiceServicer):
    def __init__(self, state: State, hosts: Hosts, relay: Relay) -> None:
        self._state, self._hosts, self._relay = state, hosts, relay
        self._connections: dict[HostId, asyncio.Task[Any]] = {}
        self._turns: dict[HostId, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def Connect(self, requests: AsyncIterator[pb.ConnectRequest], context: Context) -> None:  # type: ignore[override]
        host = await self._caller(context)
        if not (first := await anext(requests, None)):
            return
        if problem := mismatch(first.offer.protocol):
            await asyncio.to_thread(self._hosts.offered, host, pb.Offer(problem=problem))
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, problem)
        # A host that redials may still seem connected. The new connection waits until the old one has said goodbye.
        if old := self._connections.get(host):
            old.cancel()
        this = self._connections[host] = asyncio.current_task()  # type: ignore[assignment]
        try:
            async with self._turns[host]:
                await self._converse(host, first.offer, requests, context)
        except* PlaitError:
            await self._caller(context)  # tells a host that was revoked meanwhile
            raise
        finally:
            await _to_the_end(self._leave(host, this))

    async def _converse(
        self, host: HostId, offer: pb.Offer, requests: AsyncIterator[pb.ConnectRequest], context: Context
    ) -> None:
        outbox, keys_asked = Outbox(), asyncio.Event()
        self._relay.connections[host] = outbox.put_nowait
        try:
            await _to_the_end(asyncio.to_thread(self._hosts.connected, host, offer))
            async with asyncio.TaskGroup() as tasks:
                sending = tasks.create_task(_send(outbox, context))
                watching = tasks.create_task(self._watch(host, outbox, keys_asked))
                await self._receive(host, requests, outbox, keys_asked)
                sending.cancel()
                watching.cancel()
        finally:
            del self._relay.connections[host]

    async def _leave(self, host: HostId, connection: asyncio.Task[Any] | None) -> None:
        if self._connections.get(host) is connection:
            del self._connections[host]
            await self._notice_absence(host)

    async def _notice_absence(self, host: HostId) -> None:
        async with self._turns[host]:
            if host not in self._connections:
                await asyncio.to_thread(self._hosts.disconnected, host)

    async def check_presence(self) -> None:
        """Puts right a departure that could not be stored when it happened."""
        for host in await asyncio.to_thread(self._hosts.all):
            if host.online and host.id not in self._connections:
                await self._notice_absence(host.id)

    async def _receive(
        self, host: HostId, requests: AsyncIterator[pb.ConnectRequest], outbox: Outbox, keys_asked: asyncio.Event
    ) -> None:
        async for request in requests:
            if batch := request.reports.reports:
                await asyncio.to_thread(self._hosts.reported, host, batch)
                outbox.put_nowait(pb.ConnectResponse(acknowledged=batch[-1].sequence))
            elif request.HasField("offer"):
                await asyncio.to_thread(self._hosts.offered, host, request.offer)
            elif request.HasField("keys"):
                await asyncio.to_thread(self._hosts.published, host, request.keys.keys)
                keys_asked.clear()
                self._state.bus.publish([host])

    async def _watch(self, host: HostId, outbox: Outbox, keys_asked: asyncio.Event) -> None:
        sent = None
        async with aclosing(self._state.bus.changes(host)) as changes:
            async for _ in changes:
                asked = keys_asked.is_set()
                desired, keys_wanted = await asyncio.to_thread(self._hosts.desired, host)
                if desired != sent:
                    outbox.put_nowait(pb.ConnectResponse(desired=(sent := desired)))
                if keys_wanted and not asked:
                    keys_asked.set()
                    outbox.put_nowait(pb.ConnectResponse(keys_wanted=keys_wanted))

    async def Upload(self, requests: AsyncIterator[pb.UploadRequest], context: Context) -> pb.UploadResponse:
        host = await self._caller(context)
        first = await anext(requests, pb.UploadRequest())
        transfer = await asyncio.to_thread(self._hosts.transfer, first.work_id, first.transfer_id)
        if not transfer or transfer.sender != host or transfer.uploaded_at:
            await context.abort(grpc.StatusCode.NOT_FOUND, "No such package is awaited from this host.")
        try:
            with self._state.packages.receiving(transfer.id) as file:
                async for request in requests:
                    await asyncio.to_thread(file.write, request.chunk)
                    if file.tell() > MAX_BYTES:
                        await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "The package is too large.")
                    if request.complete:
                        break
                else:
                    await context.abort(grpc.StatusCode.UNAVAILABLE, "The upload was cut short.")
        except OSError:
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "The coordinator cannot store the package.")
        await asyncio.to_thread(self._hosts.uploaded, first.work_id, transfer.id)
        return pb.UploadResponse()

    async def Download(self, request: pb.DownloadRequest, context: Context) -> AsyncIterator[pb.DownloadResponse]:
        host = await self._caller(context)
        if id := request.attachment_id:
            content = await asyncio.to_thread(attachments.for_host, self._state, host, request.work_id, id)
            for start in range(0, len(content), CHUNK):
                yield pb.DownloadResponse(chunk=content[start : start + CHUNK])
            if content:
                return
        transfer = await asyncio.to_thread(self._hosts.transfer, request.work_id, request.transfer_id)
        try:
            if transfer and transfer.receiver == host:
                with self._state.packages.path(transfer.id).open("rb") as file:
                    while chunk := await asyncio.to_thread(file.read, CHUNK):
                        await self._caller(context)
                        yield pb.DownloadResponse(chunk=chunk)
                return
        except FileNotFoundError:
            pass
        await context.abort(grpc.StatusCode.NOT_FOUND, "There is no such package for this host.")

    async def Answer(self, requests: AsyncIterator[pb.AnswerRequest], context: Context) -> pb.AnswerResponse:
        first = await anext(requests, pb.AnswerRequest())
        await self._relay.answer(_common_name(context), first.query_id, requests)
        return pb.AnswerResponse()

    async def Tunnel(self, requests: AsyncIterator[pb.TunnelRequest], context: Context) -> None:  # type: ignore[override]
        turn = asyncio.Lock()

        async def read() -> bytes:
            return (await anext(requests, pb.TunnelRequest())).chunk

        async def write(data: bytes) -> None:
            async with turn:
                with suppress(grpc.aio.BaseError):
                    for start in range(0, len(data), CHUNK):
                        await context.write(pb.TunnelResponse(chunk=data[start : start + CHUNK]))

        first = await anext(requests, pb.TunnelRequest())
        await self._relay.answer(_common_name(context), first.query_id, Tunnel(first, read, write))

    async def _caller(self, context: Context) -> HostId:
        try:
            return (await asyncio.to_thread(self._hosts.get, _common_name(context))).id
        except PlaitError:
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, "This coordinator does not know this host.")


def _common_name(context: Context) -> HostId:
    return HostId(next(iter(context.auth_context()["x509_common_name"])).decode())


async def _send(outbox: Outbox, context: Context) -> None:
    while True:
        await context.write(await outbox.get())


async def _to_the_end(step: Any) -> None:
    """A thread cannot be cancelled, so wait for it: a host's arrival and departure must be stored in order."""
    task = asyncio.ensure_future(step)
    try:
        await asyncio.shield(task)
    finally:
        await task
