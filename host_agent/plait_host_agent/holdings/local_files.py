"""What a member keeps in their checkout and out of git: a tool's settings, or a `.env`. A copy only borrows them."""

import json
import os
import re
import stat
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from plait_integration.checkout import Checkout
from plait_integration.snapshots.rules import Borrowed
from plait_integration.worktrees.entries import blob_id
from plait_integration.worktrees.listings import is_folder, within
from plait_integration.worktrees.worktree import Worktree

COUNT_LIMIT = 2000
SIZE_LIMIT = 32 << 20

_RECORD = "local"
# Part of one would be worse than none, and tools install their own.
_DEPENDENCIES = {"node_modules", ".venv"}


@dataclass
class LocalFiles:
    placed: dict[str, Borrowed] = field(default_factory=dict)
    left: list[str] = field(default_factory=list)  # over the limits, or unreadable
    asked: list[str] = field(default_factory=list)  # those of `placed` that the project names

    @classmethod
    def of(cls, worktree: Worktree) -> Self:
        try:
            placed, *rest = json.loads((worktree.state / _RECORD).read_bytes())
        except FileNotFoundError:
            return cls()
        return cls({path: Borrowed(*content) for path, content in placed.items()}, *rest)

    def patterns(self) -> bytes:
        """Lines that make git ignore exactly these files."""
        escaped = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?") for path in self.placed)
        return b"".join(os.fsencode(f"\n/{path}\n") for path in escaped)


def place(worktree: Worktree, checkout: Checkout | None, names: Sequence[str], globs: Sequence[str]) -> LocalFiles:
    """Copy in the ignored files at or under `names`, and the untracked ones that `globs` match, wherever nothing is in
    the way. No agent may be running yet.
    """
    (worktree.state / _RECORD).unlink(missing_ok=True)
    files = LocalFiles()
    if not (checkout and checkout.root.is_dir() and checkout.common_dir.is_dir()):
        return files
    asked = matches(checkout, globs)
    ignored = _untracked(checkout, [f":(literal){name}" for name in names], "--ignored", "--exclude-standard")
    if not (paths := asked + ignored):
        return files
    layout, room = worktree.layout(), SIZE_LIMIT
    for path in paths:
        source, target = checkout.root / path, worktree.root / path
        if not is_free(worktree.root, path, layout.submodules):
            continue
        try:
            status = source.lstat()
            fits = len(files.placed) < COUNT_LIMIT and status.st_size <= room
            content = source.read_bytes() if fits and stat.S_ISREG(status.st_mode) else b""
        except OSError:
            fits = False
        if not fits:
            files.left.append(path)
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(status.st_mode):
            target.symlink_to(_link(source, checkout.root))
            files.placed[path] = Borrowed(0, "")
        else:
            target.touch(stat.S_IMODE(status.st_mode) & 0o777 | 0o600, exist_ok=False)
            target.write_bytes(content)
            files.placed[path] = Borrowed(len(content), blob_id(target, layout.commit))
        room -= len(content)
    files.asked = [path for path in asked if path in files.placed]
    (worktree.state / _RECORD).write_text(json.dumps([files.placed, files.left, files.asked]))
    return files


def matches(checkout: Checkout, globs: Sequence[str]) -> list[str]:
    return _untracked(checkout, [f":(glob){glob.lstrip('/')}" for glob in globs if ".." not in glob.split("/")])


def _untracked(checkout: Checkout, pathspecs: Sequence[str], *flags: str) -> list[str]:
    """Shallowest first, so that the settings themselves are within the limits."""
    asked = ("-c", "core.fsmonitor=false", "ls-files", "-z", "--others", *flags, "--", *pathspecs)
    found = map(os.fsdecode, checkout.git.records(*asked) if pathspecs else [])
    # Git names a nested repository as a folder, but goes into a work tree whose repository is gone.
    files = [path for path in found if not path.endswith("/") and _DEPENDENCIES.isdisjoint(path.split("/"))]
    folders = {str(folder) for path in files for folder in Path(path).parents[:-1]}
    nested = {folder for folder in folders if os.path.lexists(checkout.root / folder / ".git")}
    return sorted((path for path in files if not within(path, nested)), key=lambda path: (path.count("/"), path))


def is_free(root: Path, path: str, submodules: Collection[str]) -> bool:
    folders = [root / folder for folder in Path(path).parents]
    real = all(is_folder(folder) or not os.path.lexists(folder) for folder in folders)
    return real and not within(path, submodules) and not os.path.lexists(root / path)


def _link(source: Path, root: Path) -> str:
    """A link into the checkout becomes one into the copy, so that nothing is written back through it."""
    target = os.path.realpath(source)
    return os.path.relpath(target, source.parent) if Path(target).is_relative_to(root) else target
