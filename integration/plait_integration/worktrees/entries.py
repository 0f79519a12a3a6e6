"""Index entries and blobs, as git's plumbing lists them."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from plait_integration.git import Git

FILE, EXECUTABLE, SYMLINK, SUBMODULE, ABSENT = "100644", "100755", "120000", "160000", "000000"


class Entry(NamedTuple):
    mode: str
    id: str


class Difference(NamedTuple):
    old: Entry
    mode: str


def joined(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))


def quoted(path: Path) -> bytes:
    """A line for `--stdin-paths`."""
    return b'"%b"\n' % re.sub(rb'[\0-\x1f"\\]', lambda match: b"\\%03o" % match[0][0], bytes(path))


def fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def staged(git: Git, *pathspec: str) -> dict[str, Entry]:
    lines = (line.partition("\t") for line in fields(git.run("ls-files", "-z", "--stage", *pathspec).stdout))
    return {path: Entry(*head.split()[:2]) for head, _, path in lines}


def differences(git: Git, command: str, *args: str) -> dict[str, Difference]:
    found = fields(git.run(command, "-z", "--raw", "--no-renames", *args).stdout)
    heads = (head[1:].split() for head in found[::2])
    return {path: Difference(Entry(head[0], head[2]), head[1]) for head, path in zip(heads, found[1::2], strict=True)}


def small_blobs(git: Git, ids: Iterable[str], limit: int) -> dict[str, bytes]:
    """The content of those blobs that hold at most `limit` bytes."""
    if not (asked := "\n".join(ids)):
        return {}
    sizes = map(str.split, git.text("cat-file", "--batch-check", input=asked.encode()).splitlines())
    wanted = {id: int(rest[1]) for id, *rest in sizes if rest[0] == "blob" and int(rest[1]) <= limit}
    output = git.run("cat-file", "--batch", input="\n".join(wanted).encode()).stdout
    blobs, at = {}, 0
    for id, size in wanted.items():
        at = output.index(b"\n", at) + 1
        blobs[id] = output[at : at + size]
        at += size + 1
    return blobs


def blob_id(path: Path, like: str) -> str:
    """The id of a file's bytes as they are, or of a symlink's target, in the object format of the id `like`."""
    algorithm = "sha1" if len(like) == 40 else "sha256"
    if path.is_symlink():
        target = os.readlink(bytes(path))
        return hashlib.new(algorithm, b"blob %d\0%b" % (len(target), target)).hexdigest()
    with path.open("rb") as file:
        digest = hashlib.new(algorithm, f"blob {os.fstat(file.fileno()).st_size}\0".encode())
        return hashlib.file_digest(file, lambda: digest).hexdigest()


def configured(git: Git, settings: dict[str, str]) -> Git:
    """`git` with these settings on top of those that it has."""
    first = int(git.env.get("GIT_CONFIG_COUNT", "0"))
    env = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings.items(), first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return git.having(**env)
