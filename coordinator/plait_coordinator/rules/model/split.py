"""The agents that people ask for."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, field_validator

from plait_coordinator.rules.model.limits import AgentLimits
from plait_proto.agents import Permission
from plait_proto.documents import Document
from plait_proto.errors import invalid
from plait_proto.parts import (
    MAX_AGENTS,
    Name,
    Part,
    Reference,
    Responsibility,
    Text,
    folded,
    safe_name,
)

MAX_COMMENT = 20_000
OBSERVER = "observer"


def checked_name(name: str) -> str:
    try:
        return safe_name(name)
    except ValueError as error:
        raise invalid(f"{error}.") from None


def _branch(name: str) -> str:
    """Git's rules for a branch's name."""
    if re.search(r"[\x00-\x20\x7f~^:?*[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[./]$|^(@|HEAD|)$", name):
        raise ValueError(f"{name[:80]!r} is not a name that git allows for a branch")
    return name


Branch = Annotated[str, Field(max_length=200), AfterValidator(_branch)]


class Settings(Document):
    """How an agent runs. What is left out is up to its host and its harness."""

    harness: Reference | None = None
    model: Annotated[str, Field(pattern=r"^[^-\s][^\x00-\x1f]{0,199}$")] | None = None
    effort: Annotated[str, BeforeValidator(folded), Field(pattern=r"^[a-z0-9]{1,20}$")] | None = None
    permission: Annotated[Permission, BeforeValidator(folded)] | None = None
    instructions: Text | None = None
    mcp: list[Annotated[Reference, BeforeValidator(folded)]] | None = Field(default=None, max_length=64)


class Persona(Settings):
    name: Name


class Choice(Settings):
    persona: Reference | None = Field(default=None, description="Supplies the settings that are not given.")


class AgentSpec(Choice, Part):
    host: Reference | None = None
    labels: list[Annotated[Reference, BeforeValidator(folded)]] = Field(
        default=[], max_length=64, description="Its host must have all of them."
    )
    limits: AgentLimits | None = Field(default=None, description="In place of those that its work gives each agent.")
    rivals: list[Choice] = Field(
        default=[], max_length=MAX_AGENTS, description="Each of 2 to 8 does its task, and a person chooses one."
    )

    @field_validator("rivals")
    @classmethod
    def _several(cls, rivals: list[Choice]) -> list[Choice]:
        if len(rivals) == 1:
            raise ValueError("one is no contest: give two or more")
        return rivals


class Preset(BaseModel):
    name: str
    agents: list[AgentSpec]
    built_in: bool


_IMPLEMENT = AgentSpec(name="implement", responsibility=Responsibility.IMPLEMENT, brief="Implement the request.")
_TEST = AgentSpec(
    name="test",
    responsibility=Responsibility.TEST,
    brief="Add tests that cover the change, edge cases included, in the project's own style.",
    after=["implement"],
)
_REVIEW = AgentSpec(
    name="review",
    responsibility=Responsibility.REVIEW,
    brief="Review the change and its tests against the request. Report each fault with its file and line.",
    after=["implement", "test"],
)
BUILT_IN = {
    name: Preset(name=name, agents=agents, built_in=True)
    for name, agents in (
        ("implement-test-review", [_IMPLEMENT, _TEST, _REVIEW]),
        ("implement-test-review-fix", [_IMPLEMENT, _TEST, _REVIEW]),
        ("solo", [_IMPLEMENT]),
    )
}
