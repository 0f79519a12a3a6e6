"""From a combined result to a pull request."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from plait_coordinator.reviewing.marking import MarksChange
from plait_coordinator.reviewing.publishing import How, Publish, Whither
from plait_coordinator.reviewing.review import Exact, Looked, NewVerdict, Remark
from plait_coordinator.rules.shown import shapes, views
from plait_proto.changes import Changes
from plait_proto.documents import Document
from plait_proto.ids import work_of
from plait_proto.parts import Reference
from plait_proto.publishing import Feedback, Plan, Published
from plait_web.parameters import Core, Id, Text, relayed
from plait_web.routes.works import OnHost

router = APIRouter(tags=["review"])


class TheResult(Document):
    commit: Exact = Field(description="The result that you have looked at. It is refused if there is another by now.")


class Accept(TheResult):
    override: Remark | None = Field(default=None, description="Why it is accepted against failing checks or a review.")


class Fix(Document):
    agent: Reference | None = Field(default=None, description="Default: the writers whom each fault concerns.")


class Issue(OnHost):
    url: str = Field(pattern=r"^https?://[^\x00-\x20]{1,2000}$")


class FromIssue(BaseModel):
    request: str


@router.get("/works/{work}/changes")
async def list_changes(
    core: Core,
    work: Id,
    agent: Annotated[Reference | None, Query(description="Default: the combined result.")] = None,
    path: Annotated[list[str] | None, Query(max_length=200, description="Default: every file.")] = None,
    hunks: bool = False,
    new_only: Annotated[bool, Query(description="Only what has changed since you last looked.")] = False,
) -> Changes:
    """A diff as data, in which each file and hunk names the agents that wrote it."""
    return await core.review.changes(work, agent, path or [], hunks, new_only)


@router.put("/works/{work}/looked", status_code=204)
def note_look(core: Core, work: Id, look: Looked) -> None:
    """Record the state of a diff that you have looked at."""
    core.review.looked(work, look)


@router.get("/works/{work}/read")
def list_read_marks(core: Core, work: Id) -> list[str]:
    """The keys of the files and hunks that you have marked as read."""
    return core.read_marks.get(work)


@router.patch("/works/{work}/read")
def change_read_marks(core: Core, work: Id, change: MarksChange) -> list[str]:
    return core.read_marks.change(work, change)


@router.post("/agents/{agent}/verdict")
def judge_agent(core: Core, agent: Id, new: NewVerdict) -> shapes.Work:
    return views.view(core.review.judge(work_of(agent), agent, new))


@router.get("/runs/{run}/log", response_class=Text, status_code=200)
async def get_run_log(core: Core, run: Id, follow: bool = False) -> Text:
    """Of setup and checks, as a transcript."""
    return await relayed(core.reader.log(await asyncio.to_thread(core.works.get, work_of(run)), run, follow))


@router.post("/works/{work}/checks")
def check_again(core: Core, work: Id) -> shapes.Work:
    """Run again what has failed."""
    return views.view(core.review.check_again(work))


@router.post("/works/{work}/fix")
def fix(core: Core, work: Id, how: Fix | None = None) -> shapes.Work:
    """Send findings, failed checks and the forge's comments to the writers. What was built on them runs again."""
    return views.view(core.review.fix(work, how.agent if how else None))


@router.put("/works/{work}/approval")
def approve(core: Core, work: Id, result: TheResult) -> shapes.Work:
    return views.view(core.review.approve(work, result.commit))


@router.delete("/works/{work}/approval")
def withdraw_approval(core: Core, work: Id) -> shapes.Work:
    return views.view(core.review.approve(work, None))


@router.put("/works/{work}/acceptance")
def accept(core: Core, work: Id, how: Accept) -> shapes.Work:
    return views.view(core.review.accept(work, how.commit, how.override))


@router.post("/works/{work}/publication/plan")
async def plan_publication(core: Core, work: Id, how: How) -> Plan:
    """The account, the branch, the title and the body. Nothing is pushed."""
    return await core.publishing.plan(work, how)


@router.put("/works/{work}/publication")
async def publish(core: Core, work: Id, how: Publish) -> Published:
    """Push the accepted result, and open its one pull request or update it."""
    return await core.publishing.publish(work, how)


@router.get("/works/{work}/publication")
async def get_feedback(core: Core, work: Id) -> Feedback:
    """The pull request's state, failing CI and review comments, from its forge."""
    return await core.publishing.feedback(work)


@router.post("/works/{work}/update")
async def update_work(core: Core, work: Id, whither: Whither) -> shapes.Work:
    """Bring the work up to date with its target branch. The result is then a new one, to check and approve."""
    return views.view(await core.publishing.update(work, whither))


@router.post("/works/{work}/close")
def close_work(core: Core, work: Id) -> shapes.Work:
    """As discarding, for a work whose result has been published or applied."""
    return views.view(core.works.discard(work, closing=True))


@router.post("/projects/{project}/issue")
async def read_issue(core: Core, project: Id, issue: Issue) -> FromIssue:
    """A request made of a forge's issue, read with your host's sign-in."""
    return FromIssue(request=await core.publishing.issue(project, issue.host, issue.url))
