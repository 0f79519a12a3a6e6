"""One-time keys, and sealing a file to one.

A package is four bytes of length, an Envelope of that length, and a stream of ciphertext.
"""

import hashlib
import os
import re
import time
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.mlkem import MLKEM768PrivateKey, MLKEM768PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from google.protobuf.message import DecodeError

from plait_proto.files import write_private
from plait_proto.ids import ID, checked
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import CHUNK, KEY_LIFE

_SUITE = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_X25519 = 32
_MAX_ENVELOPE = 1 << 16
# Prefixes keep a signature over one kind of thing from passing as one over the other.
_KEY, _PACKAGE = b"plait one-time key 1\0", b"plait package 1\0"


class Refusal(Exception):
    def __init__(self, fault: pb.Fault.ValueType, why: str) -> None:
        super().__init__(why)
        self.fault = fault


class Sealer:
    def __init__(self, host: str, identity: Ed25519PrivateKey, keys: Path) -> None:
        self._host, self._identity, self._keys = host, identity, keys

    def new_key(self) -> pb.OneTimeKey:
        lattice, curve = MLKEM768PrivateKey.generate(), X25519PrivateKey.generate()
        public = lattice.public_key().public_bytes_raw() + curve.public_key().public_bytes_raw()
        key = pb.OneTimeKey(id=os.urandom(8).hex(), public_key=public)
        key.signature = self._identity.sign(_signed_key(self._host, key))
        write_private(self._keys / key.id, lattice.private_bytes_raw() + curve.private_bytes_raw())
        return key

    def key_ids(self) -> set[str]:
        return {path.name for path in self._keys.glob("*") if re.fullmatch(ID, path.name)}

    def destroy(self, ids: Collection[str]) -> None:
        for id in ids:
            (self._keys / checked(id)).unlink(missing_ok=True)

    def destroy_expired(self) -> None:
        oldest = time.time() - KEY_LIFE.total_seconds()
        self.destroy([id for id in self.key_ids() if (self._keys / id).stat().st_mtime < oldest])

    def seal(self, transfer: pb.Transfer, plain: Path, ciphertext: Path) -> bytes:
        """Encrypt a file for the transfer's peer. Returns the bytes that go before the ciphertext."""
        label, key = transfer.label, transfer.key
        _verify(transfer.peer, key.signature, _signed_key(label.receiver_id, key))
        if (label.sender_id, label.receiver_id, label.key_id) != (self._host, transfer.peer.host_id, key.id):
            raise Refusal(pb.FAULT_IDENTITY, "the label does not name this host, the receiver and its key")
        public = hpke.MLKEM768X25519PublicKey(
            MLKEM768PublicKey.from_public_bytes(key.public_key[:-_X25519]),
            X25519PublicKey.from_public_bytes(key.public_key[-_X25519:]),
        )
        secret = Cobblestone256Encryptor.generate_key()
        with plain.open("rb") as source, ciphertext.open("w+b") as target:
            _pump(Cobblestone256Encryptor(secret, _context(label)), source, target)
            target.seek(0)
            digest = hashlib.file_digest(target, "sha256").digest()
        wrapped = _SUITE.encrypt(secret, public, _context(label))
        seal = pb.Seal(label=label, wrapped_key=wrapped, digest=digest).SerializeToString()
        envelope = pb.Envelope(seal=seal, signature=self._identity.sign(_PACKAGE + seal)).SerializeToString()
        return len(envelope).to_bytes(4, "big") + envelope

    def open(self, transfer: pb.Transfer, package: Path, plain: Path) -> None:
        """Check the signature, the addressee and the digest; only then decrypt."""
        label = transfer.label
        try:
            with package.open("rb") as source:
                envelope = pb.Envelope.FromString(source.read(min(int.from_bytes(source.read(4)), _MAX_ENVELOPE)))
                _verify(transfer.peer, envelope.signature, _PACKAGE + envelope.seal, pb.FAULT_DAMAGED)
                seal = pb.Seal.FromString(envelope.seal)
                if seal.label != label or (label.sender_id, label.receiver_id) != (transfer.peer.host_id, self._host):
                    raise Refusal(pb.FAULT_DAMAGED, "it is for another host, or is not what was expected")
                start = source.tell()
                if hashlib.file_digest(source, "sha256").digest() != seal.digest:
                    raise Refusal(pb.FAULT_DAMAGED, "its digest is wrong")
                source.seek(start)
                secret = _SUITE.decrypt(seal.wrapped_key, self._private(label.key_id), _context(label))
                with plain.open("wb") as target:
                    _pump(Cobblestone256Decryptor(secret, _context(label)), source, target)
        except (DecodeError, InvalidTag, ValueError):
            raise Refusal(pb.FAULT_DAMAGED, "it cannot be decrypted") from None

    def _private(self, id: str) -> hpke.MLKEM768X25519PrivateKey:
        try:
            raw = (self._keys / checked(id)).read_bytes()
        except FileNotFoundError:
            raise Refusal(pb.FAULT_UNKNOWN_KEY, "its one-time key is used or lost") from None
        return hpke.MLKEM768X25519PrivateKey(
            MLKEM768PrivateKey.from_seed_bytes(raw[:-_X25519]), X25519PrivateKey.from_private_bytes(raw[-_X25519:])
        )


def _signed_key(owner: str, key: pb.OneTimeKey) -> bytes:
    return _KEY + f"{owner}\0{key.id}\0".encode() + key.public_key


def _context(label: pb.Label) -> bytes:
    """Binds the keys to both ends, so that nobody can sign another's ciphertext as their own."""
    return _PACKAGE + "\0".join([label.transfer_id, label.sender_id, label.receiver_id]).encode()


def _verify(peer: pb.Peer, signature: bytes, data: bytes, fault: pb.Fault.ValueType = pb.FAULT_IDENTITY) -> None:
    try:
        Ed25519PublicKey.from_public_bytes(peer.identity_key).verify(signature, data)
    except InvalidSignature:
        raise Refusal(fault, "its signature is wrong") from None


def _pump(cipher: Cobblestone256Encryptor | Cobblestone256Decryptor, source: BinaryIO, target: BinaryIO) -> None:
    while chunk := source.read(CHUNK):
        target.write(cipher.update(chunk))
    target.write(cipher.finalize())
