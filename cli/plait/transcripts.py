"""A transcript's events, and how they read."""

import json
from collections.abc import Iterable, Iterator

from plait.client import Json

_MARKS = {"tool": "> ", "result": "  ", "thinking": "(thinking) ", "notice": "[plait] "}
_SPOKEN = ("approval", "question", "reply", "guidance")


def events(chunks: Iterable[bytes]) -> Iterator[Json]:
    pending = b""
    for chunk in chunks:
        *lines, pending = (pending + chunk).split(b"\n")
        yield from map(json.loads, lines)


def text(event: Json) -> str:
    """Usage is summed up elsewhere, and the report repeats the last words."""
    kind, words = event["kind"], str(event["text"])
    if kind in ("text", "stdout", "stderr"):
        return words
    mark = f"[{kind}] " if kind in _SPOKEN else _MARKS.get(kind)
    return mark + words.strip("\n").replace("\n", "\n" + " " * len(mark)) + "\n" if mark and words.strip() else ""
