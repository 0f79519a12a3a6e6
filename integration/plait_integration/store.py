"""A host's own object store for one project."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from plait_integration.git import Git
from plait_proto.ids import Commit

# A fixed author and date make a commit depend on nothing but its tree and parents.
_AUTHOR = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in {"NAME": "Plait", "EMAIL": "plait@localhost", "DATE": "2000-01-01T00:00:00Z"}.items()
}


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.git = Git.isolated(path, GIT_DIR=path, **_AUTHOR)

    @classmethod
    def open(cls, path: Path, object_format: str = "sha1") -> Self:
        """The store at `path`, made if it is not there."""
        if not (path / "HEAD").exists():
            path.mkdir(parents=True, exist_ok=True)
            Git.isolated(path).run("init", "--bare", "--template=", f"--object-format={object_format}")
        return cls(path)

    def commit(self, tree: str, parents: Sequence[Commit], message: str) -> Commit:
        flags = [flag for parent in parents for flag in ("-p", parent)]
        return Commit(self.git.text("commit-tree", tree, *flags, input=message.encode()))

    def keep(self, name: str, commit: Commit) -> None:
        """Hold a commit under `name`, such as "<work>/<item>", until it is dropped."""
        self.git.run("update-ref", f"refs/plait/{name}", commit)
