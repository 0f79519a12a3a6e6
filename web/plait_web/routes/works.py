import asyncio
from typing import Annotated

from fastapi import APIRouter, Header, Query
from pydantic import BaseModel, Field

from plait_coordinator.rules.model.split import Branch
from plait_coordinator.rules.people import queries
from plait_coordinator.rules.shown import shapes, views
from plait_coordinator.rules.shown.attention import Attention
from plait_coordinator.working.requests import NewAgents, NewWork, Resolution
from plait_coordinator.working.resolving import ByHand, Path, Sides
from plait_proto.documents import Document
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import COMMIT, ID, Commit, HostId
from plait_web.parameters import Before, Core, Id, InProject, Limit, Search, Text, relayed

router = APIRouter(tags=["works"])


class OnHost(Document):
    host: Annotated[HostId, Field(pattern=ID)]


class Applied(Document):
    commit: Annotated[Commit, Field(pattern=COMMIT)]
    branch: Branch | None = Field(default=None, description="If it only became this branch, the work stays open.")


class Folder(BaseModel):
    path: str


class Delivered(BaseModel):
    commit: Commit | None


@router.post("/works/preview")
async def preview_work(core: Core, new: NewWork) -> shapes.Preview:
    """Check a work and show its split. Nothing is created."""
    return await core.preview(new)


@router.post("/works", status_code=201)
async def create_work(
    core: Core,
    new: NewWork,
    idempotency_key: Annotated[
        str | None, Header(max_length=200, description="Requests with the same key make one work.")
    ] = None,
) -> shapes.Work:
    return views.view(await core.create(new, idempotency_key))


@router.get("/works")
def list_works(
    core: Core,
    project: InProject = None,
    status: Annotated[list[shapes.WorkStatus] | None, Query()] = None,
    before: Before = None,
    limit: Limit = 100,
    q: Search = "",
) -> list[shapes.Work]:
    """Newest first."""
    return list(map(views.view, core.works.newest(project, status or (), before, limit, q)))


@router.get("/attention")
async def list_attention(
    core: Core,
    project: InProject = None,
    limit: Limit = 1000,
    everyone: Annotated[bool, Query(description="Also what waits for others.")] = False,
) -> list[Attention]:
    """What waits for you, the most urgent first."""
    return await core.attention(project, limit, everyone)


@router.get("/works/{work}")
async def get_work(
    core: Core,
    work: Id,
    round: Annotated[int | None, Query(ge=1, description="As that one ended. Default: now.")] = None,
) -> shapes.Work:
    found = await asyncio.to_thread(core.works.get, work)
    return await core.reader.view(found, round)


@router.delete("/works/{work}")
def discard_work(core: Core, work: Id, confirm: bool = False) -> shapes.Work:
    """Delete the work's checkpoints, notes and copies on every host. Refused while an agent runs."""
    if not confirm:
        message = "Discarding deletes the work's checkpoints, notes and copies on every host."
        raise PlaitError(message, "Repeat with confirm=true.", Kind.NEEDS_PERSON)
    return views.view(core.works.discard(work))


@router.post("/works/{work}/agents", status_code=201)
async def add_agents(core: Core, work: Id, new: NewAgents) -> shapes.Work:
    return views.view(await core.staffing(work, lambda: core.works.add_agents(work, new)))


@router.get("/works/{work}/diff", response_class=Text, status_code=200)
async def get_result_diff(core: Core, work: Id, binary: bool = False) -> Text:
    """The combined result against the base, read from a host."""
    return await relayed(core.reader.diff(await asyncio.to_thread(core.works.get, work), None, binary))


@router.post("/works/{work}/deliveries")
async def deliver_result(core: Core, work: Id, to: OnHost) -> Delivered:
    """Bring the combined result into a host's store. Returns once it is there."""
    found = await asyncio.to_thread(core.works.get, work)
    item = queries.result(found)
    await core.takeover.deliver(found, item.id, to.host)
    return Delivered(commit=item.commit)


@router.post("/works/{work}/applied")
def note_applied(core: Core, work: Id, result: Applied) -> shapes.Work:
    """Record that this result is in a checkout, so that the work does not count as forgotten."""
    return views.view(core.works.note_applied(work, result.commit, result.branch))


@router.post("/works/{work}/resolution")
def resolve(core: Core, work: Id, how: Resolution) -> shapes.Work:
    """Leave a writer out, change the order, or send a writer back to redo its change."""
    return views.view(core.works.resolve(work, how))


@router.get("/works/{work}/conflict")
async def get_conflicted_file(core: Core, work: Id, path: Annotated[Path, Query()]) -> Sides:
    return await core.resolving.sides(work, path)


@router.post("/works/{work}/conflict")
async def resolve_by_hand(core: Core, work: Id, how: ByHand) -> shapes.Work:
    """Take these files as the resolution, and go on combining."""
    return views.view(await core.resolving.resolve(work, how))


@router.post("/works/{work}/by-hand")
async def open_conflict(core: Core, work: Id, on: OnHost) -> Folder:
    """A folder on the host in which to resolve the conflict. Asked again, it gives the same one."""
    return Folder(path=await core.takeover.open_conflict(work, on.host))


@router.post("/works/{work}/by-hand/done")
async def close_conflict(core: Core, work: Id, on: OnHost) -> shapes.Work:
    """Take that folder's files as the resolution, and go on combining."""
    return views.view(await core.takeover.close_conflict(work, on.host))
