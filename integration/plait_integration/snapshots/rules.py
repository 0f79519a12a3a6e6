"""What stays out of a snapshot, and how that is told."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from plait_integration.git import readable

FILE_LIMIT = 1 << 30
TOTAL_LIMIT = 2 << 30
COUNT_LIMIT = 20_000
_NAMED_PER_RULE = 20

SECRET = "looks like a secret"
EXCLUDED = "ignored by this member's own git settings, not by the project"
IGNORED = "ignored by the project"
BORROWED = "has the content of one of this member's local files"
PROVIDED = "made or changed by the project's setup"
LOCAL = "one of the project's local files"
SPECIAL = "a FIFO, socket or device"
UNREADABLE = "cannot be read"
FORBIDDEN = "git does not allow this name"
TOO_LARGE = f"larger than {FILE_LIMIT >> 30} GiB"
TOO_MUCH = f"new files come to more than {TOTAL_LIMIT >> 30} GiB"
TOO_MANY = f"more than {COUNT_LIMIT:,} new files"
HISTORY = "a nested repository's own commits; its files travel"
IN_SUBMODULE = "changes in a submodule cannot travel"
IN_LFS = "Git LFS content cannot travel"
FILTERED = "passes through a git filter, so it travels only when committed"

_JUNK = re.compile(
    r"\.DS_Store|\._.*|Thumbs\.db|[Dd]esktop\.ini|.*~|\..*\.sw[a-p]|\.#.*|#.*#|.*\.py[co]|__pycache__"
    r"|\.(?:pytest|mypy|ruff)_cache|\.idea|\.vscode"
)
_DEPENDENCIES = {"node_modules", "vendor", "venv", ".venv", "site-packages", "target", "build", "dist"}
_SECRET_PATH = re.compile(
    r"(?:^|/)(?:\.env(?:[.-][^/]+)?|[^/]+\.env|id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|[._]netrc|\.pgpass|\.pypirc"
    r"|\.git-credentials|\.aws/credentials|\.kube/config|\.docker/config\.json|master\.key|\.credentials\.json"
    r"|[^/]+\.(?:p12|pfx|jks|keystore|ppk|tfstate(?:\.backup)?))\Z",
    re.IGNORECASE,
)
_PUBLIC_NAME = re.compile(
    r"(?:^|[._-])(?:example|sample|template|tmpl|tpl|dist|defaults|schema)(?:[._-]|\Z)"
    r"|\.(?:[cm]?[jt]sx?|py|rb|go|rs|php|java|md|rst)\Z",
    re.IGNORECASE,
)
# A file that *is* a key. Source code that mentions or embeds one starts with something else.
_KEY_FILE = re.compile(
    rb"(?:\s*-----BEGIN [A-Z0-9 ]+-----[^-]*-----END [A-Z0-9 ]+-----)*"
    rb"\s*-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----\s*\n"
    rb"|PuTTY-User-Key-File-\d|(?:#.*\n)*AGE-SECRET-KEY-1"
    rb'|\s*\{[^{}]*"private_key"\s*:\s*"-----BEGIN PRIVATE KEY-----'
)
_NPM_TOKEN = re.compile(rb"_(?:authToken|auth|password)\s*=\s*[\"']?[^\s$\"']")


@dataclass(frozen=True)
class Omission:
    path: str
    why: str
    blocking: bool


class Borrowed(NamedTuple):
    """What a member's local file held when it was put into a copy."""

    size: int
    id: str


def is_junk(path: str) -> bool:
    return bool(_JUNK.fullmatch(os.path.basename(path.removesuffix("/"))))


def is_secret(path: str, head: bytes) -> bool:
    """Judged by a new file's path and its first bytes."""
    name = os.path.basename(path)
    if _KEY_FILE.match(head) or (name == ".npmrc" and _NPM_TOKEN.search(head)):
        return True
    return bool(_SECRET_PATH.search(path)) and not _PUBLIC_NAME.search(name)


def shed(weights: Mapping[str, int], excess: int, folder: str = "") -> Iterator[tuple[str, list[str]]]:
    """The heaviest folders and files, each with its paths, that must go to lose `excess`."""
    for name, group in _groups(weights, folder):
        if excess <= 0:
            return
        weight = sum(group.values())
        # Where one folder inside makes up the weight, the source files beside it can still travel.
        divisible = name != folder and name.endswith("/") and name.split("/")[-2] not in _DEPENDENCIES
        if divisible and 2 * sum(_groups(group, name)[0][1].values()) > weight:
            yield from shed(group, excess, name)
        else:
            yield name or "./", list(group)
        excess -= weight


def _groups(weights: Mapping[str, int], folder: str) -> list[tuple[str, dict[str, int]]]:
    """A folder's contents, heaviest first. Its own files go together when they are counted rather than weighed."""
    groups: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for path, weight in weights.items():
        end = path.find("/", len(folder)) + 1
        groups[path[:end] if end else folder if weight == 1 else path][path] = weight
    return sorted(groups.items(), key=lambda group: (-sum(group[1].values()), group[0]))


class Omissions:
    def __init__(self) -> None:
        self._paths: defaultdict[tuple[str, bool], set[str]] = defaultdict(set)

    def add(self, path: str, why: str, blocking: bool = False) -> None:
        self._paths[why, blocking].add(path)

    def told(self) -> list[Omission]:
        """Blocking ones first. Many files under one rule are named by their folders."""
        told = []
        for (why, blocking), paths in self._paths.items():
            depth = max(path.count("/") for path in paths)
            while len(paths) > _NAMED_PER_RULE and depth:
                paths = {"/".join(path.split("/")[:depth]) + "/" * (path.count("/") >= depth) for path in paths}
                depth -= 1
            names = [readable(os.fsencode(path)) for path in sorted(paths)]
            if len(names) > _NAMED_PER_RULE:
                names[_NAMED_PER_RULE:] = [f"and {len(names) - _NAMED_PER_RULE:,} more"]
            told += [Omission(name, why, blocking) for name in names]
        return sorted(told, key=lambda omission: (not omission.blocking, omission.why))
