"""The two gRPC listeners, and the timers that go with them."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager

import grpc
import structlog

from plait_coordinator.cluster.roll import Roll
from plait_coordinator.coordinator import Coordinator
from plait_coordinator.hosts import Hosts
from plait_coordinator.rpc.calls import MAX_MESSAGE
from plait_coordinator.rpc.enrolment import EnrolmentService
from plait_coordinator.rpc.host_service import HostService
from plait_coordinator.store.database import AWAY, DatabaseAway
from plait_proto.dialling import endpoint
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2_grpc
from plait_proto.wire import SERVER_OPTIONS

_TICK_SECONDS = 5
_TICKS_PER_NOTICE = 2
_SWEEP_SECONDS = 120
_SECONDS_BETWEEN_WORKS = 0.1
log = structlog.get_logger()


def port_taken(port: int) -> PlaitError:
    hint = "Stop what uses it, or name the first of three free ports with --port."
    return PlaitError(f"Cannot listen on port {port}.", hint)


@asynccontextmanager
async def listening(coordinator: Coordinator) -> AsyncIterator[None]:
    settings, authority = coordinator.settings, coordinator.authority
    service, roll = HostService(coordinator), coordinator.replica.roll
    await service.check_presence()

    hosts = grpc.aio.server(
        options=[*(dict(SERVER_OPTIONS) | {"grpc.max_receive_message_length": MAX_MESSAGE}).items()]
    )
    host_pb2_grpc.add_HostServiceServicer_to_server(service, hosts)
    pem = authority.for_server(settings.address)
    mutual = grpc.ssl_server_credentials([(pem, pem)], authority.certificate, require_client_auth=True)

    # Anyone can dial this one, so it takes only small messages.
    options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", 1 << 16)]
    enrolment = grpc.aio.server(ThreadPoolExecutor(2), options=options)
    host_pb2_grpc.add_EnrolmentServiceServicer_to_server(EnrolmentService(coordinator), enrolment)
    one_way = grpc.ssl_server_credentials([(authority.key_and_certificate, authority.certificate)])

    async with AsyncExitStack() as stack:
        stack.push_async_callback(asyncio.to_thread, roll.strike, roll.me)
        for server, port, credentials in (
            (hosts, settings.hosts_port, mutual),
            (enrolment, settings.enrolment_port, one_way),
        ):
            try:
                server.add_secure_port(endpoint(settings.bind, port), credentials)
            except RuntimeError:
                raise port_taken(port) from None
            await server.start()
            stack.push_async_callback(server.stop, None)
        timer = asyncio.create_task(_keep_time(coordinator.hosts, service, roll, settings.lease_seconds))
        stack.callback(timer.cancel)
        stack.callback(asyncio.create_task(_sweep(coordinator.hosts, roll)).cancel)
        yield


async def _keep_time(hosts: Hosts, service: HostService, roll: Roll, lease_seconds: float) -> None:
    last = float("-inf")
    for tick in itertools.count():
        try:
            await service.check_presence()
            if time.monotonic() - last > 2 * _TICK_SECONDS:  # just started, frozen, or without a database
                await asyncio.to_thread(hosts.renew_leases)
            else:
                await asyncio.to_thread(hosts.check_leases, lease_seconds)
            last = time.monotonic()
            if roll.leads and tick % _TICKS_PER_NOTICE == 0:
                await asyncio.to_thread(hosts.send_notices)
        except DatabaseAway as away:
            last = float("-inf")
            log.warning(AWAY, why=str(away))
        except Exception:
            log.exception("leases were not checked")
        await asyncio.sleep(_TICK_SECONDS)


async def _sweep(hosts: Hosts, roll: Roll) -> None:
    """Shows each unsettled work the time. They take turns with other writers, since there may be thousands."""
    while True:
        began = time.monotonic()
        try:
            works = await asyncio.to_thread(hosts.expire)  # on each replica, which may have packages of its own
            for work in works if roll.leads else ():
                await asyncio.to_thread(hosts.revisit, work)
                await asyncio.sleep(min(_SECONDS_BETWEEN_WORKS, _SWEEP_SECONDS / len(works)))
        except DatabaseAway:
            pass  # the other timer says so
        except Exception:
            log.exception("expiry was not checked")
        await asyncio.sleep(began + _SWEEP_SECONDS - time.monotonic())
