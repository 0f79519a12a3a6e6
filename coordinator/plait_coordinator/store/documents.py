"""A team's named documents, of any kind: personas, presets, drafts and webhooks among them."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel, RootModel

from plait_coordinator.rules.model.team import Member
from plait_coordinator.store.scope import Scope
from plait_coordinator.store.tables import documents
from plait_proto.ids import MemberId, TeamId, WorkId

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Shelf(Generic[Model]):
    """The documents of one kind. Their names differ by more than case."""

    kind: str
    model: type[Model]


@dataclass(frozen=True)
class Filed(Generic[Model]):
    team: TeamId
    name: str  # in lower case
    author: MemberId
    document: Model


# A work's, by member. Apart from the work, which is read far more often.
ReadMarks = RootModel[dict[MemberId, list[str]]]
READ_MARKS = Shelf("read", ReadMarks)


class RoomId(BaseModel):
    id: WorkId


ROOMS = Shelf("room", RoomId)  # those that are open


def room_key(project: str, name: str) -> str:
    return f"{project} {name}"


class DocumentRecords(Scope):
    def documents(self, shelf: Shelf[Model]) -> dict[str, Model]:
        return {each.name: each.document for each in self.filed(shelf)}

    def document(self, shelf: Shelf[Model], name: str) -> Filed[Model] | None:
        return next(iter(self.filed(shelf, documents.c.name == name.lower())), None)

    def filed(self, shelf: Shelf[Model], *conditions: sa.ColumnElement[bool]) -> list[Filed[Model]]:
        query = self._select(documents.c.team, documents.c.name, documents.c.author, documents.c.state)
        rows = self._run(query.where(documents.c.kind == shelf.kind, *conditions).order_by(documents.c.name))
        return [Filed(team, name, author, shelf.model.model_validate_json(state)) for team, name, author, state in rows]

    def count_documents(self, shelf: Shelf[Model]) -> int:
        return len(self._column(self._select(documents.c.name).filter_by(kind=shelf.kind)))

    def save_document(self, shelf: Shelf[Model], name: str, author: Member, document: Model) -> None:
        """One that is there keeps its author."""
        key = {"team": author.team, "kind": shelf.kind, "name": name.lower()}
        state = {"state": document.model_dump_json()}
        if not self._run(documents.update().filter_by(**key), state).rowcount:
            self._insert(documents, [{**key, **state, "author": author.id}])

    def drop_document(self, shelf: Shelf[Model], name: str) -> None:
        self._run(documents.delete().filter_by(team=self._team, kind=shelf.kind, name=name.lower()))
