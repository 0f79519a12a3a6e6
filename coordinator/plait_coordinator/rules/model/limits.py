"""What agents may spend, and a project's rules for which may run where."""

from datetime import datetime
from fnmatch import fnmatchcase
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field

from plait_proto.documents import Document
from plait_proto.parts import MAX_AGENTS, Reference, folded

ITERATIONS = 3
MAX_ITERATIONS = 20
FORBIDDEN = "the project's policy allows only the"
Scope = Literal["agent", "work", "project"]
Measure = Literal["iterations", "attempts", "minutes", "tokens", "cost_usd"]
Names = Annotated[list[Annotated[Reference, BeforeValidator(folded)]], Field(max_length=1000)]


class Limits(Document):
    """What is null has no limit."""

    attempts: int | None = Field(default=None, ge=1, le=10**9)
    tokens: int | None = Field(default=None, ge=1, le=10**15, description="In and out.")
    cost_usd: float | None = Field(default=None, gt=0, le=10**9)


class AgentLimits(Limits):
    minutes: float | None = Field(
        default=None, gt=0, le=10**6, description="A work's since it began; an agent's in its attempts."
    )


class WorkLimits(AgentLimits):
    iterations: int | None = Field(default=None, ge=1, le=MAX_ITERATIONS, description="If supervised. Default: 3.")


class Budget(Document):
    agent: AgentLimits = Field(default=AgentLimits(), description="For each one.")
    work: WorkLimits = WorkLimits()


def _hyphenated(word: object) -> object:
    return folded(word.replace("_", "-")) if isinstance(word, str) else word


class Routing(Document):
    """Who takes a task for which no agent is named."""

    how: Annotated[Literal["fixed", "fallback", "fan-out"], BeforeValidator(_hyphenated)] = Field(
        description="The first; the first that is signed in and not limited; or all, which only a room can do."
    )
    agents: Names = Field(min_length=1, max_length=MAX_AGENTS, description="Personas or harnesses.")


class Policy(Budget):
    """A project's, which its admins set. A work can lower its limits, but not raise them."""

    harnesses: Names = Field(default=[], description="Those that may be used, with * as a wildcard. Empty for any.")
    models: Names = []
    hosts: Names = []
    project: Limits = Field(default=Limits(), description="For all its works, in each calendar month (UTC).")
    routing: Routing | None = None

    def forbids(self, what: Literal["harnesses", "models", "hosts"], name: str | None) -> str | None:
        """Why, if it does."""
        allowed = getattr(self, what)
        if not allowed or any(fnmatchcase((name or "").lower(), pattern) for pattern in allowed):
            return None
        return f"{FORBIDDEN} {what} {', '.join(allowed)}, not {name or 'the default'}"


class Spent(BaseModel):
    attempts: int = 0
    tokens: int = 0
    cost_usd: float = Field(default=0, description="As far as it was reported.")
    unpriced: int = Field(default=0, description="Attempts that ended without their cost being reported.")

    def plus(self, other: "Spent", sign: int = 1) -> "Spent":
        return Spent(**{name: amount + sign * getattr(other, name) for name, amount in self})

    def reaches(self, limits: Limits) -> list[Measure]:
        names: list[Measure] = ["attempts", "tokens", "cost_usd"]
        return [name for name in names if (limit := getattr(limits, name)) and getattr(self, name) >= limit]

    def may_exceed(self, limits: Limits) -> bool:
        """A cost is unknown, and nothing else bounds it."""
        return bool(limits.cost_usd and self.unpriced and not limits.tokens)


class Terms(BaseModel):
    """A project's policy, and what its works have spent under it."""

    policy: Policy = Policy()
    month: str = ""
    spent: Spent = Spent()

    def in_month(self, now: datetime) -> "Terms":
        return self if self.month == (month := f"{now:%Y-%m}") else Terms(policy=self.policy, month=month)

    @property
    def exhausted(self) -> list[str]:
        limits = self.policy.project
        return [*self.spent.reaches(limits), *["unknown"] * self.spent.may_exceed(limits)]


NO_TERMS = Terms()


class Reached(BaseModel):
    scope: Scope
    agent: str | None = None
    measure: Measure
    limit: float
    unknown: bool = Field(default=False, description="The cost is not known, so it may have been reached.")
    by_policy: bool = Field(default=False, description="Only an admin can raise it, in the project's policy.")

    def pauses(self, agent: str) -> bool:
        return self.agent in (None, agent) and self.measure not in ("attempts", "iterations")

    @property
    def reason(self) -> str:
        who = self.agent or f"the {self.scope}"
        amount = f"${self.limit:,.2f}" if self.measure == "cost_usd" else f"{self.limit:,.15g} {self.measure}"
        amount = amount.removesuffix("s") if self.limit == 1 else amount
        amount += " under the project's policy" * (self.by_policy and self.scope != "project")
        if self.unknown:
            return f"{who} is limited to {amount}, but a tool did not report its cost and no limit on tokens stands in"
        return f"{who} has reached its limit of {amount}"


Some = TypeVar("Some", bound=Limits)


def lowest(limits: Some, cap: Limits) -> Some:
    return limits.model_copy(
        update={name: min(filter(None, (n, getattr(limits, name))), default=None) for name, n in cap}
    )
