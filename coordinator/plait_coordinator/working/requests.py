"""What people send to make and change works."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from plait_coordinator.rules.model.attaching import AttachmentIds
from plait_coordinator.rules.model.limits import Budget
from plait_coordinator.rules.model.planning import Supervision
from plait_coordinator.rules.model.split import AgentSpec, Branch, Choice
from plait_proto.documents import Document
from plait_proto.ids import COMMIT, ID, Commit, HostId, ProjectId
from plait_proto.parts import Name, Reference, Text, folded
from plait_proto.project_file import ProjectFile


class Split(Document):
    """As in a team file."""

    agents: list[AgentSpec] = []


class NewAgents(Choice):
    """Its settings are for agents that give none."""

    team: Split


class StartAgain(Choice):
    """Settings that are given replace the agent's. Another harness gets a summary in place of the conversation."""

    fresh: bool = Field(default=False, description="Start without its last checkpoint and its conversation.")
    host: Reference | None = Field(
        default=None, description="Run it there from now on. Naming a host of your own gives its consent to this work."
    )

    @property
    def changes(self) -> bool:
        return bool(self.model_dump(exclude_none=True, exclude={"fresh", "host"}))


class HandOff(Choice):
    """Its settings are for agents that give none."""

    text: Text | None = Field(default=None, description="What is to be done now. Default: finish the request.")
    team: Split | None = Field(default=None, description="Default: one agent.")


class NewPlan(Document):
    planner: Choice = Field(default=Choice(), description="Default: the work's settings.")
    spec: bool = Field(default=False, description="It writes a spec first, which needs an approval of its own.")


class NewWork(Choice):
    """Its settings are for agents that give none."""

    project: Annotated[ProjectId, Field(pattern=ID)] | None = Field(
        description="Only a preview may have none. In a preview, `host` need not have linked it yet."
    )
    request: Text
    attachments: AttachmentIds = []
    draft: Annotated[str, Field(pattern=ID)] | None = Field(
        default=None, description="It is deleted as the work is made, so it makes only one. Nothing is taken from it."
    )
    preset: Annotated[Name, BeforeValidator(folded)] | None = Field(
        default=None, description="Built in or saved. Default: implement-test-review, unless a team is given."
    )
    team: Split | None = None
    plan: NewPlan | None = Field(default=None, description="Have a planner propose the split, for you to approve.")
    room: Name | None = Field(default=None, description="Make it a room of this name, with no agents yet.")
    supervision: Supervision | None = Field(default=None, description="Have a verifier judge the result.")
    limits: Budget = Budget()
    host: Annotated[HostId, Field(pattern=ID)] | None = Field(
        default=None, description="The host that has the base, which agents prefer. Default: one of yours."
    )
    base: Annotated[Commit, Field(pattern=COMMIT)] | None = Field(
        default=None, description="Default: the commit that the host's checkout is at."
    )
    began_on: Branch | None = Field(default=None, description="The branch that the base is from.")
    branch: Branch | None = Field(default=None, description="Where its result is headed.")
    project_file: ProjectFile | None = Field(
        default=None, description="Default: the `plait.toml` in the host's checkout."
    )
    observer: bool | None = Field(default=None, description="Default: as the project's file says.")
    uncommitted: bool = Field(default=False, description="The base is a snapshot of uncommitted edits.")

    @model_validator(mode="after")
    def _one_split(self) -> Self:
        if len(given := [name for name in ("preset", "team", "plan", "room") if getattr(self, name)]) > 1:
            raise ValueError(f"give a {given[0]} or a {given[1]}, not both")
        if self.room and self.supervision:
            raise ValueError("a room has no verifier, as only people start its rounds")
        return self


class Resolution(Document):
    """One of the ways on that need no editing."""

    skip: Reference | None = None
    order: list[Reference] | None = Field(default=None, max_length=64)
    redo: Reference | None = None
    regenerate: Literal[True] | None = Field(default=None, description="Run the project's command for lock files.")

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give exactly one of skip, order, redo and regenerate")
        return self
