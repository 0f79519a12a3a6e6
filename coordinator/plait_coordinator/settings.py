"""Where a coordinator listens and stores. Chosen at its first start, then kept, since hosts remember it."""

import ipaddress
import random
import re
import socket
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from plait_proto.dialling import endpoint, is_loopback
from plait_proto.errors import PlaitError, invalid
from plait_proto.files import read_state, write_private
from plait_proto.wire import Port

_SQLITE = "sqlite:///"


class Settings(BaseModel, extra="forbid", hide_input_in_errors=True):
    port: int  # the first of three
    address: str = "127.0.0.1"
    database: str | None = None
    redis: str | None = None
    packages: str | None = None  # a folder, or s3://BUCKET/PREFIX
    retention_days: int | None = Field(default=None, gt=0)
    lease_seconds: float = Field(default=60, gt=0, le=86_400)  # that a host may be away before its attempts are lost

    @classmethod
    def load(cls, folder: Path, address: str | None = None, port: int | None = None, **given: str | int | None) -> Self:
        """What is given replaces what was kept. An empty text, or 0, clears it."""
        settings = cls.saved(folder) or cls(port=port or _free_ports())
        settings.port = port or settings.port
        if address is not None and _ip(address) is None and not re.fullmatch(r"[A-Za-z0-9.-]{1,253}", address):
            raise invalid(f"{address!r} is not a host name or an IP address.", "Give it with no scheme and no port.")
        if address and (ip := _ip(address)) and ip.is_unspecified:
            raise invalid(
                f"Other machines cannot dial {address}.", "Give the name or address at which they reach this one."
            )
        if address:
            settings.address = "127.0.0.1" if address.lower() == "localhost" else address
        return settings.having(**given)

    def having(self, **given: str | int | None) -> Self:
        changes = {name: _lasting(name, value) or None for name, value in given.items() if value is not None}
        return self.model_copy(update=changes)

    @classmethod
    def saved(cls, folder: Path) -> Self | None:
        return read_state(folder / "settings.json", cls, "Put it right; hosts that have joined need its port.")

    def save(self, folder: Path) -> None:
        write_private(folder / "settings.json", self.model_dump_json(indent=2).encode())

    def database_url(self, folder: Path) -> str:
        return self.database or f"{_SQLITE}{folder / 'plait.db'}"

    def advice(self, before: Self | None) -> list[str]:
        """What a person must do about these settings, and about the change from those before."""
        ports = f"{self.port} (API), {self.hosts_port} (hosts) and {self.enrolment_port} (enrolment)"
        lines = [] if self.loopback else [f"For others to reach {self.address}, let in TCP ports {ports}."]
        if before and (before.port != self.port or not (is_loopback(before.address) or before.address == self.address)):
            lines.append(
                f"Machines that have joined still dial {endpoint(before.address, before.port)}. On each, run:"
                f" plait up --via {endpoint(self.address, self.port)}"
            )
        return lines

    @property
    def hosts_port(self) -> int:
        return self.port + Port.HOSTS

    @property
    def enrolment_port(self) -> int:
        return self.port + Port.ENROLMENT

    @property
    def url(self) -> str:
        """The API, from the coordinator's own machine."""
        return f"{'http' if self.loopback else 'https'}://{endpoint(self.local_address, self.port)}"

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


def _lasting(name: str, value: str | int) -> str | int:
    """A later start may be in another folder. A secret that was read from a file ends in a line break."""
    if not isinstance(value, str) or not (value := value.strip()):
        return value
    if name == "packages" and "://" not in value:
        return str(Path(value).absolute())
    if name == "database" and value.startswith(_SQLITE):
        return f"{_SQLITE}{Path(value.removeprefix(_SQLITE)).absolute()}"
    return value


def _ip(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(address)
    except ValueError:
        return None


def _free_ports() -> int:
    # Below the range that the system lends to outgoing connections, so that a kept port stays free.
    for first in random.sample(range(10_000, 32_000, len(Port)), 1000):
        with suppress(OSError), ExitStack() as probes:
            for port in Port:
                probes.enter_context(socket.socket()).bind(("127.0.0.1", first + port))
            return first
    raise PlaitError("No three ports in a row are free.", "Name the first of three with --port.")
