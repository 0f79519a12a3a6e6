"""What a host says of a pull request. The coordinator only passes it on."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from plait_proto.ids import Commit

State = Literal["open", "merged", "closed"]


@dataclass(frozen=True)
class Plan:
    forge: str | None
    account: str | None
    repository: str
    head_repository: str
    branch: str
    target: str
    title: str
    body: str
    unpushed: Annotated[list[str], Field(description="Commits of the base that the remote lacks.")]
    behind: Annotated[int, Field(description="Commits that the target has gained.")]
    conflicts: Annotated[list[str], Field(description="Paths in which the result conflicts with the target.")]


@dataclass(frozen=True)
class Published:
    plan: Plan
    head: Commit
    number: int | None
    url: str | None
    todo: Annotated[str, Field(description="What is left to do by hand.")]


@dataclass(frozen=True)
class Remark:
    """A comment or a failed check. Whoever can comment wrote it: it is not to be trusted."""

    id: str
    author: str
    text: str
    path: str | None = None
    line: int | None = None
    url: str | None = None


@dataclass(frozen=True)
class Feedback:
    state: State
    failing: list[Remark]
    comments: list[Remark]
