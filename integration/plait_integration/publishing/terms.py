"""What publishing takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from plait_integration.forges.forge import Remark, State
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


@dataclass(frozen=True)
class Plan:
    """`unpushed` lists commits of the base that the target and the branch lack. `behind` counts what the base lacks."""

    forge: str | None
    account: str | None
    repository: str
    head_repository: str
    branch: str
    target: str
    title: str
    body: str
    unpushed: list[str]
    behind: int
    conflicts: list[str]


@dataclass(frozen=True)
class Published:
    """`todo` is what is left to do by hand."""

    plan: Plan
    head: Commit
    number: int | None
    url: str | None
    todo: str


@dataclass(frozen=True)
class Feedback:
    state: State
    failing: list[Remark]
    comments: list[Remark]
