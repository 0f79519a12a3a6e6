"""A folder that holds a commit's files, with the host's own record of them in a second folder."""

import json
import os
import stat
import subprocess
import sys
import time
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from plait_integration.git import Git
from plait_integration.store import Store
from plait_integration.worktrees import lfs, listings, submodules
from plait_integration.worktrees.entries import (
    SUBMODULE,
    Difference,
    Entry,
    configured,
    differences,
    small_blobs,
    staged,
)
from plait_integration.worktrees.listings import Listing, is_folder, remove_tree
from plait_integration.worktrees.settings import Settings
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import Commit

_SECOND = 10**9
# Git matches each with every tracked path. With more, looking at every file is quicker.
_MOST_PATHSPECS = 100
REFLINK = "-c" if sys.platform == "darwin" else "--reflink=always"
FEW_FILES = 200  # Looking at so many takes less time than starting git does.


def git_over(store: Store, root: Path, index: Path) -> Git:
    """The store's git, for which `root` is only a work tree: a `.git` in there can configure commands to run."""
    git = replace(store.git, cwd=root).having(GIT_WORK_TREE=root, GIT_INDEX_FILE=index)
    return configured(git, {"core.bare": "false"})


@dataclass
class Layout:
    commit: Commit
    listing: Listing = field(default_factory=dict)
    submodules: dict[str, str] = field(default_factory=dict)
    empty_submodules: list[str] = field(default_factory=list)
    uses_lfs: bool = False
    lfs_files: dict[str, lfs.Placed] = field(default_factory=dict)
    # Git compares times by the second, so it sees any touch of a file that was written before this one. Zero for none.
    vouched: int = 0

    @property
    def missing(self) -> list[str]:
        """Submodules and LFS files whose content this host does not have."""
        return self.empty_submodules + [path for path, placed in self.lfs_files.items() if not placed.real]


class Worktree:
    def __init__(self, store: Store, root: Path, state: Path) -> None:
        self.store = store
        self.root = root
        self.state = state
        self.index = state / "index"
        self._record = state / "layout"
        self._settled = state / "settled"
        self._used = state / "used"

    @cached_property
    def git(self) -> Git:
        return git_over(self.store, self.root, self.index)

    def layout(self) -> Layout:
        try:
            layout = Layout(**json.loads(self._record.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise PlaitError(f"Plait's record of {self.root} is damaged: {error}.", "Start the agent again.") from error
        layout.lfs_files = {path: lfs.Placed(*placed) for path, placed in layout.lfs_files.items()}
        return layout

    def deleted(self) -> PlaitError:
        return PlaitError(
            f"The copy at {self.root} was deleted, replaced or made unreadable.",
            "Start the agent again, from its last checkpoint or afresh.",
            Kind.NOT_FOUND,
        )

    def suspects(self, layout: Layout, among: Collection[str] | None = None) -> dict[str, Difference]:
        """The tracked files that may have changed, if none has but those at or under the paths `among`."""
        paths = [] if among is None or len(among) > _MOST_PATHSPECS else [*among] or [".git"]  # which is never tracked
        literal = self.git.having(GIT_LITERAL_PATHSPECS="1")
        found = differences(literal, "diff-files", "--ignore-submodules=dirty", "--", *paths)
        for path, placed in layout.lfs_files.items():
            if lfs.signature(self.root / path) != placed.signature:
                # No mode: it is read from the file.
                found[path] = Difference(Entry(placed.mode, placed.id), "")
        return found

    def fill(self, commit: Commit, settings: Settings, at_once: int = 1) -> Layout:
        """Write every file anew, with its share of the cores if several are filled `at_once`."""
        for folder in self.root, self.state:
            remove_tree(folder)
            folder.mkdir()
        workers = max(1, (os.cpu_count() or 1) // at_once)
        self.git.run("-c", f"checkout.workers={workers}", "read-tree", "--reset", "-u", commit)
        tracked = staged(self.git)
        attributes = (entry.id for path, entry in tracked.items() if os.path.basename(path) == ".gitattributes")
        uses_lfs = any(b"filter=lfs" in blob for blob in small_blobs(self.git, attributes, 100 << 20).values())
        return self._complete(Layout(commit, submodules=submodules.among(tracked), uses_lfs=uses_lfs), settings)

    def clone(self, model: "Worktree") -> bool:
        """Become what `model` is, and share its blocks. False without reflinks, or if it was touched meanwhile."""
        if not (layout := model.layout()).vouched:
            return False
        self.state.mkdir()
        for source, target in (model.index, self.index), (model.root, self.root):
            if subprocess.run(["cp", "-Rp", REFLINK, source, target], stderr=subprocess.DEVNULL).returncode:
                return False
        if not model.is_intact(layout):
            return False
        self.git.run("update-index", "-q", "--refresh")
        placed = {path: it._replace(signature=lfs.signature(self.root / path)) for path, it in layout.lfs_files.items()}
        self._save(replace(layout, listing={}, lfs_files=placed, vouched=0))
        time.sleep(self.seconds_until_settling())  # its files look old, so git would miss an edit in this second
        return True

    def reset(self, commit: Commit, settings: Settings, intact: Layout | None = None) -> Layout:
        """Make the folder what `fill` would make it, whatever was done to it, writing only what differs.

        `intact` is its layout, if it has just been found to match that.
        """
        layout = intact or self._trusted_layout()
        disturbed = not (intact or self.is_intact(layout)) and (self._scrub(layout) or self._used.exists())
        changes = {} if commit == layout.commit else differences(self.git, "diff-tree", "-r", layout.commit, commit)
        if any(self._reshapes(layout, path, change) for path, change in changes.items()):
            return self.fill(commit, settings)
        if not disturbed and commit == layout.commit and not layout.missing:
            return layout
        self._settled.unlink(missing_ok=True)
        self._used.unlink(missing_ok=True)
        # Told where the files are now, git looks only at those that differ.
        self.git.run("read-tree", "--reset", "-u", *(() if disturbed else (layout.commit,)), commit)
        moved_only = not (disturbed or layout.submodules or layout.uses_lfs)
        return self._complete(replace(layout, commit=commit), settings, changes if moved_only else None)

    def hand_over(self) -> None:
        """Somebody is about to work here."""
        self._settled.unlink(missing_ok=True)
        self._used.touch()

    @property
    def settled(self) -> bool:
        return self._settled.exists()

    def seconds_until_settling(self) -> float:
        """Git reads a file's content to see a change made in the second in which the index was written."""
        return min(1.02, max(0, self._record.stat().st_mtime_ns // _SECOND + 1.02 - time.time()))

    def mark(self) -> None:
        """Let the clock tick, so that `settle` can tell the files just written from ones touched later."""
        written = self._record.stat().st_mtime_ns
        while self._record.stat().st_mtime_ns == written:
            time.sleep(0.002)
            os.utime(self._record)

    def settle(self) -> bool:
        """Vouch for every file, so that git need not read any. False if something was disturbed: `reset` mends it."""
        # Not through git, which would read the newest files, and take one with unusual line endings for changed.
        layout = replace(self._trusted_layout(), vouched=0)
        if self._scrub(layout):
            return False
        os.utime(self.index)
        self._save(layout)
        self._settled.touch()
        return True

    def _trusted_layout(self) -> Layout:
        if not (is_folder(self.root) and is_folder(self.state) and self.index.is_file()):
            raise self.deleted()
        if self.index.stat().st_mtime_ns > self._record.stat().st_mtime_ns:
            raise self.deleted()
        return self.layout()

    def is_intact(self, layout: Layout) -> bool:
        """False too where only a scrub can tell."""
        if not (layout.vouched and self.settled):
            return False
        with ThreadPoolExecutor(1) as beside:
            suspects = beside.submit(self.suspects, layout)
            return not (listings.stale(self.root, layout.listing) or suspects.result())

    def _scrub(self, layout: Layout) -> bool:
        mode, since = stat.S_IMODE(self.state.stat().st_mode), self._record.stat().st_mtime_ns
        disturbed = listings.scrub(self.root, layout.listing, since, mode, layout.vouched)
        for path in self.suspects(layout) if layout.vouched else ():
            remove_tree(self.root / path)
            disturbed = True
        few = sum(names.count("/") + 1 for _, names in layout.listing.values()) <= FEW_FILES
        # Git does not look at the files in submodules.
        if not (few or layout.submodules or self.seconds_until_settling()):
            layout.vouched = since
        return disturbed

    @staticmethod
    def _reshapes(layout: Layout, path: str, change: Difference) -> bool:
        """Whether a change bears on files that git would leave as they are."""
        return (
            os.path.basename(path) == ".gitattributes"
            or SUBMODULE in (change.old.mode, change.mode)
            or path in layout.lfs_files
        )

    def _complete(self, layout: Layout, settings: Settings, written: Iterable[str] | None = None) -> Layout:
        layout.empty_submodules = list(submodules.place(self.git, self.state, layout.submodules, settings.root))
        if layout.uses_lfs:
            layout.lfs_files = lfs.place(self.git, settings.lfs_objects, layout.lfs_files)
        self._save(layout, written)
        return layout

    def _save(self, layout: Layout, written: Iterable[str] | None = None) -> None:
        self._record.touch()
        layout.listing = listings.record(self.root, layout.listing, self._record.stat().st_mtime_ns, written)
        self._record.write_text(json.dumps(vars(layout)))
