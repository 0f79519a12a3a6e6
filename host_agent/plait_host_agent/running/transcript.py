"""What an attempt said and did: one JSON event on each line of a file that can be followed while it grows."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from plait_host_agent.changes import Changes

LIMIT = 8 << 20
CUT = b'{"kind": "notice", "text": "Earlier output was cut."}\n'
_CHUNK = 1 << 16


def end_of(whole: bytes, tail: int) -> bytes:
    """Whole lines, at least `tail` bytes of them, after a mark for what is left out. With 0, all."""
    start = whole.rfind(b"\n", 0, max(len(whole) - tail, 0)) + 1 if tail else 0
    return b'{"kind": "earlier", "text": ""}\n' + whole[start:] if start else whole


class Transcript:
    """Never longer than `LIMIT` bytes: when it is full, the older half gives way to a mark."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("ab", buffering=0)
        self._shift = 0  # How far cuts have moved the text towards the start of the file.
        self._changed = Changes()

    def write(self, kind: str, text: str, **more: object) -> None:
        """A long text becomes several events."""
        pieces = (text[start : start + _CHUNK] for start in range(0, len(text) or 1, _CHUNK))
        lines = (json.dumps({"kind": kind, "text": piece, **more}, ensure_ascii=False) + "\n" for piece in pieces)
        data = "".join(lines).encode(errors="replace")
        size = self._file.seek(0, os.SEEK_END)
        # On a full disk the event is lost, and the agent goes on.
        with suppress(OSError):
            if size + len(data) > LIMIT:
                self._cut(self.path.read_bytes() + data)
            elif self._file.write(data) < len(data):
                self._file.truncate(size)
        self._changed.wake()

    def close(self) -> None:
        self._file.close()
        self._changed.wake()

    async def follow(self, tail: int = 0) -> AsyncIterator[bytes]:
        """Whole lines: what is there, then what is written until it is closed. One who falls behind gets the mark."""
        offset, shift = 0, self._shift
        if tail:
            offset = len(whole := self.path.read_bytes())
            yield end_of(whole, tail)
        while True:
            if shift != self._shift:
                moved, shift = offset - (self._shift - shift), self._shift
                offset = moved if moved >= len(CUT) else 0
            with self.path.open("rb") as file:
                file.seek(offset)
                chunk = b"".join(file.readlines(_CHUNK))
            offset += len(chunk)
            if chunk:
                yield chunk
            elif self._file.closed:
                return
            else:
                await self._changed.wait()

    def _cut(self, whole: bytes) -> None:
        kept = CUT + whole[-LIMIT // 2 :].partition(b"\n")[2]
        # Replaced in one step, so that a reader or a crash never finds it half written.
        draft = self.path.with_name(self.path.name + ".cut")
        draft.write_bytes(kept)
        draft.replace(self.path)
        self._file.close()
        self._file = self.path.open("ab", buffering=0)
        self._shift += len(whole) - len(kept)
