"""Which writers of a plan may change the same files. It goes by patterns alone, so it errs towards saying so."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from graphlib import TopologicalSorter
from itertools import combinations, product

from pydantic import BaseModel, Field

from plait_proto.parts import Part

_MOST_LISTED = 10


class Overlap(BaseModel):
    agents: list[str]
    patterns: list[list[str]] = Field(description="Pairs, with one of each. `**` for an agent that has no bounds.")


def overlaps(agents: Sequence[Part]) -> Iterator[Overlap]:
    """Of writers that run side by side. One that builds on another is meant to meet its files."""
    after = {agent.name: set(agent.after) for agent in agents}
    for name in list(TopologicalSorter(after).static_order()):
        after[name] = after[name].union(*(after[other] for other in after[name]))
    for one, other in combinations((agent for agent in agents if agent.writer), 2):
        if one.name not in after[other.name] and other.name not in after[one.name]:
            pairs = product(
                *([(p, _segments(p)) for p in a.allowed_paths or ["**"] if p[0] != "!"] for a in (one, other))
            )
            if found := [[p, q] for (p, ours), (q, theirs) in pairs if _meet(ours, theirs)]:
                yield Overlap(agents=[one.name, other.name], patterns=found[:_MOST_LISTED])


def _segments(pattern: str) -> list[str]:
    """A bare name is taken to be at the root, as its author most likely means, unless it has a wildcard."""
    names = pattern.strip().strip("/").lower().split("/")
    anywhere = len(names) == 1 and "*" in pattern and not pattern.startswith("/")
    is_file = "." in names[-1][1:] and not pattern.endswith("/")
    return ["**"] * anywhere + names + ["**"] * (not is_file)


def _meet(ours: list[str], theirs: list[str]) -> bool:
    # Up to the first `**` from either end, names must agree. Whatever lies between can be made to.
    if "**" not in ours and "**" not in theirs and len(ours) != len(theirs):
        return False
    if any("**" not in a and len(a) < sum(name != "**" for name in b) for a, b in ((ours, theirs), (theirs, ours))):
        return False
    for step in (1, -1):
        for one, other in zip(ours[::step], theirs[::step], strict=False):
            if "**" in (one, other):
                break
            if not _alike(one, other):
                return False
    return True


def _alike(one: str, other: str) -> bool:
    ours, theirs = (re.split(r"[*?]|\[.*?\]", name) for name in (one, other))
    if len(ours) == 1 or len(theirs) == 1:
        return fnmatchcase(one, other) or fnmatchcase(other, one)
    starts, ends = sorted([ours[0], theirs[0]], key=len), sorted([ours[-1], theirs[-1]], key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])
