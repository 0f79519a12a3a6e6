"""The `.git` that a copy's agent gets: a repository of its own, written without starting git."""

import os
import shutil
from pathlib import Path

from plait_integration.worktrees.worktree import Layout, Worktree

BRANCH = "work"


def create(worktree: Worktree, layout: Layout, git_dir: Path, excludes: bytes) -> None:
    """A repository whose HEAD and index are at the layout's commit, and which borrows the store's objects."""
    for folder in "objects/info", "objects/pack", "refs/heads", "refs/tags", "info", "hooks":
        (git_dir / folder).mkdir(parents=True)
    files = {
        "HEAD": f"ref: refs/heads/{BRANCH}\n",
        f"refs/heads/{BRANCH}": f"{layout.commit}\n",
        "objects/info/alternates": f"{worktree.store.path.absolute() / 'objects'}\n",
        "config": _config(layout, ignore_case=(git_dir / "INFO").exists()),
    }
    for name, text in files.items():
        (git_dir / name).write_bytes(os.fsencode(text))
    (git_dir / "info/exclude").write_bytes(excludes)
    # The index keeps its time, by which git knows which entries to distrust.
    shutil.copy2(worktree.index, git_dir / "index")
    if (worktree.store.path / "shallow").exists():
        shutil.copyfile(worktree.store.path / "shallow", git_dir / "shallow")


def rescue(git_dir: Path, to: Path) -> None:
    """Move a repository to `to` if objects were made in it. One that is there already gets a suffix."""
    objects = git_dir / "objects"
    if any(files for folder, _, files in os.walk(objects) if not Path(folder).is_relative_to(objects / "info")):
        to.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(to):
            to.rename(f"{to}-{os.urandom(4).hex()}")
        shutil.move(git_dir, to)


def _config(layout: Layout, ignore_case: bool) -> str:
    sha256 = len(layout.commit) == 64
    lines = [
        "[core]",
        f"repositoryformatversion = {int(sha256)}",
        f"ignorecase = {str(ignore_case).lower()}",
        "bare = false",
        "autocrlf = false",
        # Signing would wait for a person, and these commits never leave the copy.
        "[commit]",
        "gpgsign = false",
        "[user]",
        "name = Plait",
        "email = plait@localhost",
    ]
    if sha256:
        lines += ["[extensions]", "objectformat = sha256"]
    if filled := [path for path in layout.submodules if path not in layout.empty_submodules]:
        # `git submodule update --init` would fail on a folder that has its files already.
        quoted = (path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") for path in filled)
        lines += ["[submodule]", "active = .", *(f'active = ":(exclude,literal){path}"' for path in quoted)]
    return "".join(f"{line}\n" if line[0] == "[" else f"\t{line}\n" for line in lines)
