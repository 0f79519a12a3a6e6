"""Writing to a terminal. Everything printed passes through here, so that no text can steer the terminal."""

import codecs
import json
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from plait_proto.errors import Kind, PlaitError

# Control characters but tab and newline, and those that reorder text.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 1000) -> str:
    line = inert(text[: width * 4].replace("\n", "\\n").replace("\t", " "))
    return line if len(line) <= width else line[: width - 1] + "…"


def headline(text: str, width: int = 72) -> str:
    return one_line(text.strip().partition("\n")[0].strip(), width)


def indented(text: str) -> str:
    return "\n".join(f"  {line}".rstrip() for line in text.splitlines())


def local_time(timestamp: str | None, seconds: bool = False) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M{':%S' * seconds}}" if timestamp else ""


def say(text: str = "") -> None:
    """Progress and messages."""
    print(inert(text), file=sys.stderr, flush=True)


def show(as_json: bool, document: Any, text: str) -> None:
    """A command's result."""
    if as_json:
        print(json.dumps(document, indent=2), flush=True)
    elif text:
        print(inert(text), flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], without: Collection[str] = ()) -> str:
    kept = ([cell for cell, name in zip(row, header, strict=True) if name not in without] for row in (header, *rows))
    cells = [[one_line("-" if cell in (None, "") else str(cell)) for cell in row] for row in kept]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not interactive():
        raise PlaitError("Nothing was done: this needs a confirmation.", "Pass --yes to give it.", Kind.NEEDS_PERSON)
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise PlaitError("Nothing was done.")


def relay(chunks: Iterable[bytes], as_json: bool, key: str, **about: str) -> bool:
    """Whether there was anything."""
    texts = codecs.iterdecode(chunks, "utf-8", "backslashreplace")
    last = ""
    if as_json:
        show(True, {**about, key: (last := "".join(texts))}, "")
    else:
        for last in texts:
            print(inert(last), end="", flush=True)
        print(end="" if last[-1:] in ("", "\n") else "\n")
    return bool(last)


def piped(as_json: bool) -> bool:
    return not as_json and not sys.stdout.isatty()


def exact(chunks: Iterable[bytes], as_json: bool, key: str, **about: str) -> bool:
    """As `relay`, but a pipe gets it byte for byte."""
    if not piped(as_json):
        return relay(chunks, as_json, key, **about)
    sys.stdout.buffer.writelines(chunks)
    sys.stdout.buffer.flush()  # at exit, a pipe that `head` has closed would be reported
    return True
