import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from plait_coordinator.rules.model.fleet import Host
from plait_coordinator.rules.shown.actions import ListedHost, of_host
from plait_coordinator.team.hosting import ConsentChange
from plait_proto.v1 import host_pb2 as pb
from plait_web.parameters import Core, Id

router = APIRouter(prefix="/hosts", tags=["hosts"])


@router.get("")
async def list_hosts(
    core: Core, probe: Annotated[bool, Query(description="Have each host check its harnesses first.")] = False
) -> list[ListedHost]:
    if probe:
        await core.hosts.probe()
    return [of_host(core.me, host) for host in await asyncio.to_thread(core.hosts.all)]


@router.post("/{host}/refresh")
async def refresh_host(core: Core, host: Id) -> Host:
    """Have a host of yours read its configuration again."""
    await core.hosts.refresh([(await asyncio.to_thread(core.hosts.own, host)).id], pb.Probes())
    return await asyncio.to_thread(core.hosts.get, host)


@router.post("/{host}/consent")
async def change_consent(core: Core, host: Id, change: ConsentChange) -> Host:
    """Say whose work a host of yours takes. Its agents use the accounts that are signed in there."""
    return await core.hosts.consent(host, change)


@router.put("/{host}/draining")
def drain_host(core: Core, host: Id) -> Host:
    """Give it no new attempts. Those that run there go on."""
    return core.hosts.drain(host, True)


@router.delete("/{host}/draining")
def undrain_host(core: Core, host: Id) -> Host:
    return core.hosts.drain(host, False)


@router.delete("/{host}")
def revoke_host(core: Core, host: Id) -> Host:
    """Cut its connection for good, and revoke the token of its commands. Its attempts are lost."""
    return core.hosts.revoke(host)
