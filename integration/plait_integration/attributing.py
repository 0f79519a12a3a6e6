"""A diff in which each hunk names who wrote it. The cost follows the change: nothing is blamed through history."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from plait_integration.combining.merging import merging
from plait_integration.git import readable
from plait_integration.store import Store
from plait_proto.changes import FileChange, Hunk
from plait_proto.ids import Commit
from plait_proto.project_file import FORMAT

MOST_LINES = 20_000  # of one file
LONGEST_LINE = 2000
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@ ?(.*)\n", re.MULTILINE)
_STATUS = {"A": "added", "D": "deleted", "R": "renamed"}
# Who made each commit. Each builds on the one before, and the last is the whole.
Parts = Sequence[tuple[str, Commit]]


@dataclass
class _Entry:
    old: bytes
    new: bytes
    raw: list[str]  # both modes, both blobs, and the status
    counts: list[bytes] = field(default_factory=lambda: [b"0", b"0"])
    patch: bytes = b""


@dataclass
class _Lines:
    """One file through the parts. A line is its number at the start, or the name of its writer."""

    agents: list[str] = field(default_factory=list)
    now: list[int | str] = field(default_factory=list)
    listed: int = 0  # lines of the start that `now` has taken in
    removers: dict[int, str] = field(default_factory=dict)

    def apply(self, agent: str, patch: bytes) -> None:
        for found in reversed(list(_HUNK.finditer(patch))):
            removed, added = int(found[2] or 1), int(found[4] or 1)
            first = int(found[1]) - bool(removed)
            if (more := first + removed - len(self.now)) > 0:
                self.now += range(self.listed + 1, self.listed + more + 1)
                self.listed += more
            gone = self.now[first : first + removed]
            # Formatting a line does not make it another's.
            writer = next((line for line in gone if isinstance(line, str) and agent == FORMAT), agent)
            self.removers |= {line: writer for line in gone if isinstance(line, int)}
            self.now[first : first + removed] = [writer] * added

    def writer(self, number: int) -> str | None:
        line = self.now[number - 1] if number <= len(self.now) else None
        return line if isinstance(line, str) else None


def changes(
    store: Store, start: Commit, parts: Parts, paths: Sequence[str], hunks: bool, since: str | None = None
) -> list[FileChange]:
    """Of `paths`, or of all. With `since`, a tree, only what differs from that."""
    # Renames are found among all files. Counting lines reads each, so that waits until the paths are known.
    entries = _diff(store, since or start, parts[-1][1], ["--numstat"] * (not (paths or hunks)))
    if paths:
        wanted = set(paths)
        entries = [entry for entry in entries if readable(entry.new) in wanted]
    names = sorted({name for entry in entries for name in (entry.old, entry.new)}) if paths else []
    files = _histories(store, start, parts, names, hunks) if entries else {}
    if (paths or hunks) and entries:
        flags = ["--numstat", *["--patch"] * hunks]
        read = {each.new: each for each in _diff(store, since or start, parts[-1][1], flags, names)}
        for entry in (entry for entry in entries if entry.new in read):
            entry.counts, entry.patch = read[entry.new].counts, read[entry.new].patch
    return [_file(entry, files.get(entry.new, _Lines()), hunks, not since) for entry in entries]


def carried_over(store: Store, earlier_start: Commit, earlier: Commit, start: Commit) -> str:
    """An earlier change as it would be on today's start, so that what others did meanwhile does not show as new."""
    if earlier_start == start:
        return earlier
    with merging(store, start) as merger:
        merge = merger.trees(earlier_start, start, earlier)
    return merge.tree if merge.clean else earlier


def numbered(hunk: Hunk) -> Iterator[tuple[int | None, int | None, str]]:
    """Each line with its old and new numbers."""
    old, new = hunk.old_start, hunk.new_start
    for line in hunk.lines:
        in_old, in_new = line[:1] in " -", line[:1] in " +"
        yield old if in_old else None, new if in_new else None, line
        old, new = old + in_old, new + in_new


def _histories(store: Store, start: Commit, parts: Parts, names: list[bytes], lines: bool) -> dict[bytes, _Lines]:
    files: dict[bytes, _Lines] = {}
    for (agent, commit), before in zip(parts, [start, *(commit for _, commit in parts)], strict=False):
        entries = _diff(store, before, commit, ["--unified=0"] * lines, names) if commit != before else []
        for entry, file in [(entry, files.pop(entry.old, _Lines())) for entry in entries]:
            files[entry.new] = file
            file.agents += [agent] * (agent not in file.agents and (agent != FORMAT or not file.agents))
            file.apply(agent, entry.patch)
    return files


def _diff(store: Store, old: str, new: str, flags: list[str], paths: Sequence[bytes] = ()) -> list[_Entry]:
    command = ("--literal-pathspecs", "diff-tree", "-r", "-z", "--raw", "--find-renames", *flags, old, new, "--")
    listing, _, patches = store.git.run(*command, *map(os.fsdecode, paths)).stdout.partition(b"\0\0")
    records, entries, counted = iter(listing.removesuffix(b"\0").split(b"\0")), [], 0
    for record in filter(None, records):
        if record.startswith(b":"):
            raw, name = record[1:].decode().split(), next(records)
            entries.append(_Entry(name, next(records) if raw[4].startswith("R") else name, raw))
        else:
            *entries[counted].counts, name = record.split(b"\t", 2)
            if not name:
                next(records), next(records)
            counted += 1
    # A file that changes its type has two sections under one heading.
    sections = groupby(
        re.split(rb"^diff --git ", patches, flags=re.MULTILINE)[1:], lambda each: each.partition(b"\n")[0]
    )
    for entry, (_, same) in zip(entries, sections, strict=False):
        entry.patch = b"".join(each[found.start() :] for each in same if (found := _HUNK.search(each)))
    return entries


def _file(entry: _Entry, lines: _Lines, with_hunks: bool, from_start: bool) -> FileChange:
    old_mode, mode, old_blob, blob, status = entry.raw
    binary = entry.counts[0] == b"-"
    file = FileChange.model_validate(
        {
            "path": readable(entry.new),
            "old_path": readable(entry.old) if entry.old != entry.new else None,
            "status": _STATUS.get(status[0], "modified"),
            "mode": mode if mode not in (old_mode, "000000") and (status != "A" or mode != "100644") else None,
            "binary": binary,
            "added": 0 if binary else int(entry.counts[0]),
            "removed": 0 if binary else int(entry.counts[1]),
            "agents": lines.agents,
            "key": _key(entry.new, old_blob.encode(), blob.encode()),
            "hunks": [] if with_hunks else None,
        }
    )
    headings, room, alike = list(_HUNK.finditer(entry.patch)), MOST_LINES, Counter[str]()
    for heading, end in zip(headings, [*(each.start() for each in headings[1:]), None], strict=False):
        body = entry.patch[heading.end() : end].removesuffix(b"\n").split(b"\n")
        shown = [readable(line[:LONGEST_LINE]) + "…" * bool(line[LONGEST_LINE:]) for line in body[: max(room, 0)]]
        file.cut, room = len(body) > room, room - len(body)
        if not shown or file.hunks is None:
            break
        alike[changed := _key(entry.new, *(line for line in body if line[:1] in b"+-"))] += 1
        hunk = Hunk(
            old_start=int(heading[1]),
            new_start=int(heading[3]),
            heading=readable(heading[5]),
            agents=[],
            key=_key(changed.encode(), b"%d" % alike[changed]),
            lines=shown,
        )
        hunk.writers = [
            lines.writer(new or 0)
            if line[:1] == "+"
            else lines.removers.get(old or 0)
            if line[:1] == "-" and from_start
            else None
            for old, new, line in numbered(hunk)
        ]
        hunk.agents = [
            agent for agent in dict.fromkeys([*lines.agents, FORMAT]) if agent in hunk.writers
        ] or lines.agents
        file.hunks.append(hunk)
    return file


def _key(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:20]
