import asyncio
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from plait_coordinator.access import INVITATION_LIFE
from plait_coordinator.rules.fleet import Host
from plait_proto.documents import Document
from plait_proto.v1 import host_pb2 as pb
from plait_web.parameters import Core

router = APIRouter(tags=["hosts"])


class NewInvitation(Document):
    local: bool = Field(default=False, description="For a host on the coordinator's own machine.")


class Invitation(BaseModel):
    code: str
    address: str
    loopback: bool = Field(description="Only the coordinator's own machine can use the code.")
    expires_in: int = Field(description="Seconds.")


@router.get("/hosts")
async def list_hosts(
    core: Core, probe: Annotated[bool, Query(description="Have each host check its harnesses first.")] = False
) -> list[Host]:
    if probe:
        await core.refresh_offers(list(core.relay.connections), pb.Probes(all=True))
    return await asyncio.to_thread(core.hosts.all)


@router.post("/invitations", status_code=201)
def invite_host(core: Core, new: NewInvitation | None = None) -> Invitation:
    """A single-use code for `plait host join`."""
    local = bool(new and new.local)
    code = core.invite(core.settings.local_address if local else None)
    seconds = int(INVITATION_LIFE.total_seconds())
    return Invitation(
        code=str(code), address=code.address, loopback=local or core.settings.loopback, expires_in=seconds
    )
