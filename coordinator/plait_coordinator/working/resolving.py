"""Resolving a conflict by hand with no folder: its files are read from a host, and the edits are sent back to it."""

import asyncio
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from plait_coordinator.rules.model.item import Item
from plait_coordinator.rules.model.team import Member
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import queries, rights
from plait_coordinator.working.reading import Reader
from plait_coordinator.working.works import Works
from plait_proto.documents import Document
from plait_proto.errors import refused
from plait_proto.ids import HostId, new_id
from plait_proto.v1 import host_pb2 as pb

Path = Annotated[str, Field(pattern=r"^[^\x00]{1,4096}$")]


class Sides(BaseModel):
    """Each is null where there is no such file, or it is binary, not UTF-8 or over 2 MiB."""

    marked: str | None = Field(default=None, description="With its conflict markers.")
    ours: str | None = Field(default=None, description="As combined so far.")
    theirs: str | None = Field(default=None, description="As the writer left it.")


class ResolvedFile(Document):
    path: Path
    take: Literal["ours", "theirs", "text"] = Field(description="A side that has no such file deletes it.")
    text: str = ""


class ByHand(Document):
    conflict: str = Field(description="Its id. It is refused if the conflict has changed.")
    files: list[ResolvedFile] = Field(max_length=1000, description="Each of the conflict's.")


class Resolving:
    def __init__(self, member: Member, works: Works, reader: Reader) -> None:
        self._me, self._works, self._reader = member, works, reader

    async def sides(self, id: str, path: str) -> Sides:
        work = await asyncio.to_thread(self._works.get, id)
        rights.require_code(self._me, work.project)
        item = _conflict(work)
        query = pb.Query(sides=pb.Resolve(conflict=item.commit or "", files=[pb.ResolvedFile(path=path)]))
        return Sides.model_validate_json(await self._reader.read(work, item.holders, query))

    async def resolve(self, id: str, how: ByHand) -> Work:
        rights.require_driver(self._me, work := await asyncio.to_thread(self._works.get, id))
        if (item := _conflict(work)).id != how.conflict:
            raise refused("The conflict has changed since you looked.", "Look at it again.")
        files = [pb.ResolvedFile(**file.model_dump()) for file in how.files]
        query = pb.Query(resolve=pb.Resolve(conflict=item.commit or "", files=files, item_id=f"{id}-{new_id('h')}"))
        made = pb.Made.FromString(await self._reader.read(work, item.holders, query))
        return await asyncio.to_thread(self._works.add_resolution, id, item.id, made.item, HostId(made.host_id))


def _conflict(work: Work) -> Item:
    return work.items[queries.conflicted(work).id]
