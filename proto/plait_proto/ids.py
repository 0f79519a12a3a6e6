"""Ids, each with a type of its own."""

import os
import re
from functools import lru_cache
from typing import NewType

from plait_proto.errors import invalid

TeamId = NewType("TeamId", str)
MemberId = NewType("MemberId", str)
ProjectId = NewType("ProjectId", str)
WorkId = NewType("WorkId", str)
HostId = NewType("HostId", str)
# An attempt, a combination, a resolution and a run each share their id with the item that they produce.
ItemId = NewType("ItemId", str)
Commit = NewType("Commit", str)
Digest = NewType("Digest", str)

COMMIT = r"^(?:[0-9a-f]{40}|[0-9a-f]{64})$"
ID = r"^[0-9a-z][0-9a-z-]{0,79}$"


def new_id(prefix: str) -> str:
    return f"{prefix}{os.urandom(5).hex()}"


def work_of(id: str) -> WorkId:
    """The ids of a work's agents, attempts and combinations start with its own."""
    return WorkId(id.partition("-")[0])


def rolling_id(attempt: str, number: int) -> str:
    return f"{attempt}-r{number}"


def ref_name(work: str, item: str) -> str:
    """What a store keeps an item under. An attempt's rolling checkpoints share one name, so the newest wins."""
    return f"{checked(work)}/{re.sub(r'-r[0-9]+$', '-rolling', checked(item))}"


@lru_cache(4096)
def commit_id(text: str) -> Commit:
    """A commit id from a message, which git cannot take for an option or a ref."""
    if not re.fullmatch(COMMIT, text):
        raise invalid(f"{text[:90]!r} is not a commit id.")
    return Commit(text)


def checked(id: str) -> str:
    """An id from a message, fit to be a file name, a ref name or an argument."""
    if not re.fullmatch(ID, id):
        raise invalid(f"{id[:90]!r} is not an id.")
    return id
