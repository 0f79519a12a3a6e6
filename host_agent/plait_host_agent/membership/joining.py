"""Finding a coordinator and enrolling with it, in steps that a failure names."""

import http.client
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from plait_host_agent.membership.enrolment import Enrolment
from plait_host_agent.membership.line import enrolment_service
from plait_proto import dialling
from plait_proto.dialling import SECONDS, Unreachable, connect, endpoint, unreachable
from plait_proto.errors import PlaitError, refused
from plait_proto.ids import HostId
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import PROTOCOL, Port, fingerprint


@dataclass(frozen=True)
class Found:
    """A coordinator that answers on all three of its ports."""

    address: str
    port: int
    authority: str
    url: str


@contextmanager
def step(doing: str) -> Iterator[None]:
    try:
        yield
    except PlaitError as error:
        raise PlaitError(f"Failed while {doing}. {error.message}", error.hint, error.kind) from None


def find(address: str, port: int, expected: str) -> Found:
    """`expected` is its authority's fingerprint. Nothing secret is sent, so a failure leaves a join code good."""
    with step("resolving the name"):
        _resolve(address)
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    with step("reaching the enrolment port"), _connected(address, port + Port.ENROLMENT, unchecked) as connection:
        assert isinstance(connection, ssl.SSLSocket)
        shown = connection.getpeercert(binary_form=True) or b""
    with step("checking the fingerprint"):
        if fingerprint(shown) != expected:
            where = endpoint(address, port + Port.ENROLMENT)
            raise dialling.stranger(address, f"The certificate at {where} is another's: its fingerprint differs.")
    authority = ssl.DER_cert_to_PEM_cert(shown)
    trusting = ssl.create_default_context(cadata=authority)
    # A whole handshake, since a tunnel accepts a connection even when nothing is behind it.
    with step("reaching the hosts' port"), _connected(address, port + Port.HOSTS, trusting):
        pass
    with step("reaching the API"):
        with enrolment_service(address, port, authority) as service:
            tls = service.Describe(pb.DescribeRequest(), timeout=SECONDS).api_tls
        if not tls and not dialling.is_loopback(address):
            hint = "Run `plait up --address NAME` on its machine, or use a tunnel that ends on this one's loopback."
            raise refused(f"The coordinator's API has no TLS, and {address} is not this machine.", hint)
        with _connected(address, port + Port.API, trusting if tls else None) as connection:
            connection.sendall(b"HEAD / HTTP/1.0\r\n\r\n")
            with http.client.HTTPResponse(connection) as response:
                response.begin()
    return Found(address, port, authority, f"{'https' if tls else 'http'}://{endpoint(address, port + Port.API)}")


def enrol(found: Found, secret: str, name: str) -> tuple[Enrolment, str]:
    """The new host, and an API token for its command. The identity key is made here and never leaves."""
    identity = Ed25519PrivateKey.generate()
    public = identity.public_key().public_bytes_raw()
    with step("presenting the code"), enrolment_service(found.address, found.port, found.authority) as service:
        request = pb.EnrolRequest(secret=secret, name=name, identity_key=public, protocol=PROTOCOL)
        response = service.Enrol(request, timeout=SECONDS)
    keys = public.hex(), identity.private_bytes_raw().hex()
    return Enrolment(
        HostId(response.host_id), name, found.address, found.port, found.authority, *keys
    ), response.api_token


def _resolve(address: str) -> None:
    try:
        if not dialling.proxy_for(address):
            socket.getaddrinfo(address, None)
    except (OSError, ValueError) as error:
        hint = "Connect to the network that knows it, or give another name or a tunnel with --via."
        raise Unreachable(f"This machine cannot look up {address}: {error}.", hint) from None


@contextmanager
def _connected(address: str, port: int, tls: ssl.SSLContext | None) -> Iterator[socket.socket]:
    try:
        with connect(address, port, tls) as connection:
            yield connection
    except (OSError, OverflowError, http.client.HTTPException) as error:
        raise unreachable(address, port, error) from None
