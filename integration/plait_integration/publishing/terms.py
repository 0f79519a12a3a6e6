"""What publishing takes. What it gives is in `plait_proto.publishing`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from plait_proto.ids import Commit


@dataclass(frozen=True)
class Step:
    """The result after one writer. `summary` is its report, which is not to be trusted."""

    name: str
    commit: Commit
    summary: str


@dataclass(frozen=True)
class Request:
    work: str
    request: str
    base: Commit
    steps: Sequence[Step]
    result: Commit
    checks: Sequence[str] = ()
    evidence: Sequence[str] = ()
    began_on: str | None = None
    branch: str | None = None
    target: str | None = None
    remote: str | None = None
    title: str | None = None
    body: str | None = None
    history: Literal["writers", "one"] = "writers"
    draft: bool = False
    # Heads that this work has pushed before, from any host.
    pushed: Sequence[Commit] = ()
    number: int | None = None
