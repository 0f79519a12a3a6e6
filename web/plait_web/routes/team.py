from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from plait_coordinator.coordinator import Coordinator
from plait_coordinator.rules.model.team import Member, Role, Secret, Team
from plait_coordinator.rules.shown import actions
from plait_coordinator.rules.shown.shapes import Can
from plait_coordinator.team.access import INVITATION_LIFE
from plait_coordinator.team.members import MemberChange, NewInvitation, NewMember, NewTeam, NewToken
from plait_proto.parts import Name
from plait_web.parameters import Core, Id, Whole

router = APIRouter(tags=["team"])


class Me(BaseModel):
    member: Member
    team: Team
    can: Can = Field(description="`create` and `administer`, each with why you may not, or null.")
    cursor: int = Field(description="The ledger's newest.")


class Invitation(BaseModel):
    code: str
    member: str
    role: Role
    address: str
    loopback: bool = Field(description="Only the coordinator's own machine can use the code.")
    expires_in: int = Field(description="Seconds.")


class Issued(Secret):
    token: str = Field(description="It is not shown again.")


@router.get("/me")
def get_me(core: Core) -> Me:
    return Me(member=core.me, team=core.members.team(), can=actions.of_member(core.me), cursor=core.ledger.cursor())


@router.post("/teams", status_code=201)
def add_team(core: Core, coordinator: Whole, new: NewTeam) -> Invitation:
    """Another team on this coordinator, which sees nothing of yours. Gives a join code for its first admin."""
    return _invitation(coordinator, *core.members.add_team(new), local=False)


@router.post("/invitations", status_code=201)
def invite_host(core: Core, coordinator: Whole, new: NewInvitation | None = None) -> Invitation:
    """A single-use code for `plait host join`. Only an admin can make one for someone else."""
    new = new or NewInvitation()
    return _invitation(coordinator, *core.members.invite(new), local=new.local)


@router.get("/members")
def list_members(core: Core) -> list[Member]:
    return core.members.all()


@router.post("/members", status_code=201)
def add_member(core: Core, new: NewMember) -> Member:
    return core.members.add(new)


@router.patch("/members/{member}")
def change_member(core: Core, member: Name, change: MemberChange) -> Member:
    return core.members.change(member, change)


@router.delete("/members/{member}")
def remove_member(core: Core, member: Name) -> Member:
    """Their tokens and hosts are revoked, and the agents of works that they drive are stopped."""
    return core.members.remove(member)


@router.put("/members/{member}/code/{project}")
def allow_code(core: Core, member: Name, project: Id) -> Member:
    """Let them see a project's code, though no host of theirs has linked it."""
    return core.members.allow(member, project, True)


@router.delete("/members/{member}/code/{project}")
def disallow_code(core: Core, member: Name, project: Id) -> Member:
    """They still see it for as long as a host of theirs has linked it."""
    return core.members.allow(member, project, False)


@router.get("/tokens")
def list_tokens(core: Core, member: Annotated[Name | None, Query(description="Default: you.")] = None) -> list[Secret]:
    """Tokens, browser sessions, and join codes and links that could still be used."""
    return core.members.tokens(member)


@router.post("/tokens", status_code=201)
def create_token(core: Core, new: NewToken) -> Issued:
    """It acts as you."""
    secret, token = core.members.new_token(new)
    return Issued(**dict(secret), token=token)


@router.delete("/tokens/{token}")
def revoke_token(core: Core, token: Id) -> Secret:
    return core.members.revoke_token(token)


def _invitation(coordinator: Coordinator, member: Member, secret: str, local: bool) -> Invitation:
    code = coordinator.join_code(secret, local)
    return Invitation(
        code=str(code),
        member=member.name,
        role=member.role,
        address=code.address,
        loopback=code.loopback,
        expires_in=int(INVITATION_LIFE.total_seconds()),
    )
