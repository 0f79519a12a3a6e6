"""What the host's owner has set up, as it is now: configuration, harnesses, MCP servers, and confinement for them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Self

from plait_host_agent import config, declared
from plait_host_agent.confinement import Sandbox
from plait_host_agent.folders import Folders
from plait_host_agent.harnesses import registry
from plait_host_agent.harnesses.base import Footprint, Harness
from plait_host_agent.harnesses.environment import is_secret
from plait_host_agent.holdings.copies import Copy
from plait_host_agent.membership import links
from plait_host_agent.running.redaction import secrets_in
from plait_proto.errors import PlaitError

_THREADS = 4000  # that an agent may have beyond its processes, since the kernel counts both


@dataclass(frozen=True)
class Equipment:
    folders: Folders
    config: config.Config
    endpoints: list[declared.Endpoint]
    servers: list[declared.Server]
    harnesses: dict[str, Harness]
    local_secrets: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def load(cls, folders: Folders) -> Self:
        settings, endpoints = config.load(folders.config), declared.endpoints(folders.root)
        return cls(
            folders, settings, endpoints, declared.servers(folders.root), registry.available(settings, endpoints)
        )

    def for_copy(self, copy: Copy) -> Self:
        """With the secrets of its local files. Ask before anything has run there, which could change them."""
        return replace(self, local_secrets=secrets_in(copy.path / path for path in copy.local()))

    def harness(self, name: str) -> Harness:
        if name not in self.harnesses:
            raise PlaitError(f"This host has no harness {name!r}.", "Declare it in its config.toml.")
        return self.harnesses[name]

    def servers_for(self, names: Sequence[str]) -> list[declared.Server]:
        if unknown := set(names) - {server.name for server in self.servers}:
            raise PlaitError(f"This host has no MCP server {min(unknown)!r}.", "Declare it with `plait mcp add`.")
        return [server for server in self.servers if server.always or server.name in names]

    def sandbox(self, harness: Harness | None, writable: Sequence[Path] = (), readable: Sequence[Path] = ()) -> Sandbox:
        footprint = Footprint()
        if harness:
            more = [Path.home() / os.path.expanduser(path) for path in harness.config.writable]
            footprint = replace(footprint := harness.footprint(), writable=(*footprint.writable, *more))
        checkouts = tuple(Path(link.root) for link in links.every(self.folders))
        config, tasks = self.config.confinement, self.config.limits.processes + _THREADS
        return Sandbox(config, self.folders.home, footprint, tuple(writable), tuple(readable), checkouts, tasks)

    def secrets(self) -> Iterator[str]:
        """Every secret that this host knows of, whichever harness it is meant for."""
        yield from self.local_secrets
        yield from (value for name, value in os.environ.items() if is_secret(name))
        for harness in self.config.harnesses.values():
            yield from (value for name, value in harness.env.items() if is_secret(name) or _is_opaque(name, value))
            words = [part for word in (*harness.command, *harness.args) for part in word.split("=", 1)]
            yield from (b for a, b in pairwise(words) if a.startswith("-") and is_secret(a.replace("-", "_")))
        yield from (secret for endpoint in self.endpoints for secret in endpoint.secrets())
        yield from (secret for server in self.servers for secret in server.secrets())


def _is_opaque(name: str, value: str) -> bool:
    """A long word that is no path, address or model's name."""
    return len(value) >= 16 and not any(mark in value for mark in "/ ") and "MODEL" not in name.upper()
