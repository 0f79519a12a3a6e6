"""The service that enrolled hosts use: their connection, packages, and answers for the relay."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import ExitStack, aclosing, suppress
from typing import Any, TypeVar, TypeVarTuple

import grpc

from plait_coordinator.cluster.lending import Pipe, piped
from plait_coordinator.coordinator import Coordinator
from plait_coordinator.packages import MAX_BYTES
from plait_coordinator.store.database import AWAY, DatabaseAway
from plait_coordinator.working import attachments
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import HostId
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1 import host_pb2_grpc
from plait_proto.wire import CHUNK, mismatch

Context = grpc.aio.ServicerContext[Any, Any]
T = TypeVar("T")
Ts = TypeVarTuple("Ts")
Outbox = asyncio.Queue[pb.ConnectResponse]


class HostService(host_pb2_grpc.HostServiceServicer):
    def __init__(self, core: Coordinator) -> None:
        self._state, self._hosts, self._relay, self._replica = core.state, core.hosts, core.relay, core.replica
        core.replica.lending.services["package"] = lambda id: piped(self._stored(id.decode()))
        self._connections: dict[HostId, asyncio.Task[Any]] = {}
        self._stored_as_here: dict[HostId, asyncio.Task[Any] | None] = {}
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
        except* DatabaseAway:
            await context.abort(grpc.StatusCode.UNAVAILABLE, AWAY)
        except* grpc.aio.InternalError:
            pass  # the host went away while it was being written to
        finally:
            await _to_the_end(self._leave(host, this))

    async def _converse(
        self, host: HostId, offer: pb.Offer, requests: AsyncIterator[pb.ConnectRequest], context: Context
    ) -> None:
        outbox, keys_asked = Outbox(), asyncio.Event()
        self._relay.connections[host] = outbox.put_nowait
        try:
            await _to_the_end(asyncio.to_thread(self._hosts.connected, host, offer))
            self._stored_as_here[host] = asyncio.current_task()
            async with asyncio.TaskGroup() as tasks:
                sending = tasks.create_task(_send(outbox, context))
                watching = tasks.create_task(self._watch(host, outbox, keys_asked))
                await self._receive(host, requests, outbox, keys_asked)
                sending.cancel()
                watching.cancel()
        finally:
            del self._relay.connections[host]
            self._stored_as_here.pop(host, None)

    async def _leave(self, host: HostId, connection: asyncio.Task[Any] | None) -> None:
        if self._connections.get(host) is connection:
            del self._connections[host]
            await self._notice_absence(host)

    async def _notice_absence(self, host: HostId) -> None:
        async with self._turns[host]:
            if host not in self._connections:
                with suppress(DatabaseAway):
                    await asyncio.to_thread(self._hosts.disconnected, host)

    async def check_presence(self) -> None:
        """Puts right what could not be stored when it happened, or what a replica that died left behind."""
        roll, before = self._replica.roll, dict(self._stored_as_here)
        # Read first: a replica has beaten before it takes a host, so the roll that follows has it.
        stored = await asyncio.to_thread(self._hosts.connections)
        await asyncio.to_thread(roll.beat)
        for host, replica in stored.items():
            if replica == roll.me and host not in self._connections:
                await self._notice_absence(host)
            elif replica != roll.me and replica not in roll.others:
                await asyncio.to_thread(self._hosts.disconnected, host, replica)
        # It has dialled another replica, or this one was taken for dead. Cut off, a host dials again.
        for host, connection in before.items():
            if stored.get(host) != roll.me and connection:
                connection.cancel()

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
        transfer = await _in_database(context, self._hosts.transfer, first.work_id, first.transfer_id)
        if not transfer or transfer.sender != host:
            await context.abort(grpc.StatusCode.NOT_FOUND, "No such package is awaited from this host.")
        if transfer.uploaded_at:
            return pb.UploadResponse()  # the first answer was lost, and a refusal would count as a failed try
        try:
            with ExitStack() as stack:
                file = stack.enter_context(self._state.packages.receiving(transfer.id))
                async for request in requests:
                    await asyncio.to_thread(file.write, request.chunk)
                    if file.tell() > MAX_BYTES:
                        await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "The package is too large.")
                    if request.complete:
                        break
                else:
                    await context.abort(grpc.StatusCode.UNAVAILABLE, "The upload was cut short.")
                await asyncio.to_thread(stack.pop_all().close)
        except OSError as error:
            # No fault of the package's, so its sender is told to try again, and it uses up none of its tries.
            why = self._state.packages.explain(error)
            if why != transfer.held_up:
                await _in_database(context, self._hosts.held_up, first.work_id, transfer.id, why)
            await context.abort(grpc.StatusCode.UNAVAILABLE, why)
        await _in_database(context, self._hosts.uploaded, first.work_id, transfer.id)
        return pb.UploadResponse()

    async def Download(self, request: pb.DownloadRequest, context: Context) -> AsyncIterator[pb.DownloadResponse]:
        host = await self._caller(context)
        if id := request.attachment_id:
            content = await _in_database(context, attachments.for_host, self._state, host, request.work_id, id)
            for start in range(0, len(content), CHUNK):
                yield pb.DownloadResponse(chunk=content[start : start + CHUNK])
            if content:
                return
        transfer = await _in_database(context, self._hosts.transfer, request.work_id, request.transfer_id)
        if transfer and transfer.receiver == host:
            # Unless replicas share a store, a package is with the one that took it. A lost one is sealed again.
            others = (
                self._replica.lending.chunks(at, "package", transfer.id.encode()) for at in self._replica.post.others
            )
            unreachable = False
            for source in itertools.chain([self._stored(transfer.id)], others):
                began = False
                try:
                    async with aclosing(source):
                        async for chunk in source:
                            await self._caller(context)
                            began = True
                            yield pb.DownloadResponse(chunk=chunk)
                    return
                except PlaitError as error:
                    # Out of reach is not lost: sealing it again would only use up the transfer's tries.
                    unreachable |= began or error.kind is not Kind.NOT_FOUND
                    if began:
                        break
            if unreachable:
                await context.abort(grpc.StatusCode.UNAVAILABLE, "The package is out of reach for now.")
        await context.abort(grpc.StatusCode.NOT_FOUND, "There is no such package for this host.")

    async def _stored(self, id: str) -> AsyncGenerator[bytes, None]:
        try:
            chunks = self._state.packages.read(id)
            while chunk := await asyncio.to_thread(next, chunks, b""):
                yield chunk
        except OSError as error:
            kind = Kind.NOT_FOUND if isinstance(error, FileNotFoundError) else Kind.UNAVAILABLE
            raise PlaitError("The package cannot be read.", kind=kind) from None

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
        await self._relay.answer(_common_name(context), first.query_id, (first, Pipe(read, write, first.port)))

    async def _caller(self, context: Context) -> HostId:
        try:
            return (await _in_database(context, self._hosts.get, _common_name(context))).id
        except PlaitError:
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, "This coordinator does not know this host.")


async def _in_database(context: Context, step: Callable[[*Ts], T], *args: *Ts) -> T:
    """With the database away, the host is told to try again."""
    try:
        return await asyncio.to_thread(step, *args)
    except DatabaseAway:
        await context.abort(grpc.StatusCode.UNAVAILABLE, AWAY)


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
