"""A work tree's files as one commit on top of where it started."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from plait_integration.checkout import Checkout
from plait_integration.git import Git, readable
from plait_integration.snapshots import rules
from plait_integration.snapshots.capture import Capture
from plait_integration.snapshots.rules import Omission
from plait_integration.store import Store
from plait_integration.worktrees import listings, submodules
from plait_integration.worktrees.entries import SUBMODULE, configured, differences, fields, staged
from plait_integration.worktrees.settings import Settings
from plait_integration.worktrees.worktree import Worktree, git_over
from plait_proto.errors import PlaitError
from plait_proto.ids import Commit

__all__ = ["Omission", "Snapshot", "snapshot_checkout", "snapshot_worktree"]

MESSAGE = "Checkpoint\n"
# What git leaves in its folder when an operation stops at a conflict.
_INTERRUPTED = ("MERGE_HEAD", "MERGE_MSG", "AUTO_MERGE", "rebase-merge", "rebase-apply")


@dataclass(frozen=True)
class Snapshot:
    commit: Commit
    tree: str
    files: int
    omissions: list[Omission]
    unmerged: list[str]
    ignored: list[Omission]


def snapshot_worktree(
    worktree: Worktree, start: Commit, excludes: Path, borrowed: Mapping[str, rules.Borrowed], author: str | None
) -> Snapshot:
    """A copy's files, less the `borrowed`. Its `.git` is only asked what its index lists, and never configures git."""
    layout = worktree.layout()
    with _scratch(worktree.store) as scratch:
        shutil.copy2(worktree.index, scratch / "index")
        git = configured(worktree.git, {"core.excludesFile": str(excludes)}).having(GIT_INDEX_FILE=scratch / "index")
        capture = Capture(git, scratch, layout.commit, borrowed=borrowed, added=lambda: _indexed(worktree))
        drift = listings.drift(worktree.root, layout.listing, skip=layout.submodules)
        laid = layout.listing[""][1].split("/")
        if drift.gone.issuperset(laid) and not os.path.lexists(worktree.root / ".git"):
            raise worktree.deleted()
        new = capture.find_new(drift)
        present = {path: id for path, id in layout.submodules.items() if not listings.within(path, drift.gone)}
        for path in submodules.edited(git, worktree.state, scratch, present):
            capture.omissions.add(path, rules.IN_SUBMODULE, blocking=True)
        tree = capture.tree(worktree.suspects(layout), new, drift.gone)
    git_dir = worktree.root / ".git"
    interrupted = any(os.path.exists(git_dir / name) for name in _INTERRUPTED)
    unmerged = _indexed(worktree, "--unmerged") if interrupted else []
    return _commit(worktree.store, start, tree, capture, unmerged, author)


def snapshot_checkout(store: Store, checkout: Checkout) -> Snapshot:
    """The member's uncommitted edits as a commit on their HEAD, in the store only."""
    head, settings = checkout.head(), Settings.of(checkout)
    # A filter or a file monitor could write in the checkout.
    quiet = {f"filter.{name}.{key}": "" for name in settings.filters for key in ("clean", "process", "required")}
    theirs = configured(checkout.git, quiet | {"core.fsmonitor": "false"})
    with _scratch(store) as scratch:
        git = configured(git_over(store, checkout.root, scratch / "index"), settings.line_endings)
        for key, patterns in ("core.excludesFile", settings.excludes), ("core.attributesFile", settings.attributes):
            (scratch / key).write_bytes(patterns)
            git = configured(git, {key: str(scratch / key)})
        git.run("read-tree", head)
        capture = Capture(git, scratch, head, settings.filters - {"lfs"}, settings.trust_modes)
        tracked = staged(theirs)
        listing = listings.of_paths(path + "/" * (entry.mode == SUBMODULE) for path, entry in tracked.items())
        new = capture.find_new(listings.drift(checkout.root, listing, skip=submodules.among(tracked)))
        tree = capture.tree(differences(theirs, "diff-index", "--ignore-submodules=none", head, "--"), new)
    return _commit(store, head, tree, capture, _listed(theirs, "--unmerged"))


@contextmanager
def _scratch(store: Store) -> Iterator[Path]:
    try:
        with store.scratch() as folder:
            yield folder
    except OSError as error:
        raise PlaitError(f"The files could not be captured: {error}.", "Check the disk, then try again.") from error


def _indexed(worktree: Worktree, *flags: str) -> list[str]:
    """Paths in the agent's own index."""
    index = worktree.root / ".git/index"
    return _listed(worktree.git.having(GIT_INDEX_FILE=index), *flags) if os.path.isfile(index) else []


def _listed(git: Git, *flags: str) -> list[str]:
    # An index that the agent has ruined must not cost it its files.
    lines = fields(git.run("ls-files", "-z", "--stage", *flags, ok=(0, 128)).stdout)
    return sorted({line.partition("\t")[2] for line in lines})


def _commit(
    store: Store, start: Commit, tree: str, capture: Capture, unmerged: list[str], author: str | None = None
) -> Snapshot:
    files = len(store.touched(start, tree))
    commit = store.commit(tree, [start], MESSAGE, author) if files else start
    return Snapshot(
        commit,
        tree,
        files,
        capture.omissions.told(),
        [readable(os.fsencode(path)) for path in unmerged],
        capture.ignored.told(),
    )
