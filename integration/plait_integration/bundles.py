"""Commits as files that travel between stores.

These are git bundles, with the header written here: `git bundle` cannot say where a shallow sender's history ends.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from plait_integration.git import GitError, lines
from plait_integration.store import Store
from plait_proto.errors import refused
from plait_proto.ids import Commit

_MOST_HEADER = 1 << 20
_ID = "[0-9a-f]{40,64}"
_DAMAGED = "Nothing was imported. Have it sent again."

# Old tools left these in real histories, and a checkout is safe from them.
_HARMLESS = (
    "badDate",
    "badDateOverflow",
    "badEmail",
    "badFilemode",
    "badName",
    "badTimezone",
    "missingEmail",
    "missingNameBeforeEmail",
    "missingSpaceBeforeDate",
    "missingSpaceBeforeEmail",
    "multipleAuthors",
    "nulInCommit",
    "nullSha1",
    "zeroPaddedDate",
    "zeroPaddedFilemode",
)


def pack(store: Store, commit: Commit, haves: Iterable[Commit], dest: Path) -> bool:
    """Write what a store that holds `haves` needs for `commit`. False, and no file, if that is nothing."""
    haves = list(haves)
    revisions = lines([commit, *(f"^{have}" for have in haves)])
    walked = store.git.text("rev-list", "--boundary", "--ignore-missing", "--stdin", input=revisions).split()
    if not walked:
        store.require(commit)
        return False
    needed = [Commit(line[1:]) for line in walked if line[0] == "-"]
    needed += _siblings(store, commit, haves)
    try:
        with dest.open("wb", buffering=0) as file:
            file.write(_header(commit, needed, sorted(store.shallow().intersection(walked))))
            revisions = lines([commit, *(f"^{have}" for have in needed)])
            # Without `--shallow`, git leaves out the files of a commit only if it is an ancestor.
            flags = ("-q", "--revs", "--thin", "--shallow", "--delta-base-offset", "--stdout")
            store.git.run("pack-objects", *flags, input=revisions, sink=file)
    except BaseException:
        dest.unlink(missing_ok=True)
        raise
    return True


def unpack(store: Store, bundle: Path | None, commit: Commit) -> None:
    """Import `commit` whole and checked, or change nothing. With no bundle it must be here already."""
    if bundle is None:
        store.require(commit)
        return
    with bundle.open("rb", buffering=0) as file, store.quarantine() as incoming:
        header = file.read(_MOST_HEADER).partition(b"\n\n")[0] + b"\n\n"
        needed = re.findall(rf"\n-({_ID})", header.decode("latin-1"))
        shallow = re.findall(rf"\n({_ID}) refs/shallow/", header.decode("latin-1"))
        if header != _header(commit, needed, shallow):
            raise refused(f"The bundle is damaged, or is not for commit {commit[:12]}.", _DAMAGED)
        store.require(*needed)
        incoming.cut(shallow)
        file.seek(len(header))
        strict = "--strict=" + ",".join(f"{oddity}=ignore" for oddity in _HARMLESS)
        try:
            incoming.git.run("index-pack", "--stdin", "--fix-thin", strict, source=file)
            revisions = lines([f"{commit}^{{commit}}", *(f"^{have}" for have in needed)])
            incoming.git.run("rev-list", "--quiet", "--objects", "--stdin", input=revisions)
        except GitError as error:
            raise GitError(f"The bundle did not pass its checks ({error.message}).", _DAMAGED) from None
        store.admit(incoming)


def _siblings(store: Store, commit: Commit, haves: list[Commit]) -> list[Commit]:
    """Those of `haves` with the same parents, such as earlier checkpoints of one agent."""
    listed = store.git.text(
        "rev-list", "--no-walk", "--parents", "--ignore-missing", "--stdin", input=lines([commit, *haves])
    )
    parents = {id: rest for id, *rest in map(str.split, listed.splitlines())}
    return sorted({have for have in haves if parents[commit] and parents.get(have) == parents[commit]})


def _header(commit: Commit, needed: list[Commit], shallow: list[Commit]) -> bytes:
    return lines(
        [
            "# v3 git bundle",
            f"@object-format={'sha1' if len(commit) == 40 else 'sha256'}",
            *(f"-{have}" for have in needed),
            f"{commit} HEAD",
            *(f"{edge} refs/shallow/{edge}" for edge in shallow),
            "",
        ]
    )
