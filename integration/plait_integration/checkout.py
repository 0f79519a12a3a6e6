"""A member's own checkout, which is only ever read."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from plait_integration.git import Git, GitError, readable
from plait_proto.errors import PlaitError, invalid
from plait_proto.ids import Commit

_RECENT = 100
# Each of these could run a hook, or write into .git.
_HANDS_OFF = ("-c", "core.fsmonitor=false", "-c", "core.splitIndex=false", "-c", "core.hooksPath=/dev/null")


@dataclass(frozen=True)
class Checkout:
    root: Path
    common_dir: Path
    object_format: str = "sha1"

    @classmethod
    def find(cls, folder: Path) -> Self:
        """The checkout that holds `folder`."""
        if not folder.is_dir():
            raise invalid(f"{folder} is not a folder.", "Name a folder inside a git repository.")
        asked = ("--path-format=absolute", "--show-toplevel", "--git-common-dir", "--show-object-format")
        try:
            answers = Git.as_user(folder).text("rev-parse", *asked).split("\n")
        except GitError as error:
            raise _not_a_checkout(folder, error) from None
        if len(answers) != 3:
            raise invalid(f"The path {str(folder)!r} holds a line break.", "Rename the folder.")
        return cls(Path(answers[0]), Path(answers[1]), answers[2])

    @property
    def git(self) -> Git:
        return Git.as_user(self.root)

    def head(self) -> Commit:
        found = self.git.run("rev-parse", "--quiet", "--verify", "HEAD", ok=(0, 1))
        if found.returncode:
            raise invalid(f"{self.root} has no commits yet.", "Make one: git add -A && git commit -m 'First commit'")
        return Commit(found.stdout.decode().strip())

    def branch(self) -> str | None:
        """None when HEAD is detached."""
        return readable(self.git.run("branch", "--show-current").stdout.rstrip(b"\n")) or None

    def commit_hook(self, name: str) -> Path | None:
        """The repository's own hook, such as "pre-commit". One that the member has set for all of theirs is not."""
        asked = ("config", "-z", "--show-scope", "--type=path", "--get-all", "core.hooksPath")
        found = os.fsdecode(self.git.run(*asked, ok=(0, 1)).stdout).split("\0")[:-1]
        own = [path for scope, path in zip(found[::2], found[1::2], strict=True) if scope in ("local", "worktree")]
        hook = (self.root / own[-1] if own else self.common_dir / "hooks") / name
        return hook if os.path.isfile(hook) and os.access(hook, os.X_OK) else None

    def uncommitted(self, cache: Path | None = None) -> list[str]:
        """`cache` is a folder of Plait's that is particular to this checkout, and makes later calls faster."""
        return [readable(path) for path in self.edited_paths(cache)]

    def edited_paths(self, cache: Path | None = None) -> list[bytes]:
        """Paths with staged, unstaged or untracked edits."""
        git = self._with_refreshed_index(cache) if cache else self.git
        status = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        return sorted({record[3:] for record in git.records(*_HANDS_OFF, *status)})

    def _with_refreshed_index(self, cache: Path) -> Git:
        """After a clone or a checkout, git reads every file until it may rewrite the index. Let it rewrite a copy."""
        index = Path(self.git.text("rev-parse", "--path-format=absolute", "--git-path", "index"))
        if not index.exists() or time.time() - (state := index.stat()).st_mtime < 1:
            return self.git
        copy = cache / f"{state.st_ino}-{state.st_size}-{state.st_mtime_ns}"
        if not copy.exists():
            cache.mkdir(parents=True, exist_ok=True)
            for outdated in cache.glob("[!.]*"):
                if outdated != copy and time.time() - outdated.stat().st_mtime > 60:
                    outdated.unlink(missing_ok=True)
            draft = shutil.copy2(index, cache / f".{os.getpid()}")
            refresh = ("update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh")
            self.git.having(GIT_INDEX_FILE=draft).run(*_HANDS_OFF, *refresh, ok=(0, 1))
            os.replace(draft, copy)
        return self.git.having(GIT_INDEX_FILE=copy)

    def marks(self) -> list[str]:
        """Strings of which two clones of one project share at least one."""
        # First parents only: a library that was merged in with its history is still another project.
        history = self.git.text("rev-list", "--first-parent", self.head(), "--").split()
        urls = re.findall(r"\t(.+) \((?:fetch|push)\)", self.git.text("remote", "-v"))
        remotes = sorted({hashlib.sha256(os.fsencode(self._address(url))).hexdigest() for url in urls})
        return list(dict.fromkeys([history[-1], *remotes[:50], *sample(history)]))

    def _address(self, url: str) -> str:
        """What the ssh and https forms of one remote have in common, without credentials."""
        url = url.removeprefix("file://")
        remote = re.match(r"[\w+.-]+://(?:[^/]*@)?(\[.*?\]|[^/:]+)(?::\d*)?([^?#]*)", url) or re.match(
            r"(?:[^/]*@)?([^/:]+):(.*)", url
        )
        address = f"{remote[1]}/{remote[2].lstrip('/')}".lower() if remote else os.path.normpath(self.root / url)
        return address.rstrip("/").removesuffix(".git").rstrip("/")


def sample(history: Sequence[str]) -> list[Commit]:
    """The newest commits, then one from each of ever longer stretches."""
    chosen = list(history[:_RECENT])
    start = _RECENT
    while stretch := history[start : start + start // 4]:
        # Unlike a position, the lowest id is likely to be picked too by a clone that is a few commits ahead.
        chosen.append(min(stretch))
        start += len(stretch)
    return list(map(Commit, chosen))


def _not_a_checkout(folder: Path, error: GitError) -> PlaitError:
    if "not a git repository" in error.message:
        return invalid(f"{folder} is not in a git repository.", "Change to one, or run `git init` and commit.")
    if "must be run in a work tree" in error.message:
        return invalid(
            f"{folder} is a bare repository or a .git folder: it has no working files.",
            "Change to a checkout, or make one with `git clone`.",
        )
    if fix := re.search(r"git config --global --add safe\.directory .*", error.message):
        return invalid(f"Git refuses {folder} because another user owns it.", f"If you trust them, run: {fix[0]}")
    return error
