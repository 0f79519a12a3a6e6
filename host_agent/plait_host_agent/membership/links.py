"""Which checkout on this machine is which project. Only the member's own commands write this; no message does."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from plait_host_agent.folders import Folders
from plait_integration.checkout import Checkout
from plait_proto.files import read_state, write_private
from plait_proto.ids import Commit, ProjectId


@dataclass(frozen=True)
class Link:
    root: str
    project: ProjectId
    object_format: str
    head: Commit  # when it was linked

    def fits(self, checkout: Checkout) -> bool:
        """False once another repository has taken its place, whose code must not go to this project's hosts."""
        return str(checkout.root) == self.root and checkout.git.succeeds("cat-file", "-e", self.head)


def save(folders: Folders, link: Link) -> None:
    write_private(_path(folders, link.root), json.dumps(asdict(link)).encode())


def find(folders: Folders, root: Path) -> Link | None:
    return _read(_path(folders, str(root)))


def use(folders: Folders, link: Link) -> None:
    """Copies get their submodules and local files from the checkout that was used last."""
    _path(folders, link.root).touch()


def forget(folders: Folders, link: Link) -> None:
    _path(folders, link.root).unlink(missing_ok=True)


def cache(folders: Folders, root: Path) -> Path:
    return _path(folders, str(root)).with_suffix(".cache")


def every(folders: Folders) -> list[Link]:
    """The most recently used first."""
    return list(filter(None, map(_read, sorted(folders.links.glob("*.json"), key=os.path.getmtime, reverse=True))))


def _read(path: Path) -> Link | None:
    return read_state(path, Link, "Delete it, and run `plait link` again.")


def _path(folders: Folders, root: str) -> Path:
    return folders.links / f"{hashlib.sha256(os.fsencode(root)).hexdigest()[:32]}.json"
