"""A room is a work, so its id serves wherever a work's does."""

import asyncio
import mimetypes
from typing import Annotated

from fastapi import APIRouter, Path, Query
from pydantic import Field

from plait_coordinator.rules.model.limits import Budget, Routing
from plait_coordinator.rules.model.room import Message
from plait_coordinator.rules.model.split import Choice
from plait_coordinator.rules.shown import shapes, views
from plait_coordinator.store.projects import Project
from plait_coordinator.working import resolving
from plait_coordinator.working.drafts import Draft
from plait_coordinator.working.requests import NewWork
from plait_coordinator.working.rooms import Beginning, Version
from plait_proto.changes import File
from plait_proto.documents import Document
from plait_proto.ids import ID, HostId, ProjectId, work_of
from plait_proto.parts import Name
from plait_web.parameters import Core, Id, InProject, Text, relayed

router = APIRouter(tags=["rooms"])
Number = Annotated[int | None, Query(ge=0, description="A version's. Default: the latest.")]
Checkout = Annotated[
    HostId | None,
    Query(pattern=ID, description="Whose checkout a room with no changes follows. Default: the one it began on."),
]
Participant = Annotated[Name, Path()]
# A page gets an origin of its own, and can load nothing from anywhere.
_SANDBOX = (
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data:; font-src data:; form-action 'none'; frame-ancestors 'self'"
)


class NewRoom(Beginning):
    name: Name
    project: Annotated[ProjectId, Field(pattern=ID)] | None = Field(
        default=None, description="With none, it begins with no files, on a host of yours."
    )
    host: Annotated[HostId, Field(pattern=ID)] | None = None
    limits: Budget = Budget()


class Rule(Document):
    routing: Routing | None = Field(description="With null, the project's holds.")


class Restored(Document):
    version: int = Field(ge=0)


@router.get("/rooms")
def list_rooms(
    core: Core, project: InProject = None, name: Annotated[Name | None, Query()] = None
) -> list[shapes.Work]:
    """The open ones, the last spoken in first."""
    return list(map(views.view, core.rooms.all(project, name)))


@router.post("/rooms", status_code=201)
async def create_room(core: Core, new: NewRoom) -> shapes.Work:
    project = new.project or (await core.scratch(new.host)).id
    core = core if new.project else await core.afresh()
    work = NewWork(project=project, request=f"Room {new.name}", room=new.name, host=new.host, limits=new.limits)
    return views.view(await core.create_room(work, new))


@router.post("/hosts/{host}/scratch")
async def get_scratch_project(core: Core, host: Id) -> Project:
    """The project that holds the rooms with no repository, on a host of yours. It is made the first time."""
    return await core.scratch(HostId(host))


@router.post("/rooms/{work}/draft", status_code=201)
async def draft_from_room(core: Core, work: Id) -> Draft:
    """Its request is the last round with its answers, which the whole team can then read."""
    return await asyncio.to_thread(core.drafts.add, await core.rooms.as_draft(work))


@router.post("/rooms/{work}/rounds", status_code=201)
async def ask(core: Core, work: Id, message: Message, host: Checkout = None) -> shapes.Work:
    """From anyone but the driver, it waits among the room's `suggestions`."""
    checkout = await core.rooms.checkout(work, host)
    return views.view(await core.staffing(work, lambda: core.rooms.ask(work, message, checkout)))


@router.post("/rooms/{work}/suggestions/{suggestion}")
async def send_suggestion(core: Core, work: Id, suggestion: Id, host: Checkout = None) -> shapes.Work:
    checkout = await core.rooms.checkout(work, host)
    return views.view(await core.staffing(work, lambda: core.rooms.send(work, suggestion, checkout)))


@router.delete("/rooms/{work}/suggestions/{suggestion}")
def decline_suggestion(core: Core, work: Id, suggestion: Id) -> shapes.Work:
    return views.view(core.rooms.decline(work, suggestion))


@router.put("/rooms/{work}/participants/{name}")
async def seat(core: Core, work: Id, name: Participant, settings: Choice) -> shapes.Work:
    """Add a persona, a harness or a name of your own, or change its settings for the rounds to come."""
    return views.view(await core.staffing(work, lambda: core.rooms.seat(work, name, settings)))


@router.delete("/rooms/{work}/participants/{name}")
def unseat(core: Core, work: Id, name: Participant) -> shapes.Work:
    return views.view(core.rooms.unseat(work, name))


@router.put("/rooms/{work}/routing")
def set_routing(core: Core, work: Id, rule: Rule) -> shapes.Work:
    return views.view(core.rooms.route(work, rule.routing))


@router.put("/agents/{agent}/dropped")
def drop_answer(core: Core, agent: Id) -> shapes.Work:
    """Later rounds do not hear it. In the latest round, its changes are left out too."""
    return views.view(core.rooms.drop(work_of(agent), agent, True))


@router.delete("/agents/{agent}/dropped")
def keep_answer(core: Core, agent: Id) -> shapes.Work:
    return views.view(core.rooms.drop(work_of(agent), agent, False))


@router.get("/rooms/{work}/versions")
def list_versions(core: Core, work: Id) -> list[Version]:
    return core.rooms.versions(work)


@router.post("/rooms/{work}/versions", status_code=201)
def restore_version(core: Core, work: Id, which: Restored) -> shapes.Work:
    """Its files become a new version. A round that could not be combined is given up."""
    return views.view(core.rooms.restore(work, which.version))


@router.get("/rooms/{work}/diff", response_class=Text, status_code=200)
async def compare_versions(core: Core, work: Id, old: Annotated[int, Query(ge=0)], new: Number = None) -> Text:
    return await relayed(await core.rooms.diff(work, old, new))


@router.get("/rooms/{work}/files")
async def list_files(core: Core, work: Id, version: Number = None) -> list[File]:
    return await core.rooms.files(work, version)


@router.get("/rooms/{work}/file", response_class=Text, status_code=200)
async def get_file(core: Core, work: Id, path: Annotated[resolving.Path, Query()], version: Number = None) -> Text:
    """An image or a page comes as what it is, sandboxed. All else comes as text."""
    reply, kind = await relayed(await core.rooms.file(work, version, path)), mimetypes.guess_type(path)[0] or ""
    if kind.startswith("image/") or kind == "text/html":
        reply.headers["Content-Type"] = kind + "; charset=utf-8" * (kind == "text/html")
    reply.headers["Content-Security-Policy"] = _SANDBOX
    return reply
