"""Who this host is, and which coordinator it belongs to."""

import json
from dataclasses import asdict, dataclass, field
from typing import Self

from plait_host_agent.folders import Folders
from plait_proto.files import read_state, write_private
from plait_proto.ids import HostId


@dataclass(frozen=True)
class Enrolment:
    id: HostId
    name: str
    address: str
    port: int
    authority: str
    certificate: str
    tls_key: str = field(repr=False)
    public_key: str  # the public half of the next
    identity_key: str = field(repr=False)  # Ed25519, in hex

    @classmethod
    def load(cls, folders: Folders) -> Self | None:
        return read_state(
            folders.enrolment, cls, "Restore it from a backup, or delete it and enrol this machine again."
        )

    def save(self, folders: Folders) -> None:
        write_private(folders.enrolment, json.dumps(asdict(self), indent=2).encode())
