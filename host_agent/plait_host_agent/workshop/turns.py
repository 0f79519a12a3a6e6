"""Taking turns on this host."""

import asyncio
from weakref import WeakValueDictionary


class Turn(asyncio.Lock):
    completed = False  # for those who wait: whether somebody before them has seen the job through


_turns: WeakValueDictionary[tuple[str, ...], Turn] = WeakValueDictionary()


def turn(*name: str) -> Turn:
    """It lasts while anyone holds it or waits for it."""
    return _turns.setdefault(name, Turn())
