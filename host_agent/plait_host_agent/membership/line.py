"""The host's channels to its coordinator. Each has a new key and certificate, which are never written down."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partialmethod
from typing import Any

import grpc
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from plait_host_agent.membership.enrolment import Enrolment
from plait_proto.dialling import SECONDS, endpoint, proxy_for, unreachable
from plait_proto.errors import PlaitError, invalid, refused
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1.host_pb2_grpc import EnrolmentServiceStub
from plait_proto.wire import CLIENT_OPTIONS, Port, renewal

_DRAIN_SECONDS = 24 * 3600


class Revoked(PlaitError):
    pass


class Line:
    """Stands in for a channel, since gRPC cannot change one's certificate. Calls go to the newest."""

    def __init__(self, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks
        self._channel: grpc.aio.Channel | None = None
        self._draining: list[asyncio.Task[None]] = []

    async def renew(self, enrolment: Enrolment) -> None:
        credentials = grpc.ssl_channel_credentials(enrolment.authority.encode(), *await certify(enrolment))
        target = endpoint(enrolment.address, enrolment.port + Port.HOSTS)
        old, self._channel = self._channel, grpc.aio.secure_channel(target, credentials, _options(enrolment.address))
        if old:
            # Closing at once would cancel the tasks that still wait on its calls.
            self._draining = [task for task in self._draining if not task.done()]
            self._draining.append(self._tasks.create_task(old.close(_DRAIN_SECONDS)))

    async def close(self) -> None:
        for task in self._draining:
            task.cancel()
        if self._channel:
            await self._channel.close(None)

    def _method(self, kind: str, path: str, **codecs: object) -> Callable[..., Any]:
        # No call waits for its channel to be ready: it fails, and its next try is on the newest.
        return lambda *request, wait_for_ready=False: getattr(self._channel, kind)(path, **codecs)(*request)

    unary_unary = partialmethod(_method, "unary_unary")
    unary_stream = partialmethod(_method, "unary_stream")
    stream_unary = partialmethod(_method, "stream_unary")
    stream_stream = partialmethod(_method, "stream_stream")


async def certify(enrolment: Enrolment) -> tuple[bytes, bytes]:
    """A new key and its certificate. It takes only the identity key, so it works after any time away."""
    key = ec.generate_private_key(ec.SECP256R1())
    public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    identity = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(enrolment.identity_key))
    request = pb.RenewRequest(host_id=enrolment.id, key=public, signature=identity.sign(renewal(enrolment.id, public)))
    with enrolment_service(enrolment.address, enrolment.port, enrolment.authority) as service:
        response = await asyncio.to_thread(service.Renew, request, timeout=SECONDS)
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()), response.certificate


@contextmanager
def enrolment_service(address: str, port: int, authority: str) -> Iterator[EnrolmentServiceStub]:
    port += Port.ENROLMENT
    credentials = grpc.ssl_channel_credentials(authority.encode())
    try:
        with grpc.secure_channel(endpoint(address, port), credentials, _options(address)) as channel:
            yield EnrolmentServiceStub(channel)
    except grpc.RpcError as error:
        raise failure(error, address, port) from None


def failure(error: grpc.RpcError, address: str, port: int) -> PlaitError:
    details = error.details() or ""
    match error.code():
        case grpc.StatusCode.INVALID_ARGUMENT | grpc.StatusCode.PERMISSION_DENIED:
            return invalid(details)
        case grpc.StatusCode.FAILED_PRECONDITION:
            return refused(details)
        case grpc.StatusCode.UNAUTHENTICATED:
            hint = "To join again, get a new code from `plait host invite`, and run `plait host join CODE` here."
            return Revoked(details, hint)
    return unreachable(address, port, details)


def _options(address: str) -> list[tuple[str, object]]:
    proxy = proxy_for(address)
    return [*CLIENT_OPTIONS, ("grpc.http_proxy", f"http://{proxy.netloc}") if proxy else ("grpc.enable_http_proxy", 0)]
