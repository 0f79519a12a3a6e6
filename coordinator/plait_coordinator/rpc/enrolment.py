"""What a machine can ask without a certificate: to become a host with a join code, and then for a certificate."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

import grpc
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from plait_coordinator.authority import requested_key
from plait_coordinator.coordinator import Coordinator
from plait_coordinator.store.database import AWAY, DatabaseAway
from plait_proto.errors import Kind, PlaitError, invalid
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1 import host_pb2_grpc
from plait_proto.wire import mismatch, renewal

MOST_WRONG_CODES = 10
WRONG_CODES_COUNT_FOR = timedelta(minutes=10)


class _Refusal(Exception):
    def __init__(self, status: grpc.StatusCode, why: str) -> None:
        super().__init__(why)
        self.status = status


class EnrolmentService(host_pb2_grpc.EnrolmentServiceServicer):
    def __init__(self, core: Coordinator) -> None:
        self._core = core
        self._wrong: list[tuple[datetime, str]] = []
        self._one_at_a_time = threading.Lock()

    def Describe(self, request: pb.DescribeRequest, context: grpc.ServicerContext) -> pb.DescribeResponse:
        return pb.DescribeResponse(api_tls=not self._core.settings.loopback)

    def Enrol(self, request: pb.EnrolRequest, context: grpc.ServicerContext) -> pb.EnrolResponse:
        with _refusing(context), self._counting_wrong_codes(context.peer().rpartition(":")[0]):
            if problem := mismatch(request.protocol):
                raise _Refusal(grpc.StatusCode.FAILED_PRECONDITION, problem)
            if len(request.identity_key) != 32:
                raise invalid("That is not an Ed25519 identity key.")
            host, token = self._core.access.enrol(request.secret, request.name, request.identity_key)
            return pb.EnrolResponse(host_id=host.id, api_token=token)
        return pb.EnrolResponse()

    def Renew(self, request: pb.RenewRequest, context: grpc.ServicerContext) -> pb.RenewResponse:
        """A request that is replayed gets a certificate for a key that only the host has, so it needs no clock."""
        with _refusing(context):
            try:
                host = self._core.hosts.get(request.host_id)
                identity = Ed25519PublicKey.from_public_bytes(bytes.fromhex(host.identity_key))
                identity.verify(request.signature, renewal(host.id, request.key))
            except (PlaitError, InvalidSignature):
                why = "This host was revoked, or its coordinator no longer knows it."
                raise _Refusal(grpc.StatusCode.UNAUTHENTICATED, why) from None
            return pb.RenewResponse(certificate=self._core.authority.for_host(host.id, requested_key(request.key)))
        return pb.RenewResponse()

    @contextmanager
    def _counting_wrong_codes(self, source: str) -> Iterator[None]:
        with self._one_at_a_time:
            now = self._core.state.clock()
            self._wrong = [(until, who) for until, who in self._wrong if until > now]
            if len(counted := [until for until, who in self._wrong if who == source]) >= MOST_WRONG_CODES:
                minutes = math.ceil((counted[0] - now) / timedelta(minutes=1))
                why = f"Too many wrong join codes came from this address: the limit is {MOST_WRONG_CODES}."
                raise PlaitError(why, f"This one was not tried. Try again in {minutes} min.", Kind.UNAUTHORIZED)
            try:
                yield
            except PlaitError as error:
                if error.kind is Kind.UNAUTHORIZED:
                    self._wrong.append((now + WRONG_CODES_COUNT_FOR, source))
                raise


@contextmanager
def _refusing(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except DatabaseAway:
        context.set_code(grpc.StatusCode.UNAVAILABLE)
        context.set_details(AWAY)
    except (_Refusal, PlaitError) as error:
        if isinstance(error, _Refusal):
            context.set_code(error.status)
        else:
            bad_code = error.kind is Kind.UNAUTHORIZED
            context.set_code(grpc.StatusCode.PERMISSION_DENIED if bad_code else grpc.StatusCode.INVALID_ARGUMENT)
        context.set_details(str(error))
