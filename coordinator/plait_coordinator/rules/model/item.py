"""What hosts hold, and its way from one to another."""

from datetime import datetime
from typing import Any, Self

from google.protobuf.message import Message
from pydantic import BaseModel

from plait_proto.ids import Commit, Digest, HostId, ItemId
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import BASE_ITEM

BASE = ItemId(BASE_ITEM)


def fields_of(message: Message) -> dict[str, Any]:
    """Those that are set, as a model's keywords."""
    return {field.name: list(value) if field.is_repeated else value for field, value in message.ListFields()}


class Item(BaseModel):
    """Something that hosts hold. The coordinator knows only its commit id and its notes' digests."""

    id: ItemId
    title: str
    commit: Commit | None = None
    report: Digest | None = None
    transcript: Digest | None = None
    details: Digest | None = None
    prompt: Digest | None = None
    rolling_of: ItemId | None = None  # the attempt, if this is a checkpoint from while it was under way
    kept: bool = True  # by every keeper, rather than only sent where it is needed
    built_on: list[ItemId] = []
    holders: list[HostId] = []
    faults: dict[HostId, list[str]] = {}

    @classmethod
    def reported(cls, message: pb.Item, title: str, built_on: list[ItemId], holder: HostId) -> Self:
        return cls(**fields_of(message), title=title, built_on=built_on, holders=[holder])

    def message(self) -> pb.Item:
        return pb.Item(**self.model_dump(include=set(pb.Item.DESCRIPTOR.fields_by_name)))


class Transfer(BaseModel):
    id: str
    item: ItemId
    sender: HostId
    receiver: HostId
    key: str | None = None  # a serialised OneTimeKey, in hex; None while the receiver has none left
    uploaded_at: datetime | None = None
    held_up: str | None = None  # why the coordinator could not take it at the last try
