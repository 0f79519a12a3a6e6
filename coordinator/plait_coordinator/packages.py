"""Sealed packages on their way between hosts, in a folder or an S3-compatible store. The coordinator cannot open them.

Every call can block. A store that fails raises OSError.
"""

import errno
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import structlog

from plait_coordinator.rules.hosts.exchange import PACKAGE_LIFE
from plait_proto.errors import invalid
from plait_proto.files import disk_of
from plait_proto.ids import checked
from plait_proto.wire import CHUNK

if TYPE_CHECKING:
    from plait_coordinator.buckets import Bucket

MAX_BYTES = 16 << 30
# An operator can name a place that holds other things too.
_OURS = re.compile(r"w[0-9a-f]{10}-t[0-9][0-9a-z]*(\.[0-9a-f]{8})?")
log = structlog.get_logger()


class Packages:
    def __init__(self, location: str | Path) -> None:
        self._place: _Folder | Bucket
        if "://" not in str(location):
            self._place = _Folder(Path(location))
        elif found := re.fullmatch(r"s3://([a-z0-9][a-z0-9.-]{1,62})((?:/[\w-][\w.-]*)*)/?", str(location)):
            from plait_coordinator import buckets

            self._place = buckets.Bucket(found[1], found[2].strip("/"))
        else:
            hint = "Give a folder or s3://BUCKET/PREFIX. Keys and the endpoint go in the AWS_* variables."
            raise invalid("Packages cannot be kept at that URL.", hint)

    def receiving(self, transfer: str) -> AbstractContextManager[BinaryIO]:
        """The package exists only if the block ends well. Leaving the block is what uploads it to a bucket."""
        return self._place.receiving(checked(transfer))

    def explain(self, error: OSError) -> str:
        """Why one could not be received, for members. The store's own words are only for the log."""
        log.warning("a package could not be stored", error=str(error))
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            return "the coordinator cannot store packages: its log says why"
        folder = self._place.path if isinstance(self._place, _Folder) else Path(tempfile.gettempdir())
        return f"the coordinator's disk at {disk_of(folder)} is full"

    def read(self, transfer: str) -> Iterator[bytes]:
        """In pieces of at most CHUNK. Asking for the first raises FileNotFoundError if there is no such package."""
        return self._place.read(checked(transfer))

    def delete(self, transfers: Iterable[str]) -> None:
        """Never fails, since it follows a commit. What it leaves, `expire` finds."""
        try:
            for transfer in transfers:
                self._place.delete(checked(transfer))
        except OSError as error:
            log.warning("a spent package could not be deleted", error=str(error))

    def expire(self, now: datetime) -> None:
        """Catches what a crash left behind. Never fails, or a store that is away would stop the sweep of works too."""
        try:
            for name, written in self._place.entries():
                if written < (now - PACKAGE_LIFE).timestamp() and _OURS.fullmatch(name):
                    self._place.delete(name)
        except OSError as error:
            log.warning("old packages could not be deleted", error=str(error))


class _Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(mode=0o700, parents=True, exist_ok=True)

    @contextmanager
    def receiving(self, name: str) -> Iterator[BinaryIO]:
        """It is not synced: a lost one is sealed again."""
        partial = self.path / f"{name}.{os.urandom(4).hex()}"
        try:
            with partial.open("wb") as file:
                yield file
            partial.replace(self.path / name)
        finally:
            partial.unlink(missing_ok=True)

    def read(self, name: str) -> Iterator[bytes]:
        with (self.path / name).open("rb") as file:
            while chunk := file.read(CHUNK):
                yield chunk

    def delete(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    def entries(self) -> Iterator[tuple[str, float]]:
        for entry in self.path.iterdir():
            with suppress(FileNotFoundError):
                yield entry.name, entry.stat().st_mtime
