from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, Field

from plait_coordinator.rules.model.attaching import AttachmentIds
from plait_coordinator.rules.model.attempt import Reply
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.shown import shapes, views
from plait_coordinator.working.requests import StartAgain
from plait_proto.documents import Document
from plait_proto.ids import work_of
from plait_proto.parts import Reference, Text
from plait_web.parameters import Core, Id
from plait_web.routes.agents import among
from plait_web.routes.works import OnHost

router = APIRouter(prefix="/agents/{agent}", tags=["steering"])


class Words(Document):
    text: Text


class NewGuidance(Words):
    attachments: AttachmentIds = []


class Destination(Document):
    host: Reference = Field(description="Its name or id.")


class Deferral(Document):
    after: Reference = Field(description="Another writer of the work.")


class ToAnAsk(Document):
    id: Reference | None = Field(default=None, description="Which ask. It can be left out if there is only one.")


class Allow(ToAnAsk):
    always: bool = Field(default=False, description="Also allow the like, in this project on that host.")


class Deny(ToAnAsk):
    reason: Annotated[str, Field(max_length=10_000)] = ""


class Answer(ToAnAsk, Words):
    pass


class Done(OnHost):
    person: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,100}$")]


class Conversation(BaseModel):
    host: str
    harness: str
    state: str


class Opened(BaseModel):
    path: str
    conversation: Conversation | None


class Edited(BaseModel):
    files: int
    counted: bool = Field(description="False for a reader, or if the agent has moved on. The copy is then kept.")


def _shown(work: Work, agent: str) -> shapes.Agent:
    return among(views.view(work.around(agent)), agent)


@router.post("/stop")
async def stop_agent(core: Core, agent: Id) -> shapes.Agent:
    """Returns once its processes are gone and its files are checkpointed, unless its host is away."""
    return _shown(await core.stop(work_of(agent), agent), agent)


@router.post("/start")
async def start_agent(core: Core, agent: Id, how: StartAgain | None = None) -> shapes.Agent:
    """Start Again. What was built on the agent becomes stale, and runs again after it.

    With `host`, it also takes an agent that is waiting. Any editor can name a host of their own for that.
    """
    return _shown(await core.start_again(work_of(agent), agent, how or StartAgain()), agent)


@router.post("/move")
async def move_agent(core: Core, agent: Id, to: Destination) -> shapes.Agent:
    """Returns once it runs there with its files and conversation, or goes on where it was: `move` says which."""
    return _shown(await core.move(work_of(agent), agent, to.host), agent)


@router.post("/defer")
def defer_agent(core: Core, agent: Id, how: Deferral) -> shapes.Agent:
    """Stop a writer, and have it make its change again on top of another's once that one has finished."""
    return _shown(core.works.defer(work_of(agent), agent, how.after), agent)


@router.post("/guide")
def guide_agent(core: Core, agent: Id, guidance: NewGuidance) -> shapes.Agent:
    """It is applied once, or shown as undelivered. An agent that has ended goes on in a new attempt.

    From anyone but the driver it is a proposal, which the driver accepts, edits or declines.
    """
    return _shown(core.works.guide(work_of(agent), agent, guidance.text, guidance.attachments), agent)


@router.post("/pause")
async def pause_agent(core: Core, agent: Id) -> shapes.Agent:
    """Returns once the agent and its commands have halted, unless its host is away."""
    return _shown(await core.pause(work_of(agent), agent), agent)


@router.post("/resume")
def resume_agent(core: Core, agent: Id) -> shapes.Agent:
    return _shown(core.works.resume(work_of(agent), agent), agent)


@router.post("/allow")
def allow(core: Core, agent: Id, how: Allow) -> shapes.Agent:
    return _shown(core.works.reply(work_of(agent), agent, how.id, Reply(allow=True, always=how.always)), agent)


@router.post("/deny")
def deny(core: Core, agent: Id, how: Deny) -> shapes.Agent:
    return _shown(core.works.reply(work_of(agent), agent, how.id, Reply(allow=False, text=how.reason)), agent)


@router.post("/answer")
def answer(core: Core, agent: Id, how: Answer) -> shapes.Agent:
    return _shown(core.works.reply(work_of(agent), agent, how.id, Reply(text=how.text)), agent)


@router.post("/open")
async def open_copy(core: Core, agent: Id, on: OnHost) -> Opened:
    """Pause the agent and hand over its copy. For the integration agent, a copy of the combined result."""
    opened = await core.takeover.open_copy(work_of(agent), agent, on.host)
    held = opened.conversation
    conversation = Conversation(host=held.host_id, harness=held.harness, state=held.state) if held.state else None
    return Opened(path=opened.path, conversation=conversation)


@router.delete("/open")
def abandon_copy(core: Core, agent: Id) -> shapes.Work:
    """Go on without the edits in a copy that is open, such as on a host that is gone."""
    return views.view(core.works.abandon_editing(work_of(agent), agent))


@router.post("/open/done")
async def close_copy(core: Core, agent: Id, done: Done) -> Edited:
    """Checkpoint what the person did there, under their name."""
    files, counted = await core.takeover.close_copy(work_of(agent), agent, done.host, done.person)
    return Edited(files=files, counted=counted)
