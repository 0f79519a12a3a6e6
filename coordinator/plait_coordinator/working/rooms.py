"""What people can do in a room."""

import asyncio
from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel, Field, TypeAdapter

from plait_coordinator.rules.model.fleet import Host
from plait_coordinator.rules.model.limits import Routing
from plait_coordinator.rules.model.room import Message
from plait_coordinator.rules.model.split import Choice
from plait_coordinator.rules.model.team import Role
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import rights
from plait_coordinator.rules.rounds import history, rooms
from plait_coordinator.rules.rounds.mentions import mentions
from plait_coordinator.store.documents import ROOMS
from plait_coordinator.transactions import State, Transaction
from plait_coordinator.working.changing import Changing
from plait_coordinator.working.drafts import NewDraft
from plait_coordinator.working.reading import Chunks, Reader, whole
from plait_proto.changes import File
from plait_proto.documents import Document
from plait_proto.errors import PlaitError, invalid, refused
from plait_proto.ids import Commit, HostId, ProjectId
from plait_proto.parts import MAX_AGENTS, MAX_TEXT, Name
from plait_proto.v1 import host_pb2 as pb


class Version(BaseModel):
    number: int = Field(description="0 is the files that the room began with.")
    round: int
    commit: Commit
    at: datetime
    by: list[str] = Field(description="The agents that made it, the person who restored it, or `the checkout`.")


class Beginning(Document):
    """If any of it is refused, no room is made."""

    participants: dict[Name, Choice] = Field(default={}, max_length=MAX_AGENTS)
    routing: Routing | None = None
    message: Message | None = None


class Rooms(Changing):
    def __init__(self, state: State, reader: Reader) -> None:
        super().__init__(state)
        self._reader = reader

    def all(self, project: ProjectId | None, name: str | None) -> list[Work]:
        with self._state.reading() as records:
            found = ((*key.split(), each.id) for key, each in records.documents(ROOMS).items())
            ids = [id for of, called, id in found if project in (None, of) and (not name or name.lower() == called)]
            return sorted(map(records.work, ids), key=lambda work: work.round.at or work.created_at, reverse=True)

    def begin(self, first: Beginning, transaction: Transaction, id: str) -> Work:
        """In the transaction that makes the room."""
        defaults = self._defaults(Choice())
        with transaction.changing(id) as (work, fleet):
            for name, choice in first.participants.items():
                transaction.record("command.seat", work, participant=name)
                rooms.seat(work, name, choice, defaults, fleet)
            if first.routing:
                transaction.record("command.route", work, routing=first.routing.model_dump())
                rooms.route(work, first.routing, defaults, fleet)
            if message := first.message:
                named, files = (
                    mentions(message.text),
                    transaction.records.attachments(work.project, message.attachments),
                )
                transaction.record("command.ask", work, to=named[:20], edit=message.edit, suggestion=None)
                rooms.ask(work, message, named, files, defaults, self._me.name, fleet, transaction.now)
        return work

    async def checkout(self, id: str, host: HostId | None) -> rooms.Checkout | None:
        """If the room follows it. One that is out of reach leaves the room where it is."""

        def read() -> tuple[Work, Host | None]:
            with self._state.reading() as records:
                return (work := records.work(id)), records.fleet(work.project).get(host or work.origin)

        work, at = await asyncio.to_thread(read)
        if rooms.follows_checkout(work) and rights.drives(self._me, work) and at and at.owned(work):
            with suppress(PlaitError):
                head = await self._reader.read(work, [at.id], pb.Query(take_head=work.base))
                return rooms.Checkout(at.id, pb.Head.FromString(head))
        return None

    def ask(self, id: str, message: Message, checkout: rooms.Checkout | None) -> Work:
        """From anyone but the driver, it waits for the driver."""
        if rights.drives(self._me, self.get(id)):
            return self._ask(id, message, None, checkout)
        with self._change(id, "suggest") as (work, _, now):
            rights.require_role(self._me, Role.COMMENTER)
            if message.attachments:
                raise invalid("Only the driver's messages can have attachments.")
            rooms.suggest_round(work, message, self._me.name, now)
        return work

    def send(self, id: str, suggestion: str, checkout: rooms.Checkout | None) -> Work:
        rights.require_driver(self._me, work := self.get(id))
        return self._ask(id, rooms.suggestion(work, suggestion).message, suggestion, checkout)

    def decline(self, id: str, suggestion: str) -> Work:
        with self._command(id, "decline_suggestion", suggestion=suggestion) as (work, _, _):
            rooms.require(work).suggestions.remove(rooms.suggestion(work, suggestion))
        return work

    def seat(self, id: str, name: str, choice: Choice) -> Work:
        with self._command(id, "seat", participant=name) as (work, fleet, _):
            rooms.seat(work, name, choice, self._defaults(Choice()), fleet)
        return work

    def unseat(self, id: str, name: str) -> Work:
        with self._command(id, "unseat", participant=name) as (work, _, _):
            rooms.unseat(work, name)
        return work

    def route(self, id: str, routing: Routing | None) -> Work:
        with self._command(id, "route", routing=routing and routing.model_dump()) as (work, fleet, _):
            rooms.route(work, routing, self._defaults(Choice()), fleet)
        return work

    def drop(self, id: str, agent: str, dropped: bool) -> Work:
        with self._command(id, "drop" if dropped else "undrop", agent=agent) as (work, _, now):
            rooms.drop(work, agent, dropped, now)
        return work

    def restore(self, id: str, version: int) -> Work:
        with self._command(id, "restore", version=version) as (work, _, now):
            rooms.restore(work, version, self._me.name, now)
        return work

    def versions(self, id: str) -> list[Version]:
        rooms.require(work := self.get(id))
        found = []
        for number, made_in, item in rooms.versions(work):
            round = work.rounds[made_in - 1] if made_in else None
            makers = [a.name for a in round.writers() if not (a.carries or a.is_target)] if round else []
            if round and not makers:
                makers = [(round.by or "") if round.kind == "restore" else "the checkout"]
            at = (round and round.at) or work.created_at
            found.append(Version(number=number, round=made_in, commit=item.commit or work.base, at=at, by=makers))
        return found

    async def as_draft(self, id: str) -> NewDraft:
        rights.require_driver(self._me, work := await asyncio.to_thread(self.get, id))
        rooms.require(work)
        parts = []
        then = next(
            (work.as_of(n) for n in range(len(work.rounds), 0, -1) if work.rounds[n - 1].kind != "restore"), work
        )
        for agent in history.speakers(then.round):
            report = await whole(self._reader.report(work, agent.last))
            parts.append(f"## What {agent.name} said\n\n{report.decode(errors='replace').strip()}")
        if not parts:
            raise refused("Its last round has no answer to make a draft of.")
        return NewDraft(project=work.project, request="\n\n".join([then.round.text or "", *parts])[:MAX_TEXT])

    async def files(self, id: str, version: int | None) -> list[File]:
        return TypeAdapter(list[File]).validate_json(await whole(await self.file(id, version, "")))

    async def file(self, id: str, version: int | None, path: str) -> Chunks:
        item = rooms.version(work := await asyncio.to_thread(self.get, id), version).item
        query = pb.Query(files=pb.Place(commit=item.commit or "", path=path))
        return self._reader.ask(work, item.holders or [work.origin], query)

    async def diff(self, id: str, old: int, new: int | None) -> Chunks:
        work = await asyncio.to_thread(self.get, id)
        before, after = rooms.version(work, old).item, rooms.version(work, new).item
        holders = [host for host in after.holders if host in before.holders] or [work.origin]
        return self._reader.ask(work, holders, pb.Query(diff=pb.Range(old=before.commit or "", new=after.commit or "")))

    def _ask(self, id: str, message: Message, suggestion: str | None, checkout: rooms.Checkout | None) -> Work:
        named, by = mentions(message.text), self._me.name
        with self._command(id, "ask", to=named[:20], edit=message.edit, suggestion=suggestion) as (work, fleet, now):
            if suggestion:
                rooms.require(work).suggestions.remove(found := rooms.suggestion(work, suggestion))
                by = found.by
            with self._state.reading() as records:
                files = records.attachments(work.project, message.attachments)
            rooms.ask(work, message, named, files, self._defaults(Choice()), by, fleet, now, checkout)
        return work
