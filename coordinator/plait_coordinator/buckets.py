"""An S3-compatible store as the place for packages."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import BinaryIO

from obstore.exceptions import BaseError
from obstore.store import S3Store

from plait_proto.wire import CHUNK

_PART = 8 << 20


class Bucket:
    def __init__(self, name: str, prefix: str) -> None:
        with _as_os_error():
            self._store = S3Store(
                name,
                prefix=prefix or None,
                client_options={
                    # A download lasts as long as its host takes, so only silence is cut short.
                    "timeout": timedelta(days=1),
                    "read_timeout": timedelta(seconds=30),
                    # Given any options, the library no longer reads this one.
                    "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("true", "1"),
                },
                # Few tries: a command waits for a deletion, and a package that fails is sealed again.
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
            )

    @contextmanager
    def receiving(self, name: str) -> Iterator[BinaryIO]:
        # Spooled, so that a host that breaks off leaves no parts in the bucket, where no listing would show them.
        with tempfile.TemporaryFile() as file:
            yield file
            file.seek(0)
            with _as_os_error():
                self._store.put(name, file, chunk_size=_PART, max_concurrency=2)

    def read(self, name: str) -> Iterator[bytes]:
        with _as_os_error():
            for part in self._store.get(name).stream(CHUNK):
                yield from (bytes(part[at : at + CHUNK]) for at in range(0, len(part), CHUNK))

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), _as_os_error():
            self._store.delete(name)

    def entries(self) -> Iterator[tuple[str, float]]:
        with _as_os_error():
            for page in self._store.list():
                yield from ((each["path"], each["last_modified"].timestamp()) for each in page)


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        raise OSError(f"The package store failed: {str(error).splitlines()[0]}") from None
