"""A work that begins with a planner, or ends with a verifier."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from plait_coordinator.rules.model.split import AgentSpec, Choice
from plait_proto.answers import Criteria, Spec
from plait_proto.documents import Document
from plait_proto.ids import ItemId

Stage = Literal["spec", "plan"]


class Revision(BaseModel):
    """Its content never changes. A planner's stays on hosts, and is copied here only when a person approves it."""

    number: int
    kind: Stage
    by: str
    at: datetime
    note: ItemId | None = None
    spec: Spec | None = None
    agents: list[AgentSpec] | None = None
    approved_by: str | None = None
    approved_at: datetime | None = None


class Planning(BaseModel):
    planner: Choice
    workers: Choice  # for the plan's agents, since a planner has no say in how they run
    revisions: list[Revision] = []

    @property
    def spec(self) -> Spec | None:
        return next((each.spec for each in self.revisions if each.spec and each.approved_by), None)


class Supervision(Document):
    verifier: Choice = Field(default=Choice(), description="Default: the work's settings.")
    criteria: Criteria = Field(default=[], description="Beside the spec's. With neither, the request is the one.")
