"""Ids, each with a type of its own."""

import os
import re
from typing import NewType

from plait_proto.errors import invalid

ProjectId = NewType("ProjectId", str)
WorkId = NewType("WorkId", str)
HostId = NewType("HostId", str)
Commit = NewType("Commit", str)
Digest = NewType("Digest", str)

COMMIT = r"^(?:[0-9a-f]{40}|[0-9a-f]{64})$"
_ID = re.compile(r"[0-9a-z][0-9a-z-]{0,79}")


def new_id(prefix: str) -> str:
    return f"{prefix}{os.urandom(5).hex()}"


def checked(id: str) -> str:
    """An id from a message, fit to be a file name, a ref name or an argument."""
    if not _ID.fullmatch(id):
        raise invalid(f"{id[:90]!r} is not an id.")
    return id
