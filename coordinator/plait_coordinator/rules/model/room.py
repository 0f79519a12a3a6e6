"""A work in which people and agents take turns."""

from datetime import datetime

from pydantic import BaseModel, Field

from plait_coordinator.rules.model.attaching import AttachmentIds
from plait_coordinator.rules.model.limits import Routing
from plait_coordinator.rules.model.split import Choice, Persona
from plait_proto.documents import Document
from plait_proto.parts import Text


class Message(Document):
    text: Text = Field(description="`@name` is a participant, a persona or a harness; `@all` is every participant.")
    edit: bool = Field(default=False, description="Their changes to files are kept.")
    rivals: bool = Field(default=False, description="They compete, and only the one that is chosen counts.")
    settings: Choice = Field(default=Choice(), description="For this round, in place of the agents' own.")
    attachments: AttachmentIds = []


class Suggestion(BaseModel):
    """A message from someone who does not drive the room. No agent sees it unless the driver sends it."""

    id: str
    by: str
    at: datetime
    message: Message


class Room(BaseModel):
    name: str
    scratch: bool = Field(default=False, description="It has no repository to publish to.")
    participants: list[Persona] = []
    routing: Routing | None = None
    suggestions: list[Suggestion] = []
