"""Writers' changes as one commit: in order, up to the first conflict."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from plait_integration.combining import clashes
from plait_integration.combining.clashes import Clash
from plait_integration.combining.merging import merging, read_files
from plait_integration.combining.resolutions import settle
from plait_integration.git import readable
from plait_integration.store import Store
from plait_proto.ids import Commit


@dataclass(frozen=True)
class Writer:
    """`start` is the only parent of `commit`."""

    name: str
    start: Commit
    commit: Commit


@dataclass(frozen=True)
class ConflictedFile:
    path: str
    kind: str
    lines: list[tuple[int, int]]


@dataclass(frozen=True)
class Conflict:
    """`commit` holds the combination with conflict markers, and the files' lines refer to it."""

    agent: str
    against: list[str]
    files: list[ConflictedFile]
    commit: Commit


@dataclass(frozen=True)
class Combined:
    commit: Commit
    combined: list[str]
    conflict: Conflict | None
    steps: list[Commit]  # the commit after each of `combined`


def combine(store: Store, base: Commit, writers: Sequence[Writer], resolutions: Sequence[Commit] = ()) -> Combined:
    """The same inputs give the same commit on every host."""
    store.require(base, *(commit for writer in writers for commit in (writer.start, writer.commit)), *resolutions)
    names = [writer.name for writer in writers]
    current, ancestors, merger = base, {base}, None
    steps: list[Commit] = []
    with ExitStack() as stack:
        for position, writer in enumerate(writers):
            if writer.commit == writer.start:
                steps.append(current)
                continue
            if current == writer.start:
                current = writer.commit
            else:
                merger = merger or stack.enter_context(merging(store, base))
                # The merge base must be the writer's start, so that it contributes exactly its own change.
                natural = writer.start in ancestors and writer.commit not in ancestors
                ours = current if natural else merger.over([writer.start], current)
                tree, left = settle(merger, merger.commits(ours, writer.commit, writer.name), resolutions)
                parents = [current, writer.commit]
                if left:
                    marked = clashes.save(store, tree, parents, left)
                    against = _involved(store, writers[:position], left)
                    conflict = Conflict(writer.name, against, conflicted_files(store, tree, left), marked)
                    return Combined(current, names[:position], conflict, steps)
                current = store.commit(tree, parents, f"Combine {writer.name}\n")
            ancestors |= {current, writer.commit}
            steps.append(current)
    return Combined(current, names, None, steps)


def _involved(store: Store, writers: Sequence[Writer], found: list[Clash]) -> list[str]:
    paths = {path for clash in found for path in clash.involved}
    # A file that lands in a renamed folder clashes with whoever emptied the old one.
    paths |= {path.rpartition(b"/")[0] for clash in found if clash.kind == "renamed folder" for path in clash.involved}
    folders = tuple(path + b"/" for path in paths)
    return [
        writer.name
        for writer in writers
        if any((path + b"/").startswith(folders) for path in store.touched(writer.start, writer.commit))
    ]


def conflicted_files(store: Store, tree: str, found: list[Clash]) -> list[ConflictedFile]:
    marked = (clash for clash in found if clash.kind not in ("binary", "edit against delete"))
    texts = read_files(store, tree, {path for clash in marked for path in clash.files})
    return [
        ConflictedFile(readable(path), clash.kind, clashes.marked_lines(texts[path].content) if path in texts else [])
        for clash in found
        for path in clash.shown
    ]
