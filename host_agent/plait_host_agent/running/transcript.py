"""What an attempt said and did, as a text file that can be followed while it grows."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

LIMIT = 8 << 20
CUT = "[earlier output was cut]\n"
_CHUNK = 1 << 16


class Transcript:
    """Never longer than `LIMIT` bytes: when it is full, the older half gives way to a mark."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("ab")
        self._shift = 0  # How far cuts have moved the text towards the start of the file.
        self._changed = asyncio.Event()

    def write(self, text: str) -> None:
        data = text.encode(errors="replace")
        if self._file.tell() + len(data) > LIMIT:
            self._cut(self.path.read_bytes() + data)
        else:
            self._file.write(data)
            self._file.flush()
        self._wake()

    def close(self) -> None:
        self._file.close()
        self._wake()

    async def follow(self, offset: int = 0) -> AsyncIterator[bytes]:
        """The file from byte `offset`, then what is written until it is closed. One who falls behind gets the mark."""
        shift = self._shift
        while True:
            if shift != self._shift:
                moved, shift = offset - (self._shift - shift), self._shift
                offset = moved if moved >= len(CUT) else 0
            with self.path.open("rb") as file:
                file.seek(offset)
                chunk = file.read(_CHUNK)
            offset += len(chunk)
            if chunk:
                yield chunk
            elif self._file.closed:
                return
            else:
                await self._changed.wait()

    def _cut(self, whole: bytes) -> None:
        kept = CUT.encode() + whole[-LIMIT // 2 :].decode(errors="ignore").encode()
        # Replaced in one step, so that a reader or a crash never finds it half written.
        draft = self.path.with_name(self.path.name + ".cut")
        draft.write_bytes(kept)
        draft.replace(self.path)
        self._file.close()
        self._file = self.path.open("ab")
        self._shift += len(whole) - len(kept)

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
