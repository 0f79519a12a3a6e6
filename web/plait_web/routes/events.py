from typing import Annotated

from fastapi import APIRouter, Header, Query, Request
from fastapi.responses import StreamingResponse

from plait_coordinator.rules.shown.events import Entry
from plait_proto.ids import ID, WorkId
from plait_proto.parts import Name
from plait_web.parameters import Core, Stream

router = APIRouter(tags=["events"])
_EVENTS = "text/event-stream"
After = Annotated[int, Query(ge=0, lt=2**63, description="The cursor of the last event that was seen.")]
OfWork = Annotated[WorkId | None, Query(pattern=ID, description="Default: every event.")]


@router.get("/events")
def list_events(core: Core, after: After = 0, work: OfWork = None) -> list[Entry]:
    """A page of the ledger, oldest first. An empty page is its end."""
    return core.ledger.page(after, work and core.works.get(work).id)


@router.get("/audit")
def list_audit(
    core: Core,
    before: Annotated[int | None, Query(ge=1, lt=2**63, description="The last cursor of the page before.")] = None,
    work: OfWork = None,
    member: Name | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> list[Entry]:
    """The ledger's entries for what members did, newest first."""
    return core.ledger.audit(before, work and core.works.get(work).id, member, limit)


@router.get("/events/live", response_class=StreamingResponse, responses={200: {"content": {_EVENTS: {}}}})
def follow_events(
    request: Request,
    core: Core,
    after: After = 0,
    work: OfWork = None,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**63, description="Used in place of `after`.")] = None,
) -> StreamingResponse:
    """The ledger as server-sent events, with no gap and no repeat. Each event's id is its cursor."""
    if work:
        core.works.get(work)

    # FastAPI's own event stream fails when a client leaves between two events, and writes each event by itself.
    body = request.app.state.feeds.follow(core.me.team, work, after if last_event_id is None else last_event_id)
    return Stream(body, media_type=_EVENTS, headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
