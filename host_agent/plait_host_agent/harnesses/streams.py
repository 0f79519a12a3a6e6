"""Receivers for a program's output, each in bounded memory."""

import codecs
import json
from collections.abc import Callable
from typing import Any

from plait_host_agent.harnesses.listener import Output, Stream

CUT = "[earlier output was cut]\n"
LINE_LIMIT = 32 << 20

Message = dict[str, Any]


def ending(text: str, limit: int) -> str:
    """The last `limit` characters, with a mark if there were more."""
    return text if len(text) <= limit else CUT + text[-limit:]


class Tail:
    """Passes text on to `output`, and remembers how it ended."""

    def __init__(self, limit: int, output: Output | None = None, kind: Stream = "stderr") -> None:
        self._limit = limit
        self._output, self._kind = output, kind
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._text = ""

    def __call__(self, data: bytes) -> None:
        text = self._decoder.decode(data, final=not data)
        self._text = ending(self._text + text, self._limit)
        if self._output and text:
            self._output.stream(self._kind, text)

    @property
    def text(self) -> str:
        return self._text.rstrip()


class JsonLines:
    """Passes on one JSON object per line. Any other line goes to the transcript."""

    def __init__(self, on_message: Callable[[Message], None], output: Output) -> None:
        self._on_message = on_message
        self._output = output
        self._line = bytearray()

    def __call__(self, data: bytes) -> None:
        for piece in (data or b"\n").splitlines(keepends=True):
            if len(self._line) <= LINE_LIMIT:
                self._line += piece
            if piece.endswith(b"\n"):
                line, self._line = self._line, bytearray()
                if len(line) > LINE_LIMIT:
                    self._output.notice(f"A line of more than {LINE_LIMIT >> 20} MiB was cut.")
                elif not line.isspace():
                    self._parse(line.decode(errors="replace"))

    def _parse(self, line: str) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        if isinstance(message, dict):
            self._on_message(message)
        else:
            self._output.stream("stdout", ending(line, 4000))


def json_line(message: Message) -> bytes:
    return json.dumps(message).encode() + b"\n"
