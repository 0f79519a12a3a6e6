import asyncio
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from plait_coordinator.rules.model.split import Choice
from plait_coordinator.rules.shown import shapes, views
from plait_coordinator.working.requests import HandOff
from plait_proto.documents import Document
from plait_proto.ids import work_of
from plait_proto.parts import Reference
from plait_web.parameters import Core, Id

router = APIRouter(tags=["rounds"])


class Weighing(Choice):
    """Its settings are those of the agent that does it."""

    contest: Reference | None = Field(default=None, description="Default: the first that is undecided.")


class Preferred(Document):
    attempt: int = Field(ge=1)


@router.get("/works/{work}/rounds")
async def list_rounds(
    core: Core,
    work: Id,
    before: Annotated[int | None, Query(ge=1, description="A round's number. Default: up to the latest.")] = None,
    limit: Annotated[int, Query(ge=1, le=50)] = 20,
) -> list[shapes.Round]:
    """The last so many, oldest first, with each agent's report."""
    return await core.reader.rounds(await asyncio.to_thread(core.works.get, work), before, limit)


@router.post("/works/{work}/hand-off", status_code=201)
async def hand_off(core: Core, work: Id, how: HandOff) -> shapes.Work:
    """New agents go on from a work that has ended: from its files, and its goal, decisions and what is left."""
    return views.view(await core.staffing(work, lambda: core.works.hand_off(work, how)))


@router.post("/works/{work}/judge", status_code=201)
async def judge_rivals(core: Core, work: Id, how: Weighing) -> shapes.Work:
    """An agent ranks them, with their names hidden and their order shuffled. It chooses nothing."""
    return views.view(await core.staffing(work, lambda: core.works.weigh(work, how.contest, False, how)))


@router.post("/works/{work}/merge", status_code=201)
async def merge_rivals(core: Core, work: Id, how: Weighing) -> shapes.Work:
    """An agent makes one answer or change of them all, which is then the winner."""
    return views.view(await core.staffing(work, lambda: core.works.weigh(work, how.contest, True, how)))


@router.post("/agents/{agent}/choose")
def choose_rival(core: Core, agent: Id) -> shapes.Work:
    """Its rivals are left out, and the work goes on with it."""
    return views.view(core.works.choose(work_of(agent), agent))


@router.post("/agents/{agent}/prefer")
def prefer_attempt(core: Core, agent: Id, which: Preferred) -> shapes.Work:
    """Choose which of its finished attempts counts."""
    return views.view(core.works.prefer(work_of(agent), agent, which.attempt))
