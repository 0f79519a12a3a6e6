"""Whose work a host takes besides its owner's. The host keeps and enforces this; the coordinator plans by it."""

from pydantic import BaseModel, Field


class Grant(BaseModel, frozen=True):
    member: str = Field(default="", description="The id of the work's driver. Empty for anyone in the team.")
    project: str = Field(default="", description="Empty for any that the host has linked.")
    work: str = Field(default="", description="Set when it was given once, for this work.")

    def covers(self, other: "Grant") -> bool:
        return all(mine in ("", getattr(other, name)) for name, mine in self)


class Consent(BaseModel):
    grants: list[Grant] = []
    unconfined: bool = Field(default=False, description="Also where the host cannot confine.")

    def given(self, driver: str, project: str, work: str, confined: bool) -> bool:
        wanted = Grant(member=driver, project=project, work=work)
        return (confined or self.unconfined) and any(grant.covers(wanted) for grant in self.grants)
