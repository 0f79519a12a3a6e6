"""Getting an attempt's work out of Plait, as a repository that stands alone."""

import shutil
from pathlib import Path

from plait_integration.git import Git, lines
from plait_integration.store import Store
from plait_proto.errors import invalid
from plait_proto.ids import Commit


def recover(store: Store, start: Commit, checkpoint: Commit, history: Path | None, folder: Path) -> list[str]:
    """The checkpoint's files as edits on `start`. Returns the branches made for the commits in `history`."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise invalid(f"{folder} exists already.", "Name a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    git, objects = Git.isolated(folder), folder / ".git/objects"
    object_format = store.git.text("rev-parse", "--show-object-format")
    git.run("init", "--quiet", "--template=", "--initial-branch=main", f"--object-format={object_format}")
    if history:
        # Only objects: the rest of an agent's `.git` can name commands to run.
        shutil.copytree(history / "objects", objects, ignore=shutil.ignore_patterns("info"), dirs_exist_ok=True)
    listed = git.text("cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectname)").splitlines()
    own = [line.split()[1] for line in listed if line.startswith("commit ")]
    (objects / "info/alternates").write_text(f"{store.path / 'objects'}\n")
    if shallow := store.shallow():
        (folder / ".git/shallow").write_bytes(lines(shallow))
    parents = git.text("log", "--no-walk", "--format=%P", "--stdin", input=lines(own)).split() if own else []
    branches = {f"recovered/{commit[:12]}": commit for commit in sorted(set(own) - set(parents))}
    refs = {"main": start, **branches}
    git.run("update-ref", "--stdin", input=lines(f"create refs/heads/{name} {id}" for name, id in refs.items()))
    git.run("read-tree", "--reset", "-u", checkpoint)
    git.run("repack", "-a", "-d", "-q", "--window=0")
    (objects / "info/alternates").unlink()
    return list(branches)
