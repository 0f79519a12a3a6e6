"""Who this host is, which coordinator it belongs to, and how its last dial went."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from plait_host_agent.folders import Folders
from plait_proto.errors import Kind, PlaitError
from plait_proto.files import read_state, write_private
from plait_proto.ids import HostId


@dataclass(frozen=True)
class Enrolment:
    id: HostId
    name: str
    address: str
    port: int  # the first of the coordinator's three, as this machine reaches them
    authority: str
    public_key: str  # the public half of the next
    identity_key: str = field(repr=False)  # Ed25519, in hex

    @classmethod
    def load(cls, folders: Folders) -> Self | None:
        return read_state(
            folders.enrolment, cls, "Restore it from a backup, or delete it and enrol this machine again."
        )

    def save(self, folders: Folders) -> None:
        write_private(folders.enrolment, json.dumps(asdict(self), indent=2).encode())


@dataclass(frozen=True)
class Dialled:
    """The daemon leaves this for the command, which may be unable to ask the coordinator. Empty: connected."""

    message: str = ""
    hint: str = ""
    refused: bool = False  # dialling again will not help until a person acts

    @staticmethod
    def path(folders: Folders) -> Path:
        return folders.root / "dialled.json"

    @classmethod
    def load(cls, folders: Folders) -> Self | None:
        return read_state(cls.path(folders), cls, "Run `plait down`, then `plait up`.")

    def save(self, folders: Folders) -> None:
        write_private(self.path(folders), json.dumps(asdict(self)).encode())

    def error(self) -> PlaitError:
        return PlaitError(self.message, self.hint, Kind.REFUSED if self.refused else Kind.UNAVAILABLE)
