"""A work tree's files as one commit on top of where it started."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from plait_integration.checkout import Checkout
from plait_integration.git import Git, readable
from plait_integration.snapshots import rules
from plait_integration.snapshots.capture import Capture
from plait_integration.snapshots.provided import Provided
from plait_integration.snapshots.rules import Omission
from plait_integration.store import Store
from plait_integration.worktrees import listings, submodules
from plait_integration.worktrees.entries import SUBMODULE, configured, differences, staged
from plait_integration.worktrees.settings import Settings
from plait_integration.worktrees.worktree import Layout, Worktree, git_over
from plait_proto.errors import PlaitError
from plait_proto.ids import Commit

__all__ = ["Omission", "Snapshot", "Trail", "snapshot_checkout", "snapshot_worktree", "survey", "unchanged"]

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
    provided: list[Omission] = field(default_factory=list)  # left out too, but nothing is lost with them


@dataclass
class Trail:
    """What each snapshot of a watched work tree leaves for its watcher and for the next. Folders end in "/"."""

    tree: str
    folders: set[str]  # in which a write can change the next snapshot
    ignored: set[str] = field(default_factory=set)
    # No tracked file has changed but at or under these paths. The watcher adds to them; None is "any may have".
    suspects: set[str] | None = None

    @classmethod
    def start(cls, worktree: Worktree) -> "Trail":
        layout = worktree.layout()
        return cls(worktree.store.tree(layout.commit), _folders(layout, layout.submodules))


def snapshot_worktree(
    worktree: Worktree,
    start: Commit,
    excludes: Path,
    borrowed: Mapping[str, rules.Borrowed],
    provided: Provided,
    author: str | None,
    trail: Trail | None = None,
) -> Snapshot:
    """A copy's files, less the `borrowed`. Its `.git` is only asked what its index lists, and never configures git."""
    layout, root, known, told = worktree.layout(), worktree.root, set(provided.ignored), rules.Omissions()

    def is_provided(path: str) -> bool:
        # Nothing depends on what a rolling snapshot says of ignored files, so it does not read their folders.
        if not (path in known and (trail or provided.is_untouched(root, path))):
            return False
        if rules.is_secret(path, b""):
            told.add(path, rules.PROVIDED)
        return True

    def is_own(path: str) -> bool:
        if held := provided.holds(root, path):
            told.add(path, rules.PROVIDED)
        return not held

    with _scratch(worktree.store) as scratch:
        git = configured(worktree.git, {"core.excludesFile": str(excludes)})
        capture = Capture(git, scratch, layout.commit, borrowed=borrowed, added=lambda: _indexed(worktree))
        capture.is_provided = is_provided
        drift = listings.drift(worktree.root, layout.listing, skip=layout.submodules)
        laid = layout.listing[""][1].split("/")
        if drift.gone.issuperset(laid) and not os.path.lexists(worktree.root / ".git"):
            raise worktree.deleted()
        new = list(filter(is_own, capture.find_new(drift)))
        present = {path: id for path, id in layout.submodules.items() if not listings.within(path, drift.gone)}
        for path in filter(is_own, submodules.edited(git, worktree.state, scratch, present)):
            capture.omissions.add(path, rules.IN_SUBMODULE, blocking=True)
        named = None if not trail or trail.suspects is None else trail.suspects | drift.gone
        suspects = worktree.suspects(layout, named and {path for path in named if _was_laid(layout, path)})
        tree = capture.tree({path: each for path, each in suspects.items() if is_own(path)}, new, drift.gone)
    git_dir = worktree.root / ".git"
    interrupted = any(os.path.exists(git_dir / name) for name in _INTERRUPTED)
    unmerged = _indexed(worktree, "--unmerged") if interrupted else []
    snapshot = _commit(worktree.store, start, tree, capture, unmerged, author)
    if trail:
        closed = {*layout.submodules, *drift.gone, *(folder[:-1] for folder in drift.unreadable)}
        trail.folders = _folders(layout, closed) | capture.entered
        trail.tree, trail.ignored, trail.suspects = tree, capture.passed_over, set(suspects)
    return replace(snapshot, provided=told.told())


def unchanged(worktree: Worktree, start: Commit) -> Snapshot:
    """The files as they were laid out, whatever is there now."""
    store = worktree.store
    tree = store.tree(worktree.layout().commit)
    return _commit(store, start, tree, Capture(store.git, store.path, tree), [])


def survey(worktree: Worktree, excludes: Path, borrowed: Mapping[str, rules.Borrowed]) -> Provided:
    """All that differs from what was laid out, taken as setup's doing. Nothing of it enters the store."""
    layout, provided = worktree.layout(), Provided()
    with _scratch(worktree.store) as scratch:
        git = configured(worktree.git, {"core.excludesFile": str(excludes)})
        capture = Capture(git, scratch, layout.commit, borrowed=borrowed)
        new = capture.find_new(listings.drift(worktree.root, layout.listing, skip=layout.submodules))
        inner = submodules.edited(git, worktree.state, scratch, layout.submodules)
        for path in (*new, *inner, *worktree.suspects(layout)):
            provided.add(worktree.root, path)
    provided.ignored = sorted(capture.passed_over)
    return provided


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


def _folders(layout: Layout, closed: Iterable[str]) -> set[str]:
    prefixes = tuple(f"{path}/" for path in closed if f"{path}/" in layout.listing)
    return {folder for folder in layout.listing if not folder.startswith(prefixes)}


def _was_laid(layout: Layout, path: str) -> bool:
    folder, slash, name = path.rpartition("/")
    return f"/{name}/" in f"/{layout.listing.get(folder + slash, (0, ''))[1]}/"


def _indexed(worktree: Worktree, *flags: str) -> list[bytes]:
    """What the agent's own index lists."""
    index = worktree.root / ".git/index"
    return _listed(worktree.git.having(GIT_INDEX_FILE=index), *flags) if os.path.isfile(index) else []


def _listed(git: Git, *flags: str) -> list[bytes]:
    # An index that the agent has ruined must not cost it its files.
    return git.run("ls-files", "-z", *flags, ok=(0, 128)).stdout.split(b"\0")[:-1]


def _commit(
    store: Store, start: Commit, tree: str, capture: Capture, unmerged: list[bytes], author: str | None = None
) -> Snapshot:
    files = len(capture.changes if capture.base == start else store.touched(start, tree))
    commit = store.commit(tree, [start], MESSAGE, author) if files else start
    return Snapshot(
        commit,
        tree,
        files,
        capture.omissions.told(),
        sorted({readable(line.partition(b"\t")[2]) for line in unmerged}),
        capture.ignored.told(),
    )
