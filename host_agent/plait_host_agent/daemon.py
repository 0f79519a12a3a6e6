"""The host agent: it dials its coordinator, again and again, while its attempts go on regardless."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import cast

import grpc
import structlog
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from plait_host_agent import queries
from plait_host_agent.exchange.sealing import Sealer
from plait_host_agent.exchange.transfers import Exchange
from plait_host_agent.folders import Folders
from plait_host_agent.holdings.copies import remove_tree
from plait_host_agent.holdings.projects import Projects
from plait_host_agent.journal import Journal
from plait_host_agent.membership.enrolment import Dialled, Enrolment
from plait_host_agent.membership.line import Line, Revoked, failure
from plait_host_agent.offers import Offers
from plait_host_agent.previews import tunnel
from plait_host_agent.reconciling import Reconciler
from plait_host_agent.site import Site
from plait_integration.git import require_version
from plait_proto.errors import Kind, PlaitError
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1.host_pb2_grpc import HostServiceStub
from plait_proto.wire import PROTOCOL, Port

_SOONEST_REDIAL, _LATEST_REDIAL, _REDIAL_WHEN_REFUSED = 0.1, 2, 30  # seconds
_EAGER_SECONDS, _EAGER_REDIAL = 3, 0.02  # after its start, as its coordinator may be starting beside it
_FAREWELL_SECONDS = 2
_MOST_KEYS = 256
log = structlog.get_logger()


async def run(folders: Folders, enrolment: Enrolment, ready: Callable[[], None], stop: asyncio.Event) -> None:
    require_version()
    # Threads here mostly wait for git, and a slow one must not hold up the others.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(64))
    remove_tree(folders.packages)
    folders.packages.mkdir()
    identity = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(enrolment.identity_key))
    sealer = Sealer(enrolment.id, identity, folders.keys)
    Dialled.path(folders).unlink(missing_ok=True)
    with closing(Journal(folders.journal)) as journal:
        async with asyncio.TaskGroup() as tasks:
            line = Line(tasks)
            site = Site(
                enrolment.id, enrolment.name, folders, journal, Projects(folders), Offers(folders, journal, tasks)
            )
            reconciler = Reconciler(site, Exchange(site, sealer, cast(grpc.aio.Channel, line)), tasks)
            reconciler.recover()
            connection = Connection(site, sealer, reconciler, line)
            dialling = tasks.create_task(connection.keep_up(enrolment, done := asyncio.Event()))
            tidying = tasks.create_task(site.projects.keep_tidy(site.offers.host_config))
            watching = tasks.create_task(site.space.watch(reconciler.space_changed))
            ready()
            await stop.wait()
            tidying.cancel()
            watching.cancel()
            await reconciler.shut_down()
            await connection.flush()
            done.set()
            dialling.cancel()
            site.offers.close()
        await line.close()


class Connection:
    def __init__(self, site: Site, sealer: Sealer, reconciler: Reconciler, line: Line) -> None:
        self._site, self._sealer, self._reconciler = site, sealer, reconciler
        self._line, self._channel = line, cast(grpc.aio.Channel, line)
        self._acknowledged = asyncio.Event()
        self._dialled: Dialled | None = None

    @property
    def _live(self) -> bool:
        return self._dialled == Dialled()

    async def keep_up(self, enrolment: Enrolment, done: asyncio.Event) -> None:
        pause, began = _SOONEST_REDIAL, time.monotonic()
        # A task group drops a cancellation that comes together with an error, so cancelling alone might not end this.
        while not done.is_set():
            try:
                if not self._dialled:
                    await self._site.offers.offer(pb.Probes())  # its probes then run while it dials
                # Read again, since `plait up` may have been told of another address.
                enrolment = Enrolment.load(self._site.folders) or enrolment
                await self._line.renew(enrolment)
                await self._converse()
            except* Exception as errors:
                pause = _SOONEST_REDIAL if self._live else min(pause * 1.3, _LATEST_REDIAL)
                pause = _EAGER_REDIAL if time.monotonic() - began < _EAGER_SECONDS else pause
                dialled = self._ended(errors, enrolment)
            self._note(dialled)
            await asyncio.sleep(_REDIAL_WHEN_REFUSED if dialled.refused else pause)

    def _ended(self, error: Exception, enrolment: Enrolment) -> Dialled:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, grpc.RpcError):
            # A stream that is denied may be a revocation. The renewal that comes next settles that.
            error = failure(error, enrolment.address, enrolment.port + Port.HOSTS)
        if isinstance(error, Revoked):
            self._reconciler.reconcile(pb.Desired())
            self._reconciler.previews.stop_all("its host was revoked")
        if isinstance(error, PlaitError):
            return Dialled(error.message, error.hint, isinstance(error, Revoked) or error.kind is Kind.REFUSED)
        if not isinstance(error, asyncio.InvalidStateError | ConnectionError):
            log.error("the connection to the coordinator broke", exc_info=error)
        return Dialled("The connection to the coordinator ended.", "See the host's log.")

    def _note(self, dialled: Dialled) -> None:
        """Only changes, so that a long outage is a line in the log and not a flood."""
        if dialled != self._dialled:
            self._dialled = dialled
            if self._live:
                log.info("connected to the coordinator")
            else:
                log.warning("not connected to the coordinator", error=str(dialled.error()))
            with suppress(OSError):  # a full disk must not end the connection
                dialled.save(self._site.folders)

    async def flush(self) -> None:
        """Give the last reports a moment to be stored, so that people see at once how the attempts ended."""
        try:
            async with asyncio.timeout(_FAREWELL_SECONDS):
                while self._live and self._site.journal.unacknowledged():
                    self._acknowledged.clear()
                    await self._acknowledged.wait()
        except TimeoutError:
            return

    async def _answer(self, query: pb.Query) -> None:
        previews = self._reconciler.previews
        if query.consent.remove.work:
            previews.decline(query.consent.remove.work)
        if query.preview.tunnel:
            await tunnel.serve(previews.find, self._channel, query)
        elif query.HasField("preview"):
            await queries.answer(self._channel, query, previews.reply(query))
        else:
            await queries.answer(self._channel, query, queries.reply(self._site, self._reconciler.attempts, query))

    async def _converse(self) -> None:
        self._sealer.destroy_expired()
        outbox: asyncio.Queue[pb.ConnectRequest] = asyncio.Queue()
        offer = await self._site.offers.offer(pb.Probes())
        offer.protocol = PROTOCOL
        outbox.put_nowait(pb.ConnectRequest(offer=offer))
        call = HostServiceStub(self._channel).Connect()
        # Keys made on this connection join the set only once the coordinator lists them.
        listed = self._sealer.key_ids()

        async def write() -> None:
            # The reader is told why a call ended; a writer, only that it has.
            with suppress(asyncio.InvalidStateError, grpc.aio.AioRpcError):
                while True:
                    await call.write(await outbox.get())

        async def forward_reports() -> None:
            sent = 0
            while batch := await self._site.journal.reports_after(sent):
                sent = batch[-1].sequence
                self._acknowledged.clear()
                outbox.put_nowait(pb.ConnectRequest(reports=pb.Reports(reports=batch)))
                await self._acknowledged.wait()  # those that come meanwhile then share a transaction

        async def offer_again() -> None:
            offers = self._site.offers
            await offers.settled()
            while True:
                offers.outdated.clear()
                outbox.put_nowait(pb.ConnectRequest(offer=await offers.offer(pb.Probes())))
                await offers.outdated.wait()

        async def publish(count: int) -> None:
            await self._site.space.room()
            keys = await asyncio.to_thread(lambda: [self._sealer.new_key() for _ in range(min(count, _MOST_KEYS))])
            outbox.put_nowait(pb.ConnectRequest(keys=pb.OneTimeKeys(keys=keys)))

        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(write())
                tasks.create_task(offer_again())
                tasks.create_task(forward_reports())
                async for message in call:
                    match message.WhichOneof("body"):
                        case "desired":
                            self._reconciler.reconcile(message.desired)
                            self._sealer.destroy(listed - set(message.desired.key_ids))
                            listed = set(message.desired.key_ids)
                            self._note(Dialled())
                        case "acknowledged":
                            with suppress(sqlite3.OperationalError):  # a later one covers it
                                self._site.journal.acknowledge(message.acknowledged)
                            self._acknowledged.set()
                        case "query":
                            tasks.create_task(self._answer(message.query))
                        case "keys_wanted":
                            tasks.create_task(publish(message.keys_wanted))
                raise ConnectionError("the coordinator hung up")
        finally:
            call.cancel()
