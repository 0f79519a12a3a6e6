from fastapi import APIRouter

from plait_coordinator.projects import Clone, Link, Marks
from plait_coordinator.store.records import Project
from plait_proto.ids import HostId, ProjectId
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
def link_project(core: Core, project: Id, host: Id, link: Link) -> Project:
    """Record that the host has a checkout of the project. Where it is stays on that host."""
    return core.projects.link(ProjectId(project), HostId(host), link)
