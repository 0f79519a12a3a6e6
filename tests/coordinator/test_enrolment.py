from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import grpc
import grpc_testing
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from plait_coordinator.coordinator import Coordinator
from plait_coordinator.rpc.enrolment import MOST_WRONG_CODES, WRONG_CODES_COUNT_FOR, EnrolmentService
from plait_coordinator.settings import Settings
from plait_coordinator.team.members import NewInvitation
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import LEAST_PROTOCOL, PROTOCOL, renewal

SERVICE = pb.DESCRIPTOR.services_by_name["EnrolmentService"]
IDENTITY = Ed25519PrivateKey.generate()
KEY = ec.generate_private_key(ec.SECP256R1()).public_key()
DER = KEY.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
Status = grpc.StatusCode


@pytest.fixture
def core(tmp_path):
    core = Coordinator(tmp_path, Settings.load(tmp_path))
    with closing(core.state.database):
        yield core


@pytest.fixture
def service(core):
    return EnrolmentService(core)


def secret(core):
    return core.desk(core.access.member(core.access.new_token())).members.invite(NewInvitation())[1]


def enrol(service, secret, source="127.0.0.1", **fields):
    """Called directly, since grpcio-testing's calls have no peer."""
    usual = {"name": "beta", "identity_key": IDENTITY.public_key().public_bytes_raw(), "protocol": PROTOCOL}
    outcome = SimpleNamespace(code=Status.OK, details="", peer=lambda: f"ipv4:{source}:{id(fields) % 65536}")
    outcome.set_code = lambda code: setattr(outcome, "code", code)
    outcome.set_details = lambda details: setattr(outcome, "details", details)
    outcome.response = service.Enrol(pb.EnrolRequest(secret=secret, **usual | fields), outcome)
    return outcome


def renew(service, host, key=DER, signer=IDENTITY, signed=None):
    server = grpc_testing.server_from_dictionary({SERVICE: service}, grpc_testing.strict_real_time())
    request = pb.RenewRequest(host_id=host, key=key, signature=signer.sign(renewal(host, signed or key)))
    response, _, code, _ = server.invoke_unary_unary(SERVICE.methods_by_name["Renew"], (), request, None).termination()
    return response.certificate, code


def test_a_host_gets_a_short_lived_certificate_for_its_own_key_in_the_name_that_the_coordinator_chose(core, service):
    joined = enrol(service, secret(core)).response
    certificate = x509.load_pem_x509_certificate(renew(service, joined.host_id)[0])
    certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(core.authority.certificate))
    assert (certificate.subject.rfc4514_string(), certificate.public_key()) == (f"CN={joined.host_id}", KEY)
    assert certificate.not_valid_after_utc <= datetime.now(UTC) + timedelta(days=30)


def test_only_a_known_host_with_its_identity_key_gets_a_certificate(core, service):
    host = enrol(service, secret(core)).response.host_id
    assert renew(service, "h0000000000") == (b"", Status.UNAUTHENTICATED)
    assert renew(service, host, signer=Ed25519PrivateKey.generate()) == (b"", Status.UNAUTHENTICATED)
    assert renew(service, host, signed=b"another key") == (b"", Status.UNAUTHENTICATED)
    assert renew(service, host, key=b"junk") == (b"", Status.INVALID_ARGUMENT)


def test_the_coordinators_own_certificates_are_good_by_any_clock(core):
    for pem in (core.authority.certificate, core.authority.for_server("studio.example.net")):
        certificate = x509.load_pem_x509_certificate(pem)
        assert (certificate.not_valid_before_utc.year, certificate.not_valid_after_utc.year) == (1970, 9999)


def test_an_api_token_is_no_join_code_and_a_join_code_is_no_token(core, service):
    token = enrol(service, secret(core)).response.api_token
    assert enrol(service, token, name="gamma").code == Status.PERMISSION_DENIED
    assert core.access.accepts(token) and not core.access.accepts(secret(core))


@pytest.mark.parametrize(
    ("wrong", "status", "said"),
    [
        ({"name": "../x"}, Status.INVALID_ARGUMENT, ""),
        ({"identity_key": b"short"}, Status.INVALID_ARGUMENT, "identity key"),
        ({"protocol": LEAST_PROTOCOL - 1}, Status.FAILED_PRECONDITION, "Upgrade Plait on the host"),
        ({"protocol": PROTOCOL + 1}, Status.FAILED_PRECONDITION, "Upgrade Plait on the coordinator's machine"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_the_code_good(core, service, wrong, status, said):
    refusal = enrol(service, code := secret(core), **wrong)
    assert refusal.code == status and said in refusal.details
    assert enrol(service, code).code == Status.OK


def test_too_many_wrong_codes_shut_out_their_source_for_a_while(core, service):
    now = core.state.clock()
    core.state.clock = lambda: now
    for _ in range(MOST_WRONG_CODES):
        assert "Too many" not in enrol(service, "wrong").details
    now += WRONG_CODES_COUNT_FOR - timedelta(minutes=3)
    for _ in range(MOST_WRONG_CODES):
        refusal = enrol(service, code := secret(core)).details
        assert "Too many wrong join codes" in refusal and "3 min" in refusal
    assert enrol(service, secret(core), source="127.0.0.2", name="gamma").code == Status.OK
    now += timedelta(minutes=3)
    assert enrol(service, code).code == Status.OK
