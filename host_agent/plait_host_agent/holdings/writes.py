"""The system's word of writes in some folders under a root. Folders end in "/", and the root itself is ""."""

import os
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

if TYPE_CHECKING:
    from watchfiles._rust_notify import RustNotify

# FSEvents takes a whole tree as one watch. Inotify takes one for each folder, so there they are picked.
RECURSIVE = sys.platform == "darwin"
# More would use up the watches that the member's editor and other agents need.
MOST_NEW_FOLDERS = 5000
# Watchfiles wakes this often, and tells of a write after one or two steps.
_STEP_MS = 100
log = structlog.get_logger()


@dataclass
class _Watcher:
    folders: set[str] = field(default_factory=set)
    ended: threading.Event = field(default_factory=threading.Event)


class Writes:
    """A watcher's folders are fixed and costly to set up. So one keeps the first, and another has all later ones."""

    def __init__(self, root: Path) -> None:
        self._root = f"{root.resolve()}/"
        self._news = threading.Condition()
        self._paths: set[str] = set()
        self._first, self._later = _Watcher(), _Watcher()
        self._refused = False
        self.closed = threading.Event()

    def close(self) -> None:
        """Returns at once, in any thread. The watchers' threads end by themselves."""
        with self._news:
            for event in self.closed, self._first.ended, self._later.ended:
                event.set()
            self._news.notify()

    def take(self, seconds: float) -> set[str]:
        """The paths written since the last call, waiting this long for one. "" means that any may have been."""
        with self._news:
            self._news.wait_for(lambda: self._paths or self.closed.is_set(), seconds)
            paths, self._paths = self._paths, set()
        for watcher in self._first, self._later:
            if watcher.ended.is_set():
                watcher.folders = set()
            # A folder that was moved, or removed and made again, has lost its watch, and so have those in it.
            elif lost := tuple(f"{path}/" for path in paths if f"{path}/" in watcher.folders):
                watcher.folders = {folder for folder in watcher.folders if not folder.startswith(lost)}
        return paths

    def covers(self, folders: set[str]) -> bool:
        return self._beyond_first(folders) == self._later.folders

    def can_cover(self, folders: set[str]) -> bool:
        return not (self._refused or (self._first.folders and len(self._beyond_first(folders)) > MOST_NEW_FOLDERS))

    def cover(self, folders: set[str]) -> set[str]:
        """Watch these folders, if that can be done. Returns the paths under which writes may have been missed."""
        if self.covers(folders) or not self.can_cover(folders):
            return set()
        wanted = self._beyond_first(folders)
        self._later.ended.set()
        watcher = _Watcher(wanted)
        with self._news:
            if self.closed.is_set():
                return set()
            self._first, self._later = (self._first, watcher) if self._first.folders else (watcher, _Watcher())
        if wanted:
            self._start(watcher)
        return {folder.removesuffix("/") for folder in wanted}

    def _beyond_first(self, folders: set[str]) -> set[str]:
        return ({""} if RECURSIVE else folders) - self._first.folders

    def _start(self, watcher: _Watcher) -> None:
        # The class, because `watchfiles.watch` does not tell when it has begun to watch.
        from watchfiles._rust_notify import RustNotify

        paths = [os.path.normpath(self._root + folder) for folder in watcher.folders]
        try:
            source = RustNotify(paths, False, False, 0, RECURSIVE, False)
        except (OSError, RuntimeError, UnicodeError) as error:
            watcher.folders = set()
            # If a folder has gone meanwhile, the next snapshot finds which are left.
            if not isinstance(error, FileNotFoundError) and all(map(os.path.isdir, paths)):
                log.warning("a copy cannot be watched, so it is looked at now and then", error=str(error)[:200])
                self._refused = True
        else:
            threading.Thread(target=self._listen, args=(source, watcher.ended), name="watcher", daemon=True).start()

    def _listen(self, source: "RustNotify", ended: threading.Event) -> None:
        with source:
            try:
                while not isinstance(changes := source.watch(0, _STEP_MS, 0, ended), str):
                    self._tell({path[len(self._root) :] for _, path in changes})
            except (OSError, RuntimeError):  # such as for a name that is not UTF-8
                ended.set()
                self._tell({""})

    def _tell(self, paths: set[str]) -> None:
        with self._news:
            self._paths |= paths
            self._news.notify()
