from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Header, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent

from plait_coordinator.rules.events import Entry
from plait_proto.ids import ID, WorkId
from plait_web.parameters import Core

router = APIRouter(prefix="/events", tags=["events"])
After = Annotated[int, Query(ge=0, lt=2**63, description="The cursor of the last event that was seen.")]
OfWork = Annotated[WorkId | None, Query(pattern=ID, description="Default: every event.")]


@router.get("")
def list_events(core: Core, after: After = 0, work: OfWork = None) -> list[Entry]:
    """A page of the ledger, oldest first. An empty page is its end."""
    return core.ledger.page(after, work)


@router.get("/live", response_class=EventSourceResponse)
async def follow_events(
    core: Core,
    after: After = 0,
    work: OfWork = None,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**63, description="Used in place of `after`.")] = None,
) -> AsyncIterator[ServerSentEvent]:
    """The ledger as server-sent events, with no gap and no repeat. Each event's id is its cursor."""
    async with aclosing(core.ledger.follow(after if last_event_id is None else last_event_id, work)) as entries:
        async for entry in entries:
            yield ServerSentEvent(data=entry, id=str(entry.cursor))
