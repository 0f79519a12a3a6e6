"""The host agent: it dials its coordinator, again and again, while its attempts go on regardless."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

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
from plait_host_agent.membership.enrolment import Enrolment
from plait_host_agent.offers import Offers
from plait_host_agent.reconciling import Reconciler
from plait_host_agent.site import Site
from plait_integration.git import require_version
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1.host_pb2_grpc import HostServiceStub
from plait_proto.wire import CLIENT_OPTIONS, endpoint

_REDIAL_SECONDS = 0.5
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
    credentials = grpc.ssl_channel_credentials(
        enrolment.authority.encode(), enrolment.tls_key.encode(), enrolment.certificate.encode()
    )
    with closing(Journal(folders.journal)) as journal:
        address = endpoint(enrolment.address, enrolment.port)
        async with (
            grpc.aio.secure_channel(address, credentials, CLIENT_OPTIONS) as channel,
            asyncio.TaskGroup() as tasks,
        ):
            site = Site(enrolment.id, enrolment.name, folders, journal, Projects(folders), Offers(folders, tasks))
            reconciler = Reconciler(site, Exchange(site, sealer, channel), tasks)
            reconciler.recover()
            connection = Connection(site, sealer, reconciler, channel)
            dialling = tasks.create_task(connection.keep_up(done := asyncio.Event()))
            tidying = tasks.create_task(site.projects.keep_tidy(site.offers.host_config))
            ready()
            await stop.wait()
            tidying.cancel()
            await reconciler.shut_down()
            await connection.flush()
            done.set()
            dialling.cancel()
            site.offers.close()


class Connection:
    def __init__(self, site: Site, sealer: Sealer, reconciler: Reconciler, channel: grpc.aio.Channel) -> None:
        self._site, self._sealer, self._reconciler, self._channel = site, sealer, reconciler, channel
        self._acknowledged = asyncio.Event()
        self._live = False

    async def keep_up(self, done: asyncio.Event) -> None:
        # A task group drops a cancellation that comes together with an error, so cancelling alone might not end this.
        while not done.is_set():
            try:
                await self._converse()
            except* (grpc.aio.AioRpcError, asyncio.InvalidStateError, ConnectionError) as errors:
                log.warning(
                    "the connection to the coordinator ended", error=" ".join(str(errors.exceptions[0]).split())
                )
            except* Exception:
                log.exception("the connection to the coordinator broke")
            self._live = False
            await asyncio.sleep(_REDIAL_SECONDS)

    async def flush(self) -> None:
        """Give the last reports a moment to be stored, so that people see at once how the attempts ended."""
        try:
            async with asyncio.timeout(_FAREWELL_SECONDS):
                while self._live and self._site.journal.unacknowledged():
                    self._acknowledged.clear()
                    await self._acknowledged.wait()
        except TimeoutError:
            return

    async def _converse(self) -> None:
        self._sealer.destroy_expired()
        outbox: asyncio.Queue[pb.ConnectRequest] = asyncio.Queue()
        outbox.put_nowait(pb.ConnectRequest(offer=await self._site.offers.offer(pb.Probes())))
        call = HostServiceStub(self._channel).Connect(wait_for_ready=True)
        # Keys made on this connection join the set only once the coordinator lists them.
        listed = self._sealer.key_ids()

        async def write() -> None:
            while True:
                await call.write(await outbox.get())

        async def forward_reports() -> None:
            sent = 0
            while batch := await self._site.journal.reports_after(sent):
                sent = batch[-1].sequence
                outbox.put_nowait(pb.ConnectRequest(reports=pb.Reports(reports=batch)))

        async def offer_again() -> None:
            await self._site.offers.settled()
            outbox.put_nowait(pb.ConnectRequest(offer=await self._site.offers.offer(pb.Probes())))

        async def publish(count: int) -> None:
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
                            self._live = True
                        case "acknowledged":
                            self._site.journal.acknowledge(message.acknowledged)
                            self._acknowledged.set()
                        case "query":
                            attempts = self._reconciler.attempts
                            tasks.create_task(queries.answer(self._site, attempts, self._channel, message.query))
                        case "keys_wanted":
                            tasks.create_task(publish(message.keys_wanted))
                raise ConnectionError("the coordinator hung up")
        finally:
            call.cancel()
