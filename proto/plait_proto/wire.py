"""What both ends of a connection must agree on, beside the messages."""

import base64
import binascii
import hashlib
import json
from dataclasses import astuple, dataclass
from datetime import timedelta
from typing import Self

from plait_proto.errors import invalid

# Hosts trust one authority that signs for one coordinator, so its name is fixed and its address is free to change.
SERVER_NAME = "coordinator.plait.internal"
CHUNK = 1 << 18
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
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2_000),
]


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def fingerprint(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@dataclass(frozen=True)
class JoinCode:
    address: str
    port: int
    authority: str
    secret: str

    def __str__(self) -> str:
        packed = json.dumps(astuple(self), separators=(",", ":")).encode()
        return "plait_" + base64.urlsafe_b64encode(packed).decode().rstrip("=")

    @classmethod
    def parse(cls, code: str) -> Self:
        try:
            packed = base64.urlsafe_b64decode("".join(code.split()).removeprefix("plait_") + "==")
            address, port, authority, secret = json.loads(packed)
            return cls(str(address), int(port), str(authority), str(secret))
        except (ValueError, TypeError, binascii.Error):
            raise invalid("That is not a join code.", "Copy the whole code that `plait host invite` printed.") from None
