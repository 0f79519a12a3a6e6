"""The few things that copies and snapshots take over from a member's git settings."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from plait_integration.checkout import Checkout
from plait_integration.worktrees.entries import fields

_KEYS = r"^(core\.(excludesfile|attributesfile|autocrlf|eol|filemode)|lfs\.storage|filter\..*\.(clean|process))$"


@dataclass(frozen=True)
class Settings:
    """The defaults are those of a host with no checkout."""

    root: Path | None = None
    lfs_objects: Path | None = None
    excludes: bytes = b""
    attributes: bytes = b""
    config: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, checkout: Checkout | None) -> Self:
        if not checkout or not (checkout.root.is_dir() and checkout.common_dir.is_dir()):
            return cls()
        lines = fields(checkout.git.run("config", "-z", "--get-regexp", _KEYS, ok=(0, 1)).stdout)
        config = {key: value if valued else "true" for key, valued, value in (line.partition("\n") for line in lines)}
        home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"

        def patterns(key: str, default: str, local: str) -> bytes:
            personal = checkout.root / os.path.expanduser(config.get(key, f"{home}/git/{default}"))
            files = personal, checkout.common_dir / "info" / local
            return b"\n".join(file.read_bytes() for file in files if os.path.isfile(file))

        return cls(
            checkout.root,
            checkout.common_dir / config.get("lfs.storage", "lfs") / "objects",
            patterns("core.excludesfile", "ignore", "exclude"),
            patterns("core.attributesfile", "attributes", "attributes"),
            config,
        )

    @property
    def filters(self) -> set[str]:
        return {key.removeprefix("filter.").rpartition(".")[0] for key in self.config if key.startswith("filter.")}

    @property
    def line_endings(self) -> dict[str, str]:
        return {key: self.config[key] for key in ("core.autocrlf", "core.eol") if key in self.config}

    @property
    def trust_modes(self) -> bool:
        return self.config.get("core.filemode", "true").lower() not in ("false", "no", "off", "0")
