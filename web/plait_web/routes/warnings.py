from fastapi import APIRouter

from plait_coordinator.rules.shown import shapes, views
from plait_proto.documents import Document
from plait_proto.ids import ProjectId
from plait_web.parameters import Core, Id, InProject

router = APIRouter(tags=["warnings"])


class Switch(Document):
    on: bool


@router.get("/warnings")
async def list_warnings(core: Core, project: InProject = None) -> list[shapes.WorkWarning]:
    """Of open works, the newest work's first. One that is about two works comes once."""
    return await core.warnings(project)


@router.get("/projects/{project}/claims")
async def list_claims(core: Core, project: Id) -> list[shapes.Claim]:
    """Which files each writer of the project's open works has changed so far."""
    return await core.claims(ProjectId(project))


@router.put("/works/{work}/observer")
def set_observer(core: Core, work: Id, switch: Switch) -> shapes.Work:
    """Off, it tells agents nothing and puts nothing in Attention. Warnings stay."""
    return views.view(core.works.set_observer(work, switch.on))
