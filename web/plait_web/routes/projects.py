import asyncio

from fastapi import APIRouter

from plait_coordinator.store.projects import Project
from plait_coordinator.team.projects import Clone, Link, Marks
from plait_proto.ids import ProjectId
from plait_web.parameters import Core, Id

router = APIRouter(prefix="/projects", tags=["projects"])


@router.get("")
def list_projects(core: Core) -> list[Project]:
    return core.projects.all()


@router.post("/search")
def search_projects(core: Core, clone: Marks) -> list[Project]:
    """The project that a clone belongs to, if there is one."""
    return core.projects.search(clone)


@router.post("")
def find_or_create_project(core: Core, clone: Clone) -> Project:
    return core.projects.find_or_create(clone)


@router.put("/{project}/hosts/{host}")
async def link_project(core: Core, project: Id, host: Id, link: Link) -> Project:
    """Record that a host of yours has a checkout. Unless you may see the code already, a linked host checks that."""
    return await core.projects.link(ProjectId(project), await asyncio.to_thread(core.hosts.own, host), link)
