"""Files of JSON lines in a tool's folder. Confined agents write there, so no link below that folder is followed."""

import asyncio
import json
import os
import stat
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from plait_host_agent.harnesses.probing import objects
from plait_host_agent.harnesses.streams import Message

STORED_LIMIT = 128 << 20


async def read(root: Path, pattern: str) -> list[Message]:
    """Of the fullest file that matches."""

    def work() -> list[Message]:
        path = max(root.glob(pattern), key=lambda path: path.lstat().st_size)
        with open(path.relative_to(root), "rb", opener=partial(_open, root)) as file:
            found = os.fstat(file.fileno())
            if not stat.S_ISREG(found.st_mode) or found.st_nlink > 1 or found.st_size > STORED_LIMIT:
                return []
            return list(objects(file.read(found.st_size).decode(errors="replace")))

    return await asyncio.to_thread(work)


async def create(root: Path, name: str, records: list[Message]) -> None:
    def work() -> None:
        root.mkdir(0o700, parents=True, exist_ok=True)
        with open(name, "x", encoding="utf-8", errors="replace", opener=partial(_open, root)) as file:
            # Tools search their files for `"key":"value"` without parsing them.
            file.writelines(json.dumps(each, ensure_ascii=False, separators=(",", ":")) + "\n" for each in records)

    await asyncio.to_thread(work)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _open(root: Path, path: str, flags: int) -> int:
    *folders, name = Path(path).parts
    at = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for folder in folders:
            if flags & os.O_CREAT:
                with suppress(FileExistsError):
                    os.mkdir(folder, 0o700, dir_fd=at)
            above, at = at, os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=at)
            os.close(above)
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=at)
    finally:
        os.close(at)
