"""Reading, editing and approving what a planner proposes."""

import asyncio
from contextlib import suppress
from datetime import datetime
from difflib import unified_diff

from pydantic import BaseModel, Field, ValidationError

from plait_coordinator.rules.model.fleet import Fleet
from plait_coordinator.rules.model.planning import Revision
from plait_coordinator.rules.model.split import AgentSpec, Choice
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import rights
from plait_coordinator.rules.rounds import bounds, planning
from plait_coordinator.rules.rounds.bounds import Overlap
from plait_coordinator.rules.shown import shapes, views
from plait_coordinator.transactions import State
from plait_coordinator.working.changing import Changing
from plait_coordinator.working.reading import Reader
from plait_proto import answers
from plait_proto.answers import Spec, part_in_words
from plait_proto.documents import Document
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.parts import Part
from plait_proto.v1 import host_pb2 as pb

_FROM_A_HOST = "Null if it is held only by hosts, and none of them is online or you may not see code."


class Revise(Document):
    seen: int = Field(ge=0, description="The number of the latest revision. It is refused if there is a newer.")
    spec: Spec | None = None
    agents: list[AgentSpec] | None = Field(default=None, max_length=64)


class ApprovePlan(Choice):
    """Its settings are for agents that give none."""

    revision: int = Field(ge=1, description="It is refused if there is a newer.")


class ShownRevision(Revision):
    text: str | None = Field(description=f"As Markdown. {_FROM_A_HOST}")
    overlaps: list[Overlap]


class Comparison(BaseModel):
    diff: str


class Plans(Changing):
    def __init__(self, state: State, reader: Reader) -> None:
        super().__init__(state)
        self._reader = reader

    async def revisions(self, id: str) -> list[ShownRevision]:
        async def shown(revision: Revision) -> ShownRevision:
            with suppress(PlaitError):
                revision = await self._whole(work, revision)
            found = list(bounds.overlaps(revision.agents or ()))
            return ShownRevision(**dict(revision), text=_words(revision), overlaps=found)

        work = await asyncio.to_thread(self.get, id)
        return await asyncio.gather(*map(shown, planning.require(work).revisions))

    async def compare(self, id: str, old: int, new: int) -> Comparison:
        texts = [(_words(await self.revision(id, number)) or "").splitlines(keepends=True) for number in (old, new)]
        lines = unified_diff(texts[0], texts[1], f"revision {old}", f"revision {new}")
        return Comparison(diff=await asyncio.to_thread("".join, lines))

    async def revision(self, id: str, number: int) -> Revision:
        work = await asyncio.to_thread(self.get, id)
        if number > len(revisions := planning.require(work).revisions):
            latest = f"the latest is {len(revisions)}" if revisions else "nothing has been proposed"
            raise PlaitError(f"There is no revision {number}: {latest}.", kind=Kind.NOT_FOUND)
        return await self._whole(work, revisions[number - 1])

    async def to_approve(self, id: str, number: int) -> Revision:
        rights.require_driver(self._me, await asyncio.to_thread(self.get, id))
        return await self.revision(id, number)

    def revise(self, id: str, new: Revise) -> Work:
        with self._command(id, "revise", revision=new.seen + 1) as (work, _, now):
            planning.revise(work, new.seen, new.spec, new.agents, self._me.name, now)
        return work

    def approve(self, id: str, revision: Revision, how: Choice) -> Work:
        with self._command(id, f"approve_{revision.kind}", revision=revision.number) as (work, fleet, now):
            self._approve(work, revision, how, fleet, now)
        return work

    def preview(self, id: str, revision: Revision, how: Choice) -> shapes.Preview:
        """What approving it would start. Nothing is stored."""
        with self._state.reading() as records:
            rights.require_driver(self._me, work := records.work(id))
            work.terms, fleet = records.terms(work.project), records.fleet(work.project)
        self._approve(work, revision, how, fleet, self._state.clock())
        return views.preview(work, fleet)

    def _approve(self, work: Work, revision: Revision, how: Choice, fleet: Fleet, now: datetime) -> None:
        workers = self._defaults(planning.require(work).workers).below(how)
        planning.approve(work, revision, self._defaults(workers), self._me.name, fleet, now)

    async def _whole(self, work: Work, revision: Revision) -> Revision:
        if revision.spec or revision.agents or not revision.note:
            return revision
        item = work.items[revision.note]
        data = pb.Details.FromString(
            await self._reader.read(work, item.holders, pb.Query(note=item.details or ""))
        ).answer
        # Its host has checked it, but that host need not be one of the driver's.
        try:
            if revision.kind == "spec":
                return revision.model_copy(update={"spec": Spec.model_validate_json(data)})
            agents = planning.with_settings(work, revision.number, answers.Plan.model_validate_json(data).agents)
        except ValidationError:
            raise refused(f"Revision {revision.number} is not a valid {revision.kind}.") from None
        return revision.model_copy(update={"agents": agents})


def _words(revision: Revision) -> str | None:
    if revision.spec or not revision.agents:
        return revision.spec.words() if revision.spec else None
    settings = [each.model_dump(exclude=set(Part.model_fields), exclude_defaults=True) for each in revision.agents]
    lines = [[f"{name}: {value}" for name, value in each.items()] for each in settings]
    return "".join(part_in_words(agent, *more) for agent, more in zip(revision.agents, lines, strict=True))
