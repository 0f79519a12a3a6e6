"""Finding a work or a draft by words of its request, or by its id."""

import re

_MOST_INDEXED = 20_000  # characters, so that a few pasted logs do not slow every search


def words(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\w+", text.casefold())))


def index(id: str, request: str) -> str:
    """It is found if this holds each of a query's words, whole or in part."""
    return " ".join(words(f"{id} {request}"))[:_MOST_INDEXED]
