"""Small files of state. A crash leaves the old one or the new one, and only their owner can read them."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from plait_proto.errors import PlaitError

T = TypeVar("T")


def write_private(path: Path, data: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def disk_of(path: Path) -> Path:
    """Where the disk that holds it is mounted."""
    path = path.resolve()
    return next(filter(os.path.ismount, (path, *path.parents)), path)


def read_state(path: Path, make: Callable[..., T], fix: str) -> T | None:
    """The JSON object in a file, as `make`'s keywords. None if there is no such file."""
    try:
        return make(**json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError) as error:
        raise PlaitError(f"{path} is damaged: {' '.join(str(error).split())[:200]}", fix) from None
