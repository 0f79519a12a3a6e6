"""A range of ports for each attempt, so that the servers of agents on one machine do not meet."""

import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

COUNT = 10
# Below the range that the system lends to outgoing connections.
_BLOCKS = range(20_000, 32_000, COUNT + 1)


@contextmanager
def reserved() -> Iterator[range]:
    """The port after the range is held meanwhile, which keeps other attempts and other homes out of it."""
    for first in random.sample(_BLOCKS, 100):
        with socket.socket() as holder:
            if _binds(holder, first + COUNT) and all(map(_is_free, range(first, first + COUNT))):
                yield range(first, first + COUNT)
                return
    yield range(0)


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        return _binds(probe, port)


def _binds(unbound: socket.socket, port: int) -> bool:
    with suppress(OSError):
        unbound.bind(("127.0.0.1", port))
        return True
    return False
