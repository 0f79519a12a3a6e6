from contextlib import closing

import grpc
import grpc_testing
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from plait_coordinator.coordinator import Coordinator
from plait_coordinator.rpc.enrolment import EnrolmentService
from plait_coordinator.settings import Settings
from plait_proto.v1 import host_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["EnrolmentService"]
KEY = ec.generate_private_key(ec.SECP256R1())
CLAIMED = x509.Name.from_rfc4514_string("CN=another-host")
SIGNING_REQUEST = x509.CertificateSigningRequestBuilder(CLAIMED).sign(KEY, hashes.SHA256()).public_bytes(Encoding.PEM)


@pytest.fixture
def core(tmp_path):
    core = Coordinator(tmp_path, Settings.load(tmp_path))
    with closing(core.state.database):
        yield core


def enrol(core, **fields):
    server = grpc_testing.server_from_dictionary(
        {SERVICE: EnrolmentService(core.access, core.authority, core.settings)}, grpc_testing.strict_real_time()
    )
    request = pb.EnrolRequest(
        **{"name": "beta", "signing_request": SIGNING_REQUEST, "identity_key": b"k" * 32} | fields
    )
    response, _, code, details = server.invoke_unary_unary(
        SERVICE.methods_by_name["Enrol"], (), request, None
    ).termination()
    return response, code, details


def test_a_host_gets_a_certificate_for_its_own_key_in_the_name_that_the_coordinator_chose(core):
    response, code, _ = enrol(core, secret=core.invite().secret)
    certificate = x509.load_pem_x509_certificate(response.certificate)
    certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(core.authority.certificate))
    assert (code, certificate.subject.rfc4514_string()) == (grpc.StatusCode.OK, f"CN={response.host_id}")
    assert certificate.public_key() == KEY.public_key()
    assert core.access.accepts(response.api_token)


def test_an_api_token_is_no_join_code_and_a_join_code_is_no_token(core):
    assert enrol(core, secret=core.access.new_token())[1] == grpc.StatusCode.PERMISSION_DENIED
    assert not core.access.accepts(core.invite().secret)


@pytest.mark.parametrize("wrong", [{"name": "../x"}, {"signing_request": b"junk"}, {"identity_key": b"short"}])
def test_a_bad_request_is_refused_and_leaves_the_code_good(core, wrong):
    secret = core.invite().secret
    assert enrol(core, secret=secret, **wrong)[1] == grpc.StatusCode.INVALID_ARGUMENT
    assert enrol(core, secret=secret)[1] == grpc.StatusCode.OK
