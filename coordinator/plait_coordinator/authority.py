"""The coordinator's own certificate authority. P-256 throughout, since gRPC refuses Ed25519 certificates."""

import base64
import hmac
import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_der_public_key,
    load_pem_private_key,
)
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from plait_proto.dialling import SERVER_NAME
from plait_proto.errors import invalid
from plait_proto.ids import HostId
from plait_proto.wire import fingerprint

_NAME = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Plait authority")])
HOST_LIFE = timedelta(days=30)
# For the coordinator's own certificates, so that neither a long run nor another machine's clock can put them out of
# date. An end would protect nothing: whoever reads a server's key reads the authority's too. RFC 5280 names this one.
_ALWAYS = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


class Authority:
    def __init__(self, kept: bytes | None = None) -> None:
        if not kept:
            self._key = ec.generate_private_key(ec.SECP256R1())
            signs = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
            # Named like the server, because the enrolment listener shows it for a join code to be checked against.
            extensions = [x509.BasicConstraints(ca=True, path_length=0), signs, _names(SERVER_NAME)]
            kept = _pem(self._key) + self._sign(_NAME, self._key.public_key(), extensions)
        self.key_and_certificate = kept
        key = load_pem_private_key(self.key_and_certificate, None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key = key
        certificate = x509.load_pem_x509_certificate(self.key_and_certificate)
        self.certificate = certificate.public_bytes(Encoding.PEM)
        self.fingerprint = fingerprint(certificate.public_bytes(Encoding.DER))

    def key_for(self, purpose: str) -> bytes:
        """A Fernet key that is the same after a restart, and in every process that has the authority."""
        return base64.urlsafe_b64encode(hmac.digest(self.key_and_certificate, purpose.encode(), "sha256"))

    def for_server(self, *addresses: str) -> bytes:
        """A new key and its certificate, as one PEM file."""
        key = ec.generate_private_key(ec.SECP256R1())
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        names = _names(SERVER_NAME, "localhost", "127.0.0.1", "::1", *addresses)
        return _pem(key) + self._sign(_subject(SERVER_NAME), key.public_key(), [usage, names])

    def for_host(self, host: HostId, key: CertificatePublicKeyTypes) -> bytes:
        """Only the coordinator checks it, so only its clock counts. Dated back, in case that is set back."""
        now, usage = datetime.now(UTC), x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
        return self._sign(_subject(host), key, [usage], (now - timedelta(days=2), now + HOST_LIFE))

    def _sign(
        self,
        subject: x509.Name,
        key: CertificatePublicKeyTypes,
        extensions: Sequence[x509.ExtensionType],
        valid: tuple[datetime, datetime] = _ALWAYS,
    ) -> bytes:
        assert isinstance(key, ec.EllipticCurvePublicKey)
        builder = x509.CertificateBuilder(_NAME, subject, key, x509.random_serial_number(), *valid)
        identifiers = [
            x509.SubjectKeyIdentifier.from_public_key(key),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ]
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)


def requested_key(der: bytes) -> ec.EllipticCurvePublicKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(key := load_der_public_key(der), ec.EllipticCurvePublicKey):
            return key
    raise invalid("That is not an elliptic-curve key.")


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _names(*names: str) -> x509.SubjectAlternativeName:
    def general(name: str) -> x509.GeneralName:
        try:
            return x509.IPAddress(ipaddress.ip_address(name))
        except ValueError:
            return x509.DNSName(name)

    return x509.SubjectAlternativeName(map(general, dict.fromkeys(names)))


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
