"""PLAIT_HOME: the one folder for a user's configuration and state."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from plait_host_agent.folders import Folders
from plait_proto.files import read_state, write_private


@dataclass(frozen=True)
class SignIn:
    url: str
    token: str = field(repr=False)
    authority: str | None = field(repr=False)  # the certificate that an https URL must chain to
    joined: bool = False  # the coordinator is another home's


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def locate(cls) -> Self:
        if given := os.environ.get("PLAIT_HOME"):
            return cls(Path(given).expanduser().resolve())
        import platformdirs

        return cls(platformdirs.user_data_path("plait").resolve())

    @property
    def config(self) -> Path:
        return self.host.config

    @property
    def coordinator(self) -> Path:
        return self.path / "coordinator"

    @property
    def host(self) -> Folders:
        return Folders(self.path / "host")

    @property
    def sign_in_file(self) -> Path:
        return self.path / "sign-in.json"

    @property
    def sign_in(self) -> SignIn | None:
        return read_state(self.sign_in_file, SignIn, "Delete it, then run `plait down` and `plait up`, or join again.")

    @property
    def joined(self) -> bool:
        return bool((sign_in := self.sign_in) and sign_in.joined)

    def save(self, sign_in: SignIn) -> None:
        # A home can lie inside a repository, such as one of dotfiles, and must never be committed with it.
        if not (ignore := self.path / ".gitignore").exists():
            ignore.write_text("/.gitignore\n/before-*/\n/caches/\n/coordinator/\n/host/\n/sign-in.json\n/up.lock\n")
        write_private(self.sign_in_file, json.dumps(asdict(sign_in), indent=2).encode())
