"""A member's own checkout, which is only ever read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from plait_integration.git import Git
from plait_proto.ids import Commit


@dataclass(frozen=True)
class Checkout:
    root: Path
    common_dir: Path

    @classmethod
    def find(cls, folder: Path) -> Self:
        """The checkout that holds `folder`."""
        lines = Git.as_user(folder).text("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir")
        return cls(*map(Path, lines.split("\n")))

    @property
    def git(self) -> Git:
        return Git.as_user(self.root)

    def head(self) -> Commit:
        return Commit(self.git.text("rev-parse", "--verify", "HEAD"))
