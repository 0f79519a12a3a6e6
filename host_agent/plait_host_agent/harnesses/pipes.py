"""Named pipes, for programs that can be reached in no other way than by a path."""

import asyncio
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.processes import ProcessError, Receiver


@dataclass(frozen=True)
class Pipe:
    path: Path
    _file: int

    def release(self) -> None:
        """Let one `read` of it return."""
        with suppress(BlockingIOError):  # It is full, so nothing reads it.
            os.write(self._file, b"\n")


@contextmanager
def pipe(folder: Path, receiver: Receiver | None = None) -> Iterator[Pipe]:
    """Both ends are kept open, so that a program can open and close it at each use. `receiver` gets what is written."""

    def read() -> None:
        with suppress(BlockingIOError):
            if receiver:
                receiver(os.read(file, 1 << 20))

    loop, path = asyncio.get_running_loop(), folder / f"pipe-{secrets.token_hex(8)}"
    try:
        os.mkfifo(path, 0o600)
        file = os.open(path, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError as error:
        raise ProcessError("its temporary folder cannot be used", str(error)) from error
    try:
        if receiver:
            loop.add_reader(file, read)
        yield Pipe(path, file)
    finally:
        loop.remove_reader(file)
        try:
            read()
        finally:
            os.close(file)
            with suppress(OSError):
                path.unlink()
