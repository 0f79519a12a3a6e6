"""What a confined program sees of the file system, whichever system enforces it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

_MOST_LINKS = 40

Name = str | os.PathLike[str]


class Access(Enum):
    HIDDEN = auto()
    READ = auto()
    WRITE = auto()


@dataclass
class View:
    """Rules for real paths, of which the deepest applies. Without one, a path can be read."""

    rules: dict[str, Access] = field(default_factory=dict)
    shown_links: dict[str, str] = field(default_factory=dict)  # in hidden folders, on the way to what is not hidden
    fixed_links: set[str] = field(default_factory=set)  # in writable folders, on the way to what is not writable

    def access(self, path: str) -> Access:
        while path not in self.rules and path != "/":
            path = _parent(path)
        return self.rules.get(path, Access.READ)

    def around(self, path: str) -> Access:
        return self.access(_parent(path))

    def hide(self, paths: Iterable[Name]) -> None:
        self.rules.update((resolve(path)[0], Access.HIDDEN) for path in paths)

    def show(self, paths: Iterable[Name], access: Access) -> None:
        for real, links in map(resolve, paths):
            self.rules[real] = access
            self.shown_links.update((link, os.readlink(link)) for link in links)

    def guard(self, paths: Iterable[Name]) -> None:
        """Keep these as they are, present or not. Call it last."""
        for real, links in map(resolve, paths):
            if self.access(real) is Access.WRITE:
                self.rules[real] = Access.READ
            self.fixed_links.update(link for link in links if self.around(link) is Access.WRITE)

    def changes(self) -> list[tuple[str, Access]]:
        """The rules that make a difference, outermost first."""
        return [
            (path, access)
            for path, access in sorted(self.rules.items())
            if access is not self.around(path) or access is Access.WRITE
        ]

    def fixed_folders(self) -> list[str]:
        """Writable folders above something that is not. Renaming one would make room for a replacement."""
        folders = set()
        for path in (*(path for path, access in self.changes() if access is not Access.WRITE), *self.fixed_links):
            while self.access(path := os.path.dirname(path)) is Access.WRITE and path not in self.rules:
                folders.add(path)
        return sorted(folders)


def _parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def resolve(path: Name) -> tuple[str, list[str]]:
    """The real path, and the symbolic links on the way to it."""
    real, ahead = "/", os.path.abspath(path).split("/")
    links: list[str] = []
    while ahead:
        name = ahead.pop(0)
        step = real if name in ("", ".") else _parent(real) if name == ".." else f"{real.rstrip('/')}/{name}"
        if len(links) < _MOST_LINKS and os.path.islink(step):
            links.append(step)
            ahead = os.path.join(real, os.readlink(step)).split("/") + ahead
            real = "/"
        else:
            real = step
    return real, links
