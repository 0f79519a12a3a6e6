"""What a team does around a work: who drives it, comments, and proposed guidance."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from plait_coordinator.reviewing.review import NewComment
from plait_coordinator.rules.model.split import MAX_COMMENT
from plait_coordinator.rules.shown import shapes, views
from plait_proto.documents import Document
from plait_proto.ids import work_of
from plait_proto.parts import Name, Text
from plait_web.parameters import Core, Id

router = APIRouter(tags=["discussion"])


class Driver(Document):
    member: Name


class Batch(Document):
    numbers: list[int] | None = Field(
        default=None, max_length=2000, description="Default: all of yours that are unsent."
    )


class Wording(Document):
    text: Text | None = Field(default=None, description="What the agent gets in place of the proposal's own words.")


class Refusal(Document):
    reason: Annotated[str, Field(max_length=MAX_COMMENT)] | None = None


@router.put("/works/{work}/driver")
async def hand_over(core: Core, work: Id, to: Driver) -> shapes.Work:
    """Naming someone else offers it to them. Naming yourself takes that offer or, for an admin, takes the work over.

    Its agents then leave the hosts whose owners have not agreed to the new driver.
    """
    return views.view(await core.hand_over(work, to.member))


@router.delete("/works/{work}/driver/offer")
def end_offer(core: Core, work: Id) -> shapes.Work:
    """Turn an offer down, or take it back."""
    return views.view(core.works.hand_over(work, None))


@router.get("/works/{work}/comments")
async def list_comments(core: Core, work: Id) -> list[shapes.Comment]:
    return await core.review.comments(work)


@router.post("/works/{work}/comments", status_code=201)
async def add_comment(core: Core, work: Id, new: NewComment) -> shapes.Comment:
    return await core.review.comment(work, new)


@router.post("/works/{work}/comments/send")
def send_comments(core: Core, work: Id, batch: Batch | None = None) -> shapes.Work:
    """Comments on lines go to the agents that wrote them: as guidance from the driver, and otherwise as proposals."""
    return views.view(core.review.send(work, batch.numbers if batch else None))


@router.post("/proposals/{proposal}/accept")
def accept_proposal(core: Core, proposal: Id, how: Wording | None = None) -> shapes.Work:
    return views.view(core.works.accept(work_of(proposal), proposal, how.text if how else None))


@router.post("/proposals/{proposal}/decline")
def decline_proposal(core: Core, proposal: Id, how: Refusal | None = None) -> shapes.Work:
    return views.view(core.works.decline(work_of(proposal), proposal, how.reason if how else None))
