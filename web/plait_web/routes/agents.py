import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from plait_coordinator.desk import Desk
from plait_coordinator.rules.model.attempt import Attempt
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import queries
from plait_coordinator.rules.shown import shapes
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import work_of
from plait_web.parameters import AttemptNumber, Before, Core, Id, InProject, Limit, Text, relayed
from plait_web.routes.works import Delivered, OnHost

router = APIRouter(prefix="/agents", tags=["agents"])
Tail = Annotated[
    int, Query(ge=0, lt=2**31, description="Only about so many bytes, after an event of the kind `earlier`.")
]


@router.get("")
def list_agents(core: Core, project: InProject = None, before: Before = None, limit: Limit = 100) -> list[shapes.Agent]:
    """The agents of open works, the newest work's first."""
    works = core.reader.listed(core.works.newest(project, shapes.OPEN, before, limit))
    return [agent for work in works for agent in work.agents if not agent.carries]


@router.get("/{agent}")
async def get_agent(core: Core, agent: Id) -> shapes.Agent:
    work = await asyncio.to_thread(core.works.get, work_of(agent))
    return among(await core.reader.view(work, len(work.around(agent).rounds)), agent)


@router.get("/{agent}/transcript", response_class=Text, status_code=200)
async def get_transcript(
    core: Core, agent: Id, attempt: AttemptNumber = None, follow: bool = False, tail: Tail = 0
) -> Text:
    """One JSON event on each line. With `follow`, it streams until the attempt ends."""
    return await relayed(core.reader.transcript(*await _attempt(core, agent, attempt), follow, tail))


@router.get("/{agent}/report", response_class=Text, status_code=200)
async def get_report(core: Core, agent: Id, attempt: AttemptNumber = None) -> Text:
    return await relayed(core.reader.report(*await _attempt(core, agent, attempt)))


@router.get("/{agent}/prompt", response_class=Text, status_code=200)
async def get_prompt(core: Core, agent: Id, attempt: AttemptNumber = None) -> Text:
    """What an attempt that has ended began with."""
    return await relayed(core.reader.report(*await _attempt(core, agent, attempt), prompt=True))


@router.get("/{agent}/diff", response_class=Text, status_code=200)
async def get_agent_diff(core: Core, agent: Id, attempt: AttemptNumber = None, binary: bool = False) -> Text:
    """An attempt's own change. Until it has ended, as of its newest rolling checkpoint."""
    return await relayed(core.reader.diff(*await _attempt(core, agent, attempt), binary))


@router.post("/{agent}/deliveries")
async def deliver_checkpoint(core: Core, agent: Id, to: OnHost, attempt: AttemptNumber = None) -> Delivered:
    """Bring an attempt's checkpoint into a host's store. Returns once it is there."""
    work, found = await _attempt(core, agent, attempt)
    item = core.reader.checkpoint(work, found)
    await core.takeover.deliver(work, item.id, to.host)
    return Delivered(commit=item.commit)


async def _attempt(core: Desk, agent: str, number: int | None) -> tuple[Work, Attempt]:
    work = (await asyncio.to_thread(core.works.get, work_of(agent))).around(agent)
    return work, queries.attempt(work, agent, number)


def among(work: shapes.Work, id: str) -> shapes.Agent:
    for agent in work.agents:
        if agent.id == id:
            return agent
    raise PlaitError(f"There is no agent {id!r}.", "List them with `plait agents`.", Kind.NOT_FOUND)
