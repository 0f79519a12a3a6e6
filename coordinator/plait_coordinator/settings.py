"""Where a coordinator listens and stores. Chosen at its first start, then kept, since hosts remember it."""

import ipaddress
import random
import re
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from plait_proto.errors import invalid
from plait_proto.files import read_state, write_private


class Settings(BaseModel):
    api_port: int
    hosts_port: int
    enrolment_port: int
    address: str = "127.0.0.1"
    database: str | None = None

    @classmethod
    def load(cls, folder: Path, address: str | None = None, database: str | None = None) -> Self:
        settings = read_state(folder / "settings.json", cls, "Put it right; hosts that have joined need its ports.")
        if not settings:
            ports = _free_ports()
            settings = cls(api_port=next(ports), hosts_port=next(ports), enrolment_port=next(ports))
        if address is not None and _ip(address) is None and not re.fullmatch(r"[A-Za-z0-9.-]{1,253}", address):
            raise invalid(f"{address!r} is not a host name or an IP address.", "Give it with no scheme and no port.")
        if address and (ip := _ip(address)) and ip.is_unspecified:
            raise invalid(
                f"Other machines cannot dial {address}.", "Give the name or address at which they reach this one."
            )
        if address:
            settings.address = "127.0.0.1" if address.lower() == "localhost" else address
        settings.database = database or settings.database
        return settings

    def save(self, folder: Path) -> None:
        write_private(folder / "settings.json", self.model_dump_json(indent=2).encode())

    @property
    def loopback(self) -> bool:
        return self.address in ("127.0.0.1", "::1")

    @property
    def bind(self) -> str:
        """Off loopback, every interface: the address may be a router's or a tunnel's."""
        return self.address if self.loopback else "::" if ":" in self.address else "0.0.0.0"

    @property
    def local_address(self) -> str:
        return {"::": "::1", "0.0.0.0": "127.0.0.1"}.get(self.bind, self.bind)


def _ip(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(address)
    except ValueError:
        return None


def _free_ports() -> Iterator[int]:
    # Below the range that the system lends to outgoing connections, so that a kept port stays free.
    for port in random.sample(range(10_000, 32_000), 1000):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        yield port
