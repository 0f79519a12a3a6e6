"""Whom a message addresses."""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

ALL = "all"
# Not the middle of an address or a URL, a scoped package, or a decorator with a dot or a call.
_MENTION = re.compile(r"(?<![\w.@/=+-])@([A-Za-z0-9][A-Za-z0-9_-]*+)(?![\w@/(]|\.\w)")


def mentions(text: str) -> list[str]:
    """In lower case, each once. Code is skipped, and so is `\\@name`."""
    inline = (part for block in _markdown().parse(text) for part in block.children or ()) if "@" in text else ()
    found = (name for part in inline if part.type == "text" for name in _MENTION.findall(part.content))
    return list(dict.fromkeys(name.lower().rstrip("-") for name in found))


def unaddressed(text: str) -> str:
    """Without the mentions that it begins with, which on a forge would call strangers and bots."""
    return re.sub(rf"\A(?:\s*{_MENTION.pattern}[,:]?)+\s*", "", text) or text.replace("@", "")


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).disable("text_join")
