"""What both ends of a connection must agree on, beside the messages."""

import base64
import hashlib
import json
import zlib
from contextlib import suppress
from dataclasses import astuple, dataclass
from datetime import timedelta
from enum import IntEnum
from typing import Self

from plait_proto.dialling import SERVER_NAME, is_loopback
from plait_proto.errors import invalid

# Raise the first when the messages change, and the second when a coordinator stops serving hosts that speak less.
PROTOCOL = 1
LEAST_PROTOCOL = 1
CHUNK = 1 << 18
MAX_REPORTS = 200  # that are sent, and stored, together
MAX_PASSAGE = 32_000  # bytes of one earlier message or answer in a prompt
BASE_ITEM = "base"
# After this, a host destroys a one-time key that was never used.
KEY_LIFE = timedelta(days=30)

_PING_MS = 10_000
_SHARED = [
    ("grpc.max_receive_message_length", 128 << 20),
    ("grpc.keepalive_time_ms", _PING_MS),
    ("grpc.keepalive_timeout_ms", _PING_MS),
    ("grpc.http2.ping_timeout_ms", _PING_MS),
    ("grpc.http2.max_pings_without_data", 0),
    # Window growth would let a fast sender fill the receiver's memory.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 4 << 20),
]
SERVER_OPTIONS = [*_SHARED, ("grpc.so_reuseport", 0), ("grpc.http2.min_ping_interval_without_data_ms", _PING_MS // 2)]
CLIENT_OPTIONS = [
    *_SHARED,
    ("grpc.ssl_target_name_override", SERVER_NAME),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2_000),
]


class Port(IntEnum):
    """A coordinator's ports are in a row, so that one number names them, at either end of a tunnel."""

    API = 0
    HOSTS = 1
    ENROLMENT = 2


def mismatch(protocol: int) -> str:
    """Why this coordinator cannot serve a host that speaks this protocol, if it cannot."""
    if protocol < LEAST_PROTOCOL:
        return (
            f"This host's version is too old: it speaks protocol {protocol}, and its coordinator needs {LEAST_PROTOCOL}"
            " or later. Upgrade Plait on the host, then run `plait down` and `plait up` there."
        )
    if protocol > PROTOCOL:
        return (
            f"This host's version is newer than its coordinator's: it speaks protocol {protocol}, and the coordinator"
            f" at most {PROTOCOL}. Upgrade Plait on the coordinator's machine, and restart it."
        )
    return ""


def renewal(host: str, key: bytes) -> bytes:
    """What a host signs to have a key certified. The prefix keeps its other signatures from passing as this one."""
    return b"plait renewal 1\0" + host.encode() + b"\0" + key


def fingerprint(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class JoinCode:
    address: str
    port: int  # the one for enrolment
    authority: str
    secret: str

    @property
    def loopback(self) -> bool:
        return is_loopback(self.address)

    def __str__(self) -> str:
        packed = json.dumps(astuple(self), separators=(",", ":")).encode()
        return "plait_" + base64.urlsafe_b64encode(packed + _checksum(packed)).decode().rstrip("=")

    @classmethod
    def parse(cls, code: str) -> Self:
        hint = "Copy the whole code that `plait host invite` printed."
        if not (code := "".join(code.split())).startswith("plait_"):
            raise invalid("That is not a join code.", hint)
        with suppress(ValueError, TypeError):
            data = base64.urlsafe_b64decode(code.removeprefix("plait_") + "==")
            if data[-4:] == _checksum(data[:-4]):
                address, port, authority, secret = json.loads(data[:-4])
                return cls(str(address), int(port), str(authority), str(secret))
        raise invalid("This join code is mistyped or cut short.", hint)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
