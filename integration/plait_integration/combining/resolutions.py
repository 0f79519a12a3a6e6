"""A person's resolution of a conflict, kept and used again when that conflict returns.

A resolution is a commit on top of the conflict's commit. Using it is a merge of the difference between the two.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from plait_integration.combining import clashes
from plait_integration.combining.clashes import Clash
from plait_integration.combining.merging import OURS, THEIRS, File, Merge, Merger, merging, read_files
from plait_integration.git import readable
from plait_integration.store import Store
from plait_proto.errors import invalid, refused
from plait_proto.ids import Commit

_MOST_SHOWN = 2 << 20


def record(store: Store, conflict_commit: Commit, resolved_tree: str) -> Commit:
    store.require(conflict_commit)
    listed = clashes.load(store.read([conflict_commit])[0])
    if not listed:
        raise invalid(f"Commit {conflict_commit[:12]} is not a conflict.", "Resolve the one that integration reported.")
    conflicted = {path for clash in listed for path in clash.files}
    # A file may have been moved with its markers still in it.
    suspects = conflicted.union(store.touched(conflict_commit, resolved_tree))
    marked = set[bytes]()
    for pattern, paths in ((clashes.MARKER, suspects), ("^=======\r?$", conflicted)):
        # Lines that the writers' own files hold are content, however much they look like markers.
        ours, theirs, start = (_count(store, conflict_commit + side, pattern, paths) for side in ("^1", "^2", "^2^"))
        written = ours | theirs | (ours + theirs - start)
        marked.update(_count(store, resolved_tree, pattern, paths) - written)
    if marked:
        raise refused(
            f"Conflict markers remain in {', '.join(map(readable, sorted(marked)))}.",
            "Keep the lines that you want, delete the <<<<<<<, ======= and >>>>>>> lines, and try again.",
        )
    return store.commit(resolved_tree, [conflict_commit], "Resolve a conflict by hand\n")


def sides(store: Store, conflict: Commit, name: str) -> list[str | None]:
    """A conflicted file with its markers, as combined so far, and as the writer left it; where that is text."""
    path = _conflicted(store, conflict, [name])[name]
    files = (read_files(store, conflict + side, {path}).get(path) for side in ("", "^1", "^2"))
    return [_text(file.content) if file else None for file in files]


def record_choices(store: Store, conflict: Commit, choices: Mapping[str, tuple[str, str]]) -> Commit:
    """By each file's name, a side to take, or "text" and the text."""
    paths = _conflicted(store, conflict, choices)
    if left := paths.keys() - choices.keys():
        raise invalid(f"Nothing is chosen for {', '.join(sorted(left)[:20])}.")
    edits: dict[bytes, File | None] = {}
    for name, (take, text) in choices.items():
        path, source = paths[name], conflict + {"ours": "^1", "theirs": "^2"}.get(take, "")
        found = read_files(store, source, {path}).get(path)
        if not found and store.git.on_paths("ls-tree", source, paths=[path]):
            raise refused(
                f"{name} is a folder, a link or a submodule there.", "Resolve this with `plait resolve --by-hand`."
            )
        edits[path] = File(found.mode if found else b"100644", text.encode()) if take == "text" else found
    with merging(store, conflict) as merger:
        return record(store, conflict, merger.edit(store.tree(conflict), edits))


def _conflicted(store: Store, conflict: Commit, names: Collection[str]) -> dict[str, bytes]:
    paths = {readable(path): path for clash in clashes.load(store.read([conflict])[0]) for path in clash.shown}
    if unknown := set(names) - paths.keys():
        raise invalid(f"{min(unknown)} is not in the conflict.")
    # A file that git has moved aside is on neither side under that name, and taking a side would delete it.
    if aside := [name for name in paths if f"~{OURS}" in name or f"~{THEIRS}" in name]:
        raise refused(f"{aside[0]} has a folder in its way.", "Resolve this with `plait resolve --by-hand`.")
    return paths


def _text(content: bytes) -> str | None:
    with suppress(UnicodeDecodeError):
        return content.decode() if len(content) <= _MOST_SHOWN and b"\0" not in content else None
    return None


def settle(merger: Merger, merge: Merge, resolutions: Sequence[Commit]) -> tuple[str, list[Clash]]:
    """The tree after every resolution that fits, latest first, and the clashes that are left."""
    if merge.clean:
        return merge.tree, []
    tree, open = merge.tree, clashes.find(merger.store, merge)
    listed = map(clashes.load, merger.store.read([f"{resolution}^" for resolution in resolutions]))
    known = list(zip(resolutions, listed, strict=True))
    while open:
        for resolution, solved in reversed(known):
            keys = {clash.key for clash in solved}
            returned = [clash for clash in open if clash.key in keys]
            if returned and (settled := _replay(merger, resolution, solved, tree, returned)):
                tree, open = settled, [clash for clash in open if clash.key not in keys]
                # Start again: a later resolution may have been made on top of this one.
                break
        else:
            break
    return tree, open


def _replay(merger: Merger, resolution: Commit, solved: list[Clash], tree: str, returned: list[Clash]) -> str | None:
    store = merger.store
    before, after = store.git.text("rev-parse", f"{resolution}^^{{tree}}", f"{resolution}^{{tree}}").split()
    keys = {clash.key for clash in returned}
    gone = [clash for clash in solved if clash.key not in keys]
    # Edits to other files may belong to a clash that has not returned. Only a person can tell.
    if gone and store.touched(before, after).keys() - {path for clash in solved for path in clash.files}:
        return None
    unwanted: dict[bytes, File | None] = {path: None for clash in gone for path in clash.files}
    merge = merger.trees(
        merger.edit(before, _neutral(store, before, solved) | unwanted),
        merger.edit(tree, _neutral(store, tree, returned)),
        merger.edit(after, unwanted),
    )
    texts = {clash.files[0] for clash in returned if clash.by_hunks}
    # The same lines can conflict in another place in the file, where the resolution does not reach.
    if not merge.clean or _count(store, merge.tree, clashes.MARKER, texts) - _count(
        store, after, clashes.MARKER, texts
    ):
        return None
    return merge.tree


def _neutral(store: Store, tree: str, found: list[Clash]) -> dict[bytes, File | None]:
    """Edits that hide which side came first. A file with no hunks goes, so the resolution's version is taken whole."""
    texts = read_files(store, tree, {clash.files[0] for clash in found if clash.by_hunks})
    return {
        path: File(texts[path].mode, clashes.neutral(texts[path].content)) if path in texts else None
        for clash in found
        for path in clash.files
    }


def _count(store: Store, tree: str, pattern: str, paths: Collection[bytes]) -> Counter[bytes]:
    """How many lines match in each of these files."""
    output = store.git.on_paths("grep", "-z", "--count", "-I", "-E", "-e", pattern, tree, paths=paths, ok=(0, 1))
    return Counter({path: int(count) for path, count in re.findall(rb"[^:]*:([^\0]*)\0(\d+)\n", output)})
