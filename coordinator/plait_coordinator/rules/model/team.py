"""Teams, their members, and the secrets by which members are known."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field

from plait_proto.ids import HostId, MemberId, ProjectId, TeamId


class Role(StrEnum):
    """From the least."""

    VIEWER = "viewer"
    COMMENTER = "commenter"
    EDITOR = "editor"
    ADMIN = "admin"

    def reaches(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


class Team(BaseModel):
    id: TeamId
    name: str


class Person(BaseModel):
    """A member, as a work or a host names them. Names do not change."""

    id: MemberId
    name: str


class Member(Person):
    team: TeamId
    role: Role
    email: str | None = Field(default=None, description="By which they sign in with OpenID Connect.")
    operator: bool = Field(default=False, description="The coordinator's own home acts as them. They can add teams.")
    removed: bool = False
    allowed: list[ProjectId] = Field(default=[], description="Projects whose code an admin has let them see.")
    linked: list[ProjectId] = Field(default=[], description="Projects that a host of theirs has linked.")
    through: HostId | None = Field(default=None, exclude=True)  # of a caller: the host that their secret goes with

    @property
    def person(self) -> Person:
        return Person(id=self.id, name=self.name)

    def sees_code(self, project: str) -> bool:
        return project in self.allowed or project in self.linked


# A token and a browser's session act as their member. An invitation and a link serve once, to get one of those.
# An account is no secret: it records who at an OpenID Connect provider first signed in with the member's address.
Purpose = Literal["token", "session", "invitation", "link", "account"]


class Secret(BaseModel):
    """All about it but the secret itself, of which only a digest is stored."""

    id: str
    purpose: Purpose
    member: MemberId
    name: str = ""
    host: HostId | None = Field(
        default=None, description="It was made by this host's commands, and is revoked with it."
    )
    of_host: bool = Field(default=False, description="It signs that host's commands in.")
    created_at: datetime
    expires_at: datetime | None = None
    used: bool = False

    def expired(self, now: datetime) -> bool:
        return self.expires_at is not None and self.expires_at <= now
