from typing import Annotated

from fastapi import APIRouter, Query

from plait_coordinator.rules.shown import shapes, views
from plait_coordinator.working.plans import ApprovePlan, Comparison, Revise, ShownRevision
from plait_web.parameters import Core, Id

router = APIRouter(prefix="/works/{work}", tags=["plans"])
Number = Annotated[int, Query(ge=1)]


@router.get("/revisions")
async def list_revisions(core: Core, work: Id) -> list[ShownRevision]:
    """Of its spec and its plan, oldest first. To have the planner write another, guide it."""
    return await core.plans.revisions(work)


@router.post("/revisions", status_code=201)
def revise(core: Core, work: Id, new: Revise) -> shapes.Work:
    """An edit is a new revision."""
    return views.view(core.plans.revise(work, new))


@router.get("/revisions/diff")
async def compare_revisions(core: Core, work: Id, old: Number, new: Number) -> Comparison:
    return await core.plans.compare(work, old, new)


@router.post("/plan/preview")
async def preview_plan(core: Core, work: Id, how: ApprovePlan) -> shapes.Preview:
    """What approving the revision would start."""
    revision = await core.plans.to_approve(work, how.revision)
    return await core.staffing(work, lambda: core.plans.preview(work, revision, how))


@router.post("/plan/approval")
async def approve_plan(core: Core, work: Id, how: ApprovePlan) -> shapes.Work:
    """For a spec, the planner goes on to the plan. For a plan, its agents start."""
    revision = await core.plans.to_approve(work, how.revision)
    return views.view(await core.staffing(work, lambda: core.plans.approve(work, revision, how)))
