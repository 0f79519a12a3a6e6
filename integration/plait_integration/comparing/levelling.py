"""Two changes with different starts, moved onto all that the two inherit, so that only their own parts differ."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from plait_integration.combining import clashes
from plait_integration.combining.merging import Entry, Merge, Merger, merging
from plait_integration.combining.resolutions import settle
from plait_integration.comparing.footprints import Change, Footprint, differences, parse
from plait_integration.store import Store
from plait_proto.errors import refused
from plait_proto.ids import Commit


class Ground(NamedTuple):
    """What a writer stands on."""

    base: Commit
    start: Commit


class Moved(NamedTuple):
    change: Change
    clean: bool  # false if it conflicts with what the other writer inherited


def common_ground(store: Store, first: Ground, second: Ground, resolutions: Sequence[Commit]) -> Ground:
    fork = first.base
    if first.base != second.base:
        fork = Commit(store.git.run("merge-base", first.base, second.base, ok=(0, 1)).stdout.decode().strip())
    if not fork:
        raise refused(
            f"This host has no history that joins commits {first.base[:12]} and {second.base[:12]}.",
            "If its checkout is shallow, run there: git fetch --unshallow",
        )
    # Where they disagree the newer base wins, since it may hold the older work's final form.
    older, newer = (second, first) if fork == second.base != first.base else (first, second)
    if older.start == fork:
        return newer
    if newer.start == fork:
        return older
    with merging(store, newer.base) as merger:
        tree, _ = _forced(merger, merger.commits(older.start, newer.start), resolutions)
    return Ground(newer.base, store.commit(tree, [older.start, newer.start], "Common ground\n"))


def move(store: Store, change: Change, footprint: Footprint, onto: Ground, resolutions: Sequence[Commit]) -> Moved:
    """The change as if it had started there, less what is there already. Where it conflicts, it wins."""
    if change.start == onto.start:
        return Moved(Change(*onto, change.commit), True)
    landed = _landed(store, change, footprint, onto.base) if change.base != onto.base else {}
    if len(landed) == len(footprint.files):
        return Moved(Change(*onto, onto.start), True)
    with merging(store, onto.base) as merger:
        before = merger.edit(store.tree(change.start), landed) if landed else None
        tree, clean = _forced(merger, merger.trees(before or change.start, onto.start, change.commit), resolutions)
    return Moved(Change(*onto, store.commit(tree, [onto.start], "Moved\n")), clean)


def _landed(store: Store, change: Change, footprint: Footprint, base: Commit) -> Mapping[bytes, Entry | None]:
    """The change's files that a newer base's history holds. A merge would miss those that were edited again since."""
    log = ("log", "--format=", "--raw", "-z", "--no-abbrev", "--no-renames", f"{change.base}..{base}")
    versions = parse(store.git.on_paths(*log, paths=footprint.files).split(b"\0")[:-1])
    # A squashed work leaves only the last version of each file, which may be a later writer's or the combined one.
    own = {(path, entry) for commit in change.later for path, _, entry in differences(store, change.commit, commit)}
    own.update(footprint.files.items())
    return {
        path: footprint.files[path] for path, _, entry in versions if (path, entry) in own and path in footprint.files
    }


def _forced(merger: Merger, merge: Merge, resolutions: Sequence[Commit]) -> tuple[str, bool]:
    """The merged tree, in which their side wins what no resolution settles, and whether all was settled."""
    tree, left = settle(merger, merge, resolutions)
    return merger.edit(tree, clashes.theirs(merger.store, merge, tree, left)), not left
