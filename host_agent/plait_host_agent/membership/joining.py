"""Enrolling this machine with a join code."""

import ssl

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from plait_host_agent.membership.enrolment import Enrolment
from plait_proto.errors import Kind, PlaitError, invalid
from plait_proto.ids import HostId
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1.host_pb2_grpc import EnrolmentServiceStub
from plait_proto.wire import CLIENT_OPTIONS, JoinCode, endpoint, fingerprint

_TIMEOUT = 15


def join(code: JoinCode, name: str) -> tuple[Enrolment, pb.EnrolResponse]:
    """The private keys are made here and never leave."""
    trusted = authority(code)
    tls_key, identity = ec.generate_private_key(ec.SECP256R1()), ed25519.Ed25519PrivateKey.generate()
    signing_request = x509.CertificateSigningRequestBuilder(x509.Name([])).sign(tls_key, hashes.SHA256())
    request = pb.EnrolRequest(
        secret=code.secret,
        name=name,
        signing_request=signing_request.public_bytes(Encoding.PEM),
        identity_key=identity.public_key().public_bytes_raw(),
    )
    credentials = grpc.ssl_channel_credentials(trusted.encode())
    with grpc.secure_channel(endpoint(code.address, code.port), credentials, CLIENT_OPTIONS) as channel:
        try:
            response = EnrolmentServiceStub(channel).Enrol(request, timeout=_TIMEOUT)
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.INVALID_ARGUMENT):
                raise invalid(error.details() or "") from None
            raise PlaitError(f"Enrolment failed: {error.details()}", "Try again.", Kind.UNAVAILABLE) from None
    enrolment = Enrolment(
        id=HostId(response.host_id),
        name=name,
        address=code.address,
        port=response.hosts_port,
        authority=trusted,
        certificate=response.certificate.decode(),
        tls_key=tls_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode(),
        public_key=request.identity_key.hex(),
        identity_key=identity.private_bytes_raw().hex(),
    )
    return enrolment, response


def authority(code: JoinCode) -> str:
    """The coordinator's authority, checked against the code before the code's secret goes anywhere."""
    where = endpoint(code.address, code.port)
    try:
        certificate = ssl.get_server_certificate((code.address, code.port), timeout=_TIMEOUT)
    except (OSError, ValueError, OverflowError) as error:
        hint = "Check that it is running, and that this machine can reach that address."
        raise PlaitError(f"Cannot reach the coordinator at {where}: {error}.", hint, Kind.UNAVAILABLE) from None
    if fingerprint(ssl.PEM_cert_to_DER_cert(certificate)) != code.authority:
        raise PlaitError(
            f"The server at {where} is not the coordinator that made this code: its fingerprint differs.",
            "Nothing was sent to it. Check the code, or ask for a new one.",
        )
    return certificate
