"""What two writers' changes have in common, and whether combining them would stop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Literal

from plait_integration.combining.combine import conflicted_files
from plait_integration.combining.merging import merging
from plait_integration.combining.resolutions import settle
from plait_integration.comparing import footprints, layouts, levelling
from plait_integration.comparing.footprints import Change, Footprint
from plait_integration.comparing.layouts import Extra, Groups
from plait_integration.comparing.levelling import Ground, Moved
from plait_integration.comparing.patterns import matching
from plait_integration.git import GitError, readable
from plait_integration.store import Store
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import Commit

__all__ = ["Change", "Comparer", "Extra", "Finding"]

FindingKind = Literal["same_files", "migrations", "dependencies", "would_conflict"]
_MOST_CHANGES = 2048
_MOST_PAIRS = 32768


@dataclass(frozen=True)
class Finding:
    """`lines` are those of each conflict in the merged file, markers included, as integration reports them."""

    kind: FindingKind
    paths: tuple[str, ...]
    lines: Mapping[str, list[tuple[int, int]]] = field(default_factory=dict)


class Comparer:
    """For one thread at a time. Commits never change, so every answer is remembered; a failure never is."""

    def __init__(self, store: Store) -> None:
        self._store = store
        remember = lru_cache(_MOST_CHANGES)
        self._footprint = remember(self._read_footprint)
        self._groups = remember(self._read_groups)
        self._marks = remember(self._read_marks)
        self._outside = remember(self._read_outside)
        self._drift = remember(self._read_drift)
        self._ground = remember(partial(levelling.common_ground, store))
        self._moved = remember(self._move)
        self._pair = lru_cache(_MOST_PAIRS)(self._compare)

    def paths(self, change: Change) -> list[str]:
        """Its files, with both names of a rename."""
        return sorted(map(readable, self._footprint(change).files))

    def outside(self, change: Change, allowed: Sequence[str]) -> list[str]:
        """Its files that these gitignore patterns do not match. No patterns means no bounds."""
        return list(self._outside(change, tuple(allowed))) if allowed else []

    def pair(self, first: Change, second: Change, extra: Extra, resolutions: Sequence[Commit] = ()) -> list[Finding]:
        """At most one finding of each kind. `first` is combined first, and neither depends on the other."""
        return list(self._pair(first, second, extra, tuple(resolutions)))

    def may_meet(self, ours: Sequence[Change], theirs: Sequence[Change], extra: Extra) -> bool:
        """False if no pair of these has a finding. It looks at each change once, not once for each pair."""
        if len({change.start for change in (*ours, *theirs)}) > 1:
            return True
        one, other = (set[object]().union(*(self._marks(change, extra) for change in side)) for side in (ours, theirs))
        return not one.isdisjoint(other)

    def _read_marks(self, change: Change, extra: Extra) -> frozenset[object]:
        """Two changes with one start and a finding share one: a name but for case, or a kind of group."""
        kinds = ((kind,) for kind, groups in self._groups(change, extra).items() if groups)
        return frozenset([*self._footprint(change).spellings, *kinds])

    def _compare(self, first: Change, second: Change, extra: Extra, resolutions: tuple[Commit, ...]) -> list[Finding]:
        ours, theirs = self._footprint(first), self._footprint(second)
        if not ours.files or not theirs.files:
            return []
        overlaps, risky = self._overlaps(first, second, extra), footprints.could_conflict(ours, theirs)
        if first.start == second.start:
            return overlaps + (self._trial(first, second, resolutions) if risky else [])
        if overlaps or risky or footprints.could_meet(ours, theirs, self._drift(*sorted([first.start, second.start]))):
            try:
                return self._levelled(first, second, extra, resolutions)
            except PlaitError as error:
                if error.kind == Kind.REFUSED:
                    raise
                # Nothing keeps the commits that these remember, so the store may have freed them.
                self._ground.cache_clear()
                self._moved.cache_clear()
                return self._levelled(first, second, extra, resolutions)
        return []

    def _levelled(self, first: Change, second: Change, extra: Extra, resolutions: tuple[Commit, ...]) -> list[Finding]:
        ground = self._ground(Ground(first.base, first.start), Ground(second.base, second.start), resolutions)
        ours, theirs = self._moved(first, ground, resolutions), self._moved(second, ground, resolutions)
        if first.base == second.base and ours.clean and theirs.clean:
            # Integration merges the second over its own start, which can stop even at a part that is there already.
            return self._overlaps(ours.change, theirs.change, extra) + self._trial(ours.change, second, resolutions)
        return self._pair(ours.change, theirs.change, extra, resolutions)

    def _overlaps(self, first: Change, second: Change, extra: Extra) -> list[Finding]:
        ours, theirs = self._groups(first, extra), self._groups(second, extra)
        found: dict[FindingKind, set[bytes]] = {
            "same_files": footprints.same_files(self._footprint(first), self._footprint(second)),
            **{kind: layouts.shared(ours[kind], theirs[kind]) for kind in ours},
        }
        return [Finding(kind, tuple(sorted(map(readable, paths)))) for kind, paths in found.items() if paths]

    def _trial(self, first: Change, second: Change, resolutions: Sequence[Commit]) -> list[Finding]:
        with merging(self._store, first.base) as merger:
            ours = first.commit if first.start == second.start else merger.over([second.start], first.commit)
            tree, left = settle(merger, merger.commits(ours, second.commit), resolutions)
        if not left:
            return []
        paths = {readable(path) for clash in left for path in clash.involved}
        marked = conflicted_files(self._store, tree, left)
        lines = {file.path: file.lines for file in marked if file.lines and file.path in paths}
        return [Finding("would_conflict", tuple(sorted(paths)), lines)]

    def _move(self, change: Change, onto: Ground, resolutions: tuple[Commit, ...]) -> Moved:
        return levelling.move(self._store, change, self._footprint(change), onto, resolutions)

    def _read_footprint(self, change: Change) -> Footprint:
        try:
            return Footprint(self._store, change.start, change.commit)
        except GitError:
            self._store.require(change.start, change.commit)
            raise

    def _read_groups(self, change: Change, extra: Extra) -> dict[FindingKind, Groups]:
        footprint = self._footprint(change)
        return {
            "migrations": layouts.sequences(self._store, footprint, extra.migrations),
            "dependencies": layouts.packages(self._store, footprint, change.commit, extra.dependencies),
        }

    def _read_outside(self, change: Change, allowed: tuple[str, ...]) -> list[str]:
        files = self._footprint(change).files
        return sorted(map(readable, files.keys() - matching(self._store, allowed, files)))

    def _read_drift(self, one: Commit, other: Commit) -> frozenset[bytes]:
        return frozenset(name for name, status, _ in footprints.differences(self._store, one, other) if status in b"AD")
