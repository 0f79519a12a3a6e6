"""What a merge could not settle, described by content so that it is recognised when it returns."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from plait_integration.combining.merging import OURS, THEIRS, Entry, File, Merge, Stage, read_files
from plait_integration.store import Store
from plait_proto.ids import Commit

MARKER = f"^(<{{7,}} {OURS}|>{{7,}} {THEIRS})"
_HUNK = re.compile(rf"^<{{7,}} {OURS}[^\n]*\n(.*?)^>{{7,}} {THEIRS}[^\n]*\n".encode(), re.MULTILINE | re.DOTALL)
_SEPARATOR = re.compile(rb"^={7}\r?\n", re.MULTILINE)
_MOVED_ASIDE = re.compile(rf"~(?:{OURS}|{THEIRS}[\w-]*)$".encode())

# Words in git's types of conflict, most telling first.
_KINDS = {
    "file/directory": "file against folder",
    "directory rename": "renamed folder",
    "rename/delete": "rename against delete",
    "rename": "rename",
    "modify/delete": "edit against delete",
    "distinct modes": "file type",
    "submodule": "submodule",
    "binary": "binary",
}


@dataclass(frozen=True)
class Clash:
    """Paths that conflict for one reason, such as the three names of a file that was renamed twice."""

    key: str
    kind: str
    files: tuple[bytes, ...]  # what the merged tree holds of it
    involved: tuple[bytes, ...]  # the paths as the writers knew them
    by_hunks: bool  # whether the rest of the file may differ

    @property
    def shown(self) -> tuple[bytes, ...]:
        return self.files or self.involved


def find(store: Store, merge: Merge) -> list[Clash]:
    groups: dict[bytes, frozenset[bytes]] = {stage.path: frozenset([stage.path]) for stage in merge.stages}
    for complaint in merge.complaints:
        joined = frozenset(complaint.paths).union(*(groups.get(path, ()) for path in complaint.paths))
        groups.update(dict.fromkeys(joined, joined))
    stages: dict[frozenset[bytes], list[Stage]] = {group: [] for group in sorted(set(groups.values()), key=min)}
    types = dict.fromkeys(stages, "")
    for stage in merge.stages:
        stages[groups[stage.path]].append(stage)
    for complaint in merge.complaints:
        types[groups[complaint.paths[0]]] += complaint.type
    kinds = {group: next((_KINDS[word] for word in _KINDS if word in types[group]), "text") for group in stages}
    texts = read_files(store, merge.tree, {min(group) for group in stages if kinds[group] == "text"})
    return [
        _clash(group, kinds[group], stages[group], texts[min(group)].content if min(group) in texts else b"")
        for group in stages
    ]


def _clash(paths: Iterable[bytes], kind: str, stages: list[Stage], text: bytes) -> Clash:
    involved = tuple(sorted({_MOVED_ASIDE.sub(b"", path) for path in paths}))
    hunks = [_neutral(hunk) for hunk in _HUNK.finditer(text)]
    if kind == "text" and not hunks:
        kind = "symbolic link" if {stage.mode for stage in stages} == {b"120000"} else "file type"
    # Two new files can disagree about their mode too, which no hunk shows.
    by_hunks = bool(hunks) and (len(stages) == 3 or len({stage.mode for stage in stages}) == 1)
    versions = sorted((_MOVED_ASIDE.sub(b"", s.path), s.side == 1, s.mode, s.id) for s in stages)
    key = hashlib.sha256(repr((kind, involved, hunks if by_hunks else versions)).encode()).hexdigest()
    return Clash(key, kind, tuple(sorted({stage.path for stage in stages if stage.side > 1})), involved, by_hunks)


def neutral(text: bytes) -> bytes:
    """The text with each hunk in a form that does not depend on who came first, or on their names."""
    return _HUNK.sub(_neutral, text)


def _neutral(hunk: re.Match[bytes]) -> bytes:
    # A side may hold a line that looks like the separator. Swapping the sides is still a rotation of the parts.
    parts = _SEPARATOR.split(hunk[1])
    body = b"=======\n".join(min(parts[turn:] + parts[:turn] for turn in range(len(parts))))
    # One line, so that a merge cannot match part of it with the lines that replaced it.
    return f"<<<<<<< {OURS} {hashlib.sha256(body).hexdigest()}\n".encode()


def theirs(store: Store, merge: Merge, tree: str, found: list[Clash]) -> dict[bytes, File | Entry | None]:
    """Edits to `tree` that let their side win each clash. For trial merges only: integration never chooses a side."""
    files = {path for clash in found for path in clash.files}
    edits: dict[bytes, File | Entry | None] = dict.fromkeys(files)
    for stage in merge.stages:
        if stage.side == 3 and stage.path in files:
            edits[_MOVED_ASIDE.sub(b"", stage.path)] = Entry(stage.mode, stage.id)
    for path, file in read_files(store, tree, {clash.files[0] for clash in found if clash.by_hunks}).items():
        edits[path] = File(file.mode, _HUNK.sub(lambda hunk: _SEPARATOR.split(hunk[1], 1)[-1], file.content))
    return edits


def marked_lines(text: bytes) -> list[tuple[int, int]]:
    """The first and last line of each hunk, markers included, counting from 1."""
    spans, line, position = [], 0, 0
    for hunk in _HUNK.finditer(text):
        first = line + text.count(b"\n", position, hunk.start()) + 1
        line, position = first + hunk[0].count(b"\n") - 1, hunk.end()
        spans.append((first, line))
    return spans


def save(store: Store, tree: str, parents: Sequence[Commit], clashes: Iterable[Clash]) -> Commit:
    """A commit of the tree with its markers, whose message lists the clashes."""
    listed = [
        [clash.key, clash.kind, [*map(_text, clash.files)], [*map(_text, clash.involved)], clash.by_hunks]
        for clash in clashes
    ]
    return store.commit(tree, parents, f"Conflict\n\n{json.dumps(listed)}\n")


def load(raw_commit: bytes) -> list[Clash]:
    """The clashes that `save` listed; none for any other commit."""
    listed = raw_commit.partition(b"\n\nConflict\n\n")[2] or b"[]"
    return [
        Clash(key, kind, tuple(map(_bytes, files)), tuple(map(_bytes, involved)), by_hunks)
        for key, kind, files, involved, by_hunks in json.loads(listed)
    ]


def _text(path: bytes) -> str:
    return path.decode("latin-1")


def _bytes(path: str) -> bytes:
    return path.encode("latin-1")
