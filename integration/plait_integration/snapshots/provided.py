"""What a project's setup put into a copy. It is nobody's work, until somebody changes it."""

import json
import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from plait_integration.snapshots import rules
from plait_integration.worktrees.entries import blob_id
from plait_integration.worktrees.lfs import signature
from plait_integration.worktrees.listings import entries, is_folder

_DEPENDENCIES = {"node_modules", "bower_components", "vendor", "deps", "Pods", "__pypackages__"}


def is_dependencies(path: Path) -> bool:
    """Whether it is a folder that a package manager fills."""
    return is_folder(path) and (path.name in _DEPENDENCIES or os.path.isfile(path / "pyvenv.cfg"))


@dataclass
class Provided:
    files: dict[str, list[str]] = field(default_factory=dict)  # that git would take: their signatures and contents
    ignored: list[str] = field(default_factory=list)  # folders end in "/"
    ended: int = 0  # by the file system's clock

    @classmethod
    def load(cls, record: Path) -> Self:
        try:
            return cls(**json.loads(record.read_bytes()), ended=record.stat().st_mtime_ns)
        except FileNotFoundError:
            return cls()

    def save(self, record: Path) -> None:
        record.write_text(json.dumps({"files": self.files, "ignored": self.ignored}))

    def add(self, root: Path, path: str) -> None:
        self.files[path] = [signature(root / path), _content(root / path)]

    def holds(self, root: Path, path: str) -> bool:
        """Whether the file is as setup left it, which may be deleted."""
        known = self.files.get(path)
        return bool(known and (signature(root / path) == known[0] or _content(root / path) == known[1]))

    def is_untouched(self, root: Path, path: str) -> bool:
        """For what is ignored. Tools write among dependencies all the time, and that is nobody's work either."""
        queue = [path]
        for each in queue:
            if rules.is_junk(each) or is_dependencies(root / each):
                continue
            with suppress(OSError):
                if each.endswith("/"):
                    queue += entries(root, each)
                elif os.lstat(root / each).st_ctime_ns > self.ended:
                    return False
        return True


def _content(file: Path) -> str:
    with suppress(OSError):
        mode = file.lstat().st_mode
        readable = stat.S_ISREG(mode) or stat.S_ISLNK(mode)
        return f"{mode & ~0o7677:o} {blob_id(file, '') if readable else ''}"
    return ""
