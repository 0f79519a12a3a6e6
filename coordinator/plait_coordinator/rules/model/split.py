"""The agents that people ask for, and what makes a set of them valid."""

import re
from collections.abc import Sequence
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from plait_proto.agents import Permission
from plait_proto.documents import Document, suggest
from plait_proto.errors import invalid
from plait_proto.project_file import Patterns

MAX_AGENTS = 8
MAX_TEXT = 1_000_000
MAX_COMMENT = 20_000
INTEGRATION = "integration"
OBSERVER = "observer"


class Responsibility(StrEnum):
    IMPLEMENT = "implement"
    TEST = "test"
    DOCS = "docs"
    REVIEW = "review"
    RESEARCH = "research"


def safe_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", name):
        raise ValueError(
            f"{name[:80]!r} is not a safe name: use up to 40 letters, digits, - and _, starting with a letter or digit"
        )
    return name


def checked_name(name: str) -> str:
    try:
        return safe_name(name)
    except ValueError as error:
        raise invalid(f"{error}.") from None


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


def folded(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


def _branch(name: str) -> str:
    """Git's rules for a branch's name."""
    if re.search(r"[\x00-\x20\x7f~^:?*[\\]|\.\.|@\{|//|(^|/)\.|\.lock(/|$)|^[-/]|[./]$|^(@|HEAD|)$", name):
        raise ValueError(f"{name[:80]!r} is not a name that git allows for a branch")
    return name


Branch = Annotated[str, Field(max_length=200), AfterValidator(_branch)]
Name = Annotated[str, AfterValidator(safe_name)]
Text = Annotated[str, Field(max_length=MAX_TEXT), AfterValidator(_not_blank)]
Reference = Annotated[str, Field(min_length=1, max_length=200)]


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


class AgentSpec(Choice):
    name: Name
    responsibility: Annotated[Responsibility, BeforeValidator(folded)]
    brief: Text
    host: Reference | None = None
    labels: list[Annotated[Reference, BeforeValidator(folded)]] = Field(
        default=[], max_length=64, description="Its host must have all of them."
    )
    after: list[Reference] = Field(default=[], max_length=64)
    allowed_paths: Patterns = Field(default=[], description="Gitignore patterns. A change outside them is flagged.")

    @property
    def writer(self) -> bool:
        return self.responsibility not in (Responsibility.REVIEW, Responsibility.RESEARCH)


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


def validated(new: Sequence[AgentSpec], existing: Sequence[AgentSpec] = ()) -> list[AgentSpec]:
    """`new`, with each dependency spelt as its agent is, if it makes a valid split with `existing`."""
    if not new:
        raise invalid("There are no agents.", "Give at least one [[agents]] table.")
    if (count := sum(bool(agent.harness) for agent in existing) + len(new)) > MAX_AGENTS:
        raise invalid(f"That makes {count} agents, and a split has at most {MAX_AGENTS}.")
    names: dict[str, str] = {}
    for agent in (*existing, *new):
        if agent.name.lower() == INTEGRATION:
            raise invalid(f"The name {agent.name!r} is reserved for the agent that combines the writers.")
        if clash := names.get(agent.name.lower()):
            raise invalid(f"The names {clash!r} and {agent.name!r} clash.", "Names must differ by more than case.")
        names[agent.name.lower()] = agent.name
    for agent in new:
        for name in agent.after:
            if name.lower() not in names:
                message = f"{agent.name} has an unknown dependency, {name!r}."
                raise invalid(message, suggest(name, names.values()))
    agents = [a.model_copy(update={"after": list(dict.fromkeys(names[n.lower()] for n in a.after))}) for a in new]
    try:
        TopologicalSorter({agent.name: agent.after for agent in agents}).prepare()
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise invalid(f"The dependencies form a cycle: {cycle}.", "Remove one `after` from it.") from None
    return agents
