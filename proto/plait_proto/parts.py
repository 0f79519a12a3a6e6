"""The parts of a split, and what makes a set of them valid. Hosts check a planner's by the same rules."""

import re
from collections.abc import Sequence
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from plait_proto.documents import Document, suggest
from plait_proto.errors import invalid
from plait_proto.project_file import Patterns

MAX_AGENTS = 8


MAX_TEXT = 1_000_000


INTEGRATION = "integration"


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


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


def folded(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


Name = Annotated[str, AfterValidator(safe_name)]


Text = Annotated[str, Field(max_length=MAX_TEXT), AfterValidator(_not_blank)]


Reference = Annotated[str, Field(min_length=1, max_length=200)]


class Part(Document):
    """All that a planner may say of an agent."""

    name: Name
    responsibility: Annotated[Responsibility, BeforeValidator(folded)]
    brief: Text
    after: list[Reference] = Field(default=[], max_length=64)
    allowed_paths: Patterns = Field(default=[], description="Gitignore patterns. A change outside them is flagged.")

    @property
    def writer(self) -> bool:
        return self.responsibility not in ("review", "research")


Parts = TypeVar("Parts", bound=Part)


def validated(new: Sequence[Parts], existing: Sequence[Part] = (), taken: int | None = 0) -> list[Parts]:
    """`new`, with each dependency spelt as its agent is, if it makes a valid split with `existing`.

    `taken` is how many of a split's places those have. With None, there is no limit.
    """
    if not new:
        raise invalid("There are no agents.", "Give at least one [[agents]] table.")
    if taken is not None and taken + len(new) > MAX_AGENTS:
        raise invalid(f"That makes {taken + len(new)} agents, and a split has at most {MAX_AGENTS}.")
    names: dict[str, str] = {}
    everyone: list[Part] = [*existing, *new]
    for agent in everyone:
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
