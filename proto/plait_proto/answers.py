"""What planners, verifiers and judges answer. It is a model's data: only these keys are taken, each checked."""

import json
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from plait_proto.documents import Document, explain
from plait_proto.errors import invalid
from plait_proto.parts import MAX_AGENTS, Part, Text, folded, validated
from plait_proto.project_file import Line
from plait_proto.v1 import host_pb2 as pb

MAX_CRITERIA = 50
Point = Annotated[Text, Field(max_length=5000)]
Prose = Annotated[str, Field(max_length=20_000)]
Criteria = Annotated[list[Point], Field(max_length=MAX_CRITERIA)]


def _section(title: str, body: str | Iterable[str]) -> str:
    text = body if isinstance(body, str) else "\n".join(f"{n}. {line}" for n, line in enumerate(body, 1))
    return f"## {title}\n\n{text.strip()}\n\n" if text.strip() else ""


class Spec(Document):
    goals: list[Point] = Field(min_length=1, max_length=50)
    scope: Prose = ""
    criteria: Criteria = Field(min_length=1, description="Of acceptance.")
    impact: Prose = ""
    breakdown: list[Point] = Field(default=[], max_length=50)

    def words(self) -> str:
        titles = "Goals", "Scope", "Acceptance criteria", "Impact", "Breakdown"
        return "".join(map(_section, titles, dict(self).values()))


def part_in_words(part: Part, *more: str) -> str:
    lists = ("After", part.after), ("Allowed paths", part.allowed_paths)
    facts = [*(f"- {title}: {', '.join(each)}" for title, each in lists if each), *(f"- {line}" for line in more)]
    return _section(f"{part.name} ({part.responsibility})", "\n".join([*facts, "", part.brief]))


class PlannedPart(Part):
    allowed_paths: list[Line] = Field(default=[], max_length=200)

    @field_validator("allowed_paths")
    @classmethod
    def _inside(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            if re.search(r"^\s*!?([/~\\]|[A-Za-z]:|\$\w+/)|(^|[!/\\])(\.\.|\.git)([/\\]|$)", pattern):
                raise ValueError(f"{pattern[:80]!r} is outside the repository's files: give a path from its root")
        return patterns


class Plan(Document):
    agents: list[PlannedPart] = Field(min_length=2, max_length=MAX_AGENTS)

    @model_validator(mode="after")
    def _a_split(self) -> Self:
        self.agents = validated(self.agents)
        if not any(agent.writer for agent in self.agents):
            raise ValueError("no agent writes: at least one must implement, test or document")
        return self

    def words(self) -> str:
        return "".join(map(part_in_words, self.agents))


class Finding(Document):
    met: bool
    evidence: Point


class Verification(Document):
    criteria: list[Finding] = Field(max_length=MAX_CRITERIA)
    decision: Annotated[Literal["accept", "iterate", "person"], BeforeValidator(folded)]
    agents: list[Line] = Field(default=[], max_length=64)
    summary: Prose = ""

    def conclusion(self, duty: pb.Duty) -> pb.Conclusion:
        if len(self.criteria) != len(duty.criteria):
            raise invalid(f"criteria: there are {len(self.criteria)}, and there must be {len(duty.criteria)}.")
        met = [each.met for each in self.criteria]
        if self.decision == "accept" and (duty.checks_fail or not all(met)):
            raise invalid(f"It accepts, although {'a criterion is not met' if not all(met) else 'a check fails'}.")
        picks = _among(self.agents, duty.choices) if self.decision == "iterate" else []
        return pb.Conclusion(decision=self.decision, met=met, picks=picks)

    def words(self, criteria: Iterable[str]) -> str:
        pairs = zip(criteria, self.criteria, strict=True)
        found = (f"{'Met' if each.met else 'NOT MET'}: {text}\n   {each.evidence}" for text, each in pairs)
        return f"Decision: {self.decision}\n\n{_section('Criteria', found)}{_section('Summary', self.summary)}"


class Ranking(Document):
    order: list[Line] = Field(max_length=64)
    reasons: Prose

    def conclusion(self, duty: pb.Duty) -> pb.Conclusion:
        if sorted(picks := _among(self.order, duty.choices)) != sorted(duty.choices):
            raise invalid(f"order: it must name each of {', '.join(duty.choices)} once.")
        return pb.Conclusion(picks=picks)

    def words(self) -> str:
        return _section("Ranking", self.order) + _section("Reasons", self.reasons)


_MODELS: dict[str, type[Spec | Plan | Verification | Ranking]] = {
    "spec": Spec,
    "plan": Plan,
    "verify": Verification,
    "judge": Ranking,
}


def take(duty: pb.Duty, report: str) -> tuple[str, str, pb.Conclusion | None]:
    """The answer in a report: as JSON, in words, and what the coordinator is told of it."""
    try:
        answer = _MODELS[duty.kind].model_validate(_data(report))
    except ValidationError as error:
        raise invalid(explain(error.errors())) from None
    conclusion = answer.conclusion(duty) if isinstance(answer, Verification | Ranking) else None
    words = answer.words(duty.criteria) if isinstance(answer, Verification) else answer.words()
    return answer.model_dump_json(), words.strip(), conclusion


def _data(report: str) -> Any:
    """The whole report, or else its last fenced block."""
    report = report.lstrip("\ufeff")
    with suppress(ValueError, RecursionError):
        return _parsed(report)
    # A block that is never closed takes the rest, so no part of a report is searched twice.
    blocks = re.findall(r"^ *(`{3,})\w* *\r?\n(.*?)(?:^ *\1[ \t\r]*$|\Z)", report, re.MULTILINE | re.DOTALL)
    try:
        return _parsed(blocks[-1][1] if blocks else report)
    except (ValueError, RecursionError) as error:
        raise invalid(f"It holds no JSON object, alone or in its last fenced block ({error}).") from None


def _parsed(text: str) -> Any:
    # A planner may well write a team file.
    team_file = re.search(r"^[ \t]*\[\[", text, re.MULTILINE) and not text.lstrip().startswith("{")
    return tomllib.loads(text) if team_file else json.loads(text)


def _among(names: list[str], choices: Iterable[str]) -> list[str]:
    known = {choice.lower(): choice for choice in choices}
    if unknown := [name for name in names if name.strip().lower() not in known]:
        raise invalid(f"{unknown[0][:80]!r} is none of {', '.join(known.values())}.")
    return [known[name.strip().lower()] for name in names]
