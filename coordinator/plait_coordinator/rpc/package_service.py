"""The hosts' calls that carry files: sealed packages up and down, and attachments down."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import ExitStack, aclosing

import grpc

from plait_coordinator.cluster.lending import piped
from plait_coordinator.coordinator import Coordinator
from plait_coordinator.packages import MAX_BYTES
from plait_coordinator.rpc.calls import Callers, Context, in_database
from plait_coordinator.working import attachments
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import HostId
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import CHUNK

MAX_UPLOADS = 8  # of one host at once
_NO_PACKAGE = "There is no such package for this host."


class PackageService:
    def __init__(self, core: Coordinator, callers: Callers) -> None:
        self._state, self._hosts, self._replica, self._callers = core.state, core.hosts, core.replica, callers
        self._uploads: dict[HostId, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(MAX_UPLOADS))
        core.replica.lending.services["package"] = lambda id: piped(self._stored(id.decode()))

    async def Upload(self, requests: AsyncIterator[pb.UploadRequest], context: Context) -> pb.UploadResponse:
        host = await self._callers.admit(context)
        first = await anext(requests, pb.UploadRequest())
        async with self._uploads[host]:
            transfer = await in_database(context, self._hosts.transfer, first.work_id, first.transfer_id)
            if not transfer or transfer.sender != host:
                await context.abort(grpc.StatusCode.NOT_FOUND, "No such package is awaited from this host.")
            if transfer.uploaded_at:
                return pb.UploadResponse()  # the first answer was lost, and a refusal would count as a failed try
            try:
                await self._store(transfer.id, self._callers.paced(host, requests), context)
            except OSError as error:
                # No fault of the package's, so its sender is told to try again, and it uses up none of its tries.
                if (why := self._state.packages.explain(error)) != transfer.held_up:
                    await in_database(context, self._hosts.held_up, first.work_id, transfer.id, why)
                await context.abort(grpc.StatusCode.UNAVAILABLE, why)
        await in_database(context, self._hosts.uploaded, first.work_id, transfer.id)
        return pb.UploadResponse()

    async def _store(self, id: str, requests: AsyncIterator[pb.UploadRequest], context: Context) -> None:
        with ExitStack() as stack:
            file = stack.enter_context(self._state.packages.receiving(id))
            async for request in requests:
                await asyncio.to_thread(file.write, request.chunk)
                if file.tell() > MAX_BYTES:
                    await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "The package is too large.")
                if request.complete:
                    await asyncio.to_thread(stack.pop_all().close)
                    return
            await context.abort(grpc.StatusCode.UNAVAILABLE, "The upload was cut short.")

    async def Download(self, request: pb.DownloadRequest, context: Context) -> AsyncIterator[pb.DownloadResponse]:
        host = await self._callers.admit(context)
        source = self._attachment if request.attachment_id else self._package
        async with aclosing(source(host, request, context)) as chunks:
            async for chunk in chunks:
                await self._callers.piece(host, len(chunk))
                await self._callers.known(context)  # one that is revoked meanwhile gets no more
                yield pb.DownloadResponse(chunk=chunk)

    async def _attachment(
        self, host: HostId, request: pb.DownloadRequest, context: Context
    ) -> AsyncGenerator[bytes, None]:
        work, id = request.work_id, request.attachment_id
        if not (content := await in_database(context, attachments.for_host, self._state, host, work, id)):
            await context.abort(grpc.StatusCode.NOT_FOUND, _NO_PACKAGE)
        for start in range(0, len(content), CHUNK):
            yield content[start : start + CHUNK]

    async def _package(
        self, host: HostId, request: pb.DownloadRequest, context: Context
    ) -> AsyncGenerator[bytes, None]:
        transfer = await in_database(context, self._hosts.transfer, request.work_id, request.transfer_id)
        if not transfer or transfer.receiver != host:
            await context.abort(grpc.StatusCode.NOT_FOUND, _NO_PACKAGE)
        try:
            chunk, rest = await self._find(transfer.id)
            async with aclosing(rest):
                while chunk:
                    yield chunk
                    chunk = await anext(rest, b"")
        except FileNotFoundError:
            await context.abort(grpc.StatusCode.NOT_FOUND, _NO_PACKAGE)
        except PlaitError:
            # Out of reach is not lost: sealing it again would only use up the transfer's tries.
            await context.abort(grpc.StatusCode.UNAVAILABLE, "The package is out of reach for now.")

    async def _find(self, id: str) -> tuple[bytes, AsyncGenerator[bytes, None]]:
        """Its first chunk and the rest. Unless replicas share a store, a package is with the one that took it."""
        others = [self._replica.lending.chunks(at, "package", id.encode()) for at in self._replica.post.others]
        failure: Exception = FileNotFoundError()
        for source in (self._stored(id), *others):
            try:
                return await anext(source, b""), source
            except PlaitError as error:
                failure = failure if error.kind is Kind.NOT_FOUND else error
        raise failure

    async def _stored(self, id: str) -> AsyncGenerator[bytes, None]:
        try:
            chunks = self._state.packages.read(id)
            while chunk := await asyncio.to_thread(next, chunks, b""):
                yield chunk
        except OSError as error:
            kind = Kind.NOT_FOUND if isinstance(error, FileNotFoundError) else Kind.UNAVAILABLE
            raise PlaitError("The package cannot be read.", kind=kind) from None
