"""Sealed packages on their way between hosts. The coordinator cannot open them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from plait_coordinator.rules.hosts.exchange import PACKAGE_LIFE
from plait_proto.ids import checked
from plait_proto.wire import CHUNK

MAX_BYTES = 16 << 30


class Packages:
    def __init__(self, location: str | Path) -> None:
        self.folder = folder = Path(location)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def path(self, transfer: str) -> Path:
        return self.folder / checked(transfer)

    @contextmanager
    def receiving(self, transfer: str) -> Iterator[BinaryIO]:
        """The package exists only if the block ends well. It is not synced: a lost one is sealed again."""
        partial = self.path(transfer).with_suffix(f".{os.urandom(4).hex()}")
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(self.path(transfer))
        finally:
            partial.unlink(missing_ok=True)

    def read(self, transfer: str) -> Iterator[bytes]:
        with self.path(transfer).open("rb") as file:
            while chunk := file.read(CHUNK):
                yield chunk

    def delete(self, transfers: Iterable[str]) -> None:
        for transfer in transfers:
            self.path(transfer).unlink(missing_ok=True)

    def expire(self, now: datetime) -> None:
        """Catches what a crash left behind."""
        for entry in self.folder.iterdir():
            try:
                if entry.stat().st_mtime < (now - PACKAGE_LIFE).timestamp():
                    entry.unlink()
            except FileNotFoundError:
                continue
