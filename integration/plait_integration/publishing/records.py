"""A work's note of what it is about to push, so that a host that is killed still knows its own commits."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from plait_proto.ids import Commit


class Push(NamedTuple):
    head: Commit
    branch: str
    title: str


class Record:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.pushes: list[Push] = []
        file.seek(0)
        for line in file:
            # A line that was cut short was never acted on.
            with suppress(ValueError, TypeError):
                self.pushes.append(Push(*json.loads(line)))

    def add(self, push: Push) -> None:
        self._file.write(f"\n{json.dumps(push)}".encode())
        self._file.flush()
        os.fsync(self._file.fileno())


@contextmanager
def held(path: Path) -> Iterator[Record]:
    """A second caller waits for the first, and then sees what it did."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield Record(file)
