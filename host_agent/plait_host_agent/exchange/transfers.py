"""Getting items: the base from this host's own checkout, and anything from other hosts as sealed packages."""

import asyncio
import shutil
import tarfile
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import grpc
import structlog

from plait_host_agent.exchange.sealing import Refusal, Sealer
from plait_host_agent.holdings import notes
from plait_host_agent.running import attachments, checkpoints
from plait_host_agent.site import Site
from plait_integration import bundles
from plait_proto.errors import PlaitError
from plait_proto.files import write_private
from plait_proto.ids import Commit, commit_id, ref_name
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1.host_pb2_grpc import HostServiceStub
from plait_proto.wire import CHUNK

_BUNDLE = "bundle"
_SOONEST_RETRY, _LATEST_RETRY = 1.0, 30  # seconds
_DOUBT_SECONDS = 5
log = structlog.get_logger()


class Exchange:
    def __init__(self, site: Site, sealer: Sealer, channel: grpc.aio.Channel) -> None:
        self._site, self._sealer, self._service = site, sealer, HostServiceStub(channel)
        # A host that was away for long has many packages waiting, and each takes disk and a thread.
        self._sending, self._receiving = asyncio.Semaphore(4), asyncio.Semaphore(4)
        self._fetching = asyncio.Semaphore(4)

    async def seek_base(self, assignment: pb.Assignment) -> None:
        haves = await self._site.projects.run(self._seek, assignment)
        if haves is None:
            self._site.journal.hold(assignment.work_id, assignment.base)
        else:
            self._site.journal.report(pb.Report(work_id=assignment.work_id, lacks_base=pb.LacksBase(haves=haves)))

    def _seek(self, assignment: pb.Assignment) -> list[Commit] | None:
        """None if the base is here now; otherwise what this host has instead."""
        try:
            project, base = self._site.projects[assignment.project_id], commit_id(assignment.base.commit)
            if not project.find(base):
                project.take_head()
                return project.store.tips()
            self._keep(assignment, assignment.base)
        except (PlaitError, OSError) as error:
            log.error("the base could not be read from the checkout", work=assignment.work_id, error=str(error))
            return []
        project.latest_base = base
        return None

    async def send(self, assignment: pb.Assignment, transfer: pb.Transfer) -> None:
        await self._until_trusted(transfer.peer)
        async with self._sending, self._transferring(transfer) as folder:
            head = await self._site.projects.run(self._seal, assignment, transfer, folder)

            async def messages() -> AsyncIterator[pb.UploadRequest]:
                yield pb.UploadRequest(work_id=assignment.work_id, transfer_id=transfer.label.transfer_id)
                yield pb.UploadRequest(chunk=head)
                with (folder / "sealed").open("rb") as file:
                    while chunk := file.read(CHUNK):
                        yield pb.UploadRequest(chunk=chunk)
                yield pb.UploadRequest(complete=True)

            await _through_outages(lambda: self._service.Upload(messages(), wait_for_ready=True))

    async def receive(self, assignment: pb.Assignment, transfer: pb.Transfer) -> None:
        work, item = assignment.work_id, transfer.label.item
        if self._site.journal.item(work, item.id) == item:
            return self._site.journal.hold(work, item)
        await self._until_trusted(transfer.peer)
        await self._site.space.room()
        async with self._receiving, self._transferring(transfer) as folder:

            async def download() -> None:
                request = pb.DownloadRequest(work_id=work, transfer_id=transfer.label.transfer_id)
                with (folder / "sealed").open("wb") as file:
                    async for response in self._service.Download(request, wait_for_ready=True):
                        file.write(response.chunk)

            await _through_outages(download)
            await self._site.projects.run(self._open, assignment, transfer, folder)
            await checkpoints.supersede(self._site, assignment.project_id, work, item)
            self._site.journal.hold(work, item)
        return self._sealer.destroy([transfer.label.key_id])

    async def fetch(self, work: str, attachment: pb.Attachment) -> None:
        path = attachments.path(self._site.folders, work, attachment)

        async def download() -> None:
            call = self._service.Download(
                pb.DownloadRequest(work_id=work, attachment_id=attachment.id), wait_for_ready=True
            )
            await asyncio.to_thread(write_private, path, b"".join([response.chunk async for response in call]))

        if not path.exists():
            async with self._fetching:
                await _through_outages(download)

    def _seal(self, assignment: pb.Assignment, transfer: pb.Transfer, folder: Path) -> bytes:
        item, store = transfer.label.item, self._site.projects[assignment.project_id].store
        with tarfile.open(folder / "plain", "w") as archive:
            haves = map(commit_id, transfer.haves)
            if item.commit and bundles.pack(store, commit_id(item.commit), haves, folder / _BUNDLE):
                archive.add(folder / _BUNDLE, _BUNDLE)
            for digest in notes.of(item):
                archive.add(self._site.folders.note(assignment.work_id, digest), digest)
        return self._sealer.seal(transfer, folder / "plain", folder / "sealed")

    def _open(self, assignment: pb.Assignment, transfer: pb.Transfer, folder: Path) -> None:
        item, bundle = transfer.label.item, None
        self._sealer.open(transfer, folder / "sealed", folder / "plain")
        # Members are asked for by name and written where this host chooses: the archive names no path.
        with tarfile.open(folder / "plain", "r:") as archive:
            members = {member.name: archive.extractfile(member) for member in archive if member.isfile()}
            if source := members.get(_BUNDLE):
                with (bundle := folder / _BUNDLE).open("wb") as target:
                    shutil.copyfileobj(source, target, CHUNK)
            if item.commit:
                bundles.unpack(self._site.projects[assignment.project_id].store, bundle, commit_id(item.commit))
            for digest in notes.of(item):
                note = members.get(digest)
                if not note or notes.put(self._site.folders, assignment.work_id, note.read()) != digest:
                    raise Refusal(pb.FAULT_DAMAGED, "a note is not the one that its digest names")
        self._keep(assignment, item)

    def _keep(self, assignment: pb.Assignment, item: pb.Item) -> None:
        if item.commit:
            name = ref_name(assignment.work_id, item.id)
            self._site.projects[assignment.project_id].store.keep(name, commit_id(item.commit))

    async def _until_trusted(self, peer: pb.Peer) -> None:
        """Told of the doubt, the coordinator calls the transfer off until a person has confirmed the key."""
        while not self._site.journal.pin(peer):
            log.warning("a peer's identity key has changed", peer=peer.name)
            self._site.offers.outdated.set()
            await asyncio.sleep(_DOUBT_SECONDS)

    @asynccontextmanager
    async def _transferring(self, transfer: pb.Transfer) -> AsyncIterator[Path]:
        """A scratch folder for one transfer. What goes wrong in it is reported, so that it is sealed again."""
        try:
            with tempfile.TemporaryDirectory(dir=self._site.folders.packages, ignore_cleanup_errors=True) as folder:
                yield Path(folder)
        except (Refusal, PlaitError, OSError, tarfile.TarError, grpc.aio.AioRpcError) as error:
            if self._site.space.explains(error):
                raise  # to be tried again here, since a report would use up one of the transfer's few tries
            label = transfer.label
            log.warning("a package did not get through", transfer=label.transfer_id, error=str(error))
            failed = pb.TransferFailed(transfer_id=label.transfer_id, fault=_fault(error))
            self._site.journal.report(pb.Report(work_id=label.work_id, transfer_failed=failed))


def _fault(error: Exception) -> pb.Fault.ValueType:
    if isinstance(error, Refusal):
        return error.fault
    if isinstance(error, PlaitError):
        return pb.FAULT_OBJECTS
    return pb.FAULT_DAMAGED if isinstance(error, tarfile.TarError) else pb.FAULT_STORAGE


async def _through_outages(call: Callable[[], Awaitable[object]]) -> None:
    pause = _SOONEST_RETRY
    while True:
        try:
            await call()
            return
        except grpc.aio.AioRpcError as error:
            if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL):
                raise
        await asyncio.sleep(pause)
        pause = min(pause * 1.3, _LATEST_RETRY)  # each try of a package that does not fit fills the disk anew
