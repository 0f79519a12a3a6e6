"""Where declarations are kept: one file each, which only its owner can read."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Generic, TypeVar

from plait_host_agent.declared.kinds import Endpoint, Server
from plait_proto.errors import Kind, PlaitError, invalid
from plait_proto.files import write_private

# Tools join a server's name to its tools' names with underscores, and providers limit the length of the whole.
_NAME = re.compile(r"[a-z](?:[a-z0-9-]{0,30}[a-z0-9])?")

Declared = TypeVar("Declared", Endpoint, Server)


@dataclass(frozen=True)
class Shelf(Generic[Declared]):
    folder: Path
    kind: type[Declared]
    noun: str
    command: str

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.json") if _NAME.fullmatch(path.stem))

    def all(self) -> list[Declared]:
        return [self._read(name) for name in self.names()]

    def get(self, name: str) -> Declared:
        return self._read(self._existing(name))

    def check_free(self, name: str) -> None:
        from plait_host_agent.config import KNOWN_TOOLS

        if not _NAME.fullmatch(name):
            raise invalid(
                f"{name[:80]!r} cannot be a name.",
                "Use up to 32 lower-case letters, digits and inner hyphens, starting with a letter.",
            )
        if name in ("plait", *KNOWN_TOOLS):
            raise invalid(f"The name {name} is reserved.", "Choose another.")
        if name in self.names():
            raise invalid(f"The {self.noun} {name} exists already.", f"Change it with `{self.command} edit {name}`.")

    def save(self, declared: Declared) -> None:
        fields = asdict(declared)
        write_private(self._path(fields.pop("name")), json.dumps(fields, indent=2).encode())

    def remove(self, name: str) -> None:
        self._path(self._existing(name)).unlink()

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def _existing(self, name: str) -> str:
        if name not in (names := self.names()):
            from plait_proto.documents import suggest

            hint = suggest(name, names) or f"Declare one with `{self.command} add`."
            raise PlaitError(f"This host has no {self.noun} named {name[:80]!r}.", hint, Kind.NOT_FOUND)
        return name

    def _read(self, name: str) -> Declared:
        try:
            fields = json.loads(self._path(name).read_bytes())
            fields = {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
            return self.kind(name, **fields)
        except (ValueError, TypeError, AttributeError):
            raise PlaitError(
                f"{self._path(name)} is damaged, or a newer Plait wrote it.",
                f"Run `{self.command} remove {name}`, and add it again.",
            ) from None


def endpoint_shelf(root: Path) -> Shelf[Endpoint]:
    return Shelf(root / "endpoints", Endpoint, "endpoint", "plait endpoint")


def server_shelf(root: Path) -> Shelf[Server]:
    return Shelf(root / "mcp", Server, "MCP server", "plait mcp")


def endpoints(root: Path) -> list[Endpoint]:
    return endpoint_shelf(root).all()


def servers(root: Path) -> list[Server]:
    return server_shelf(root).all()
