"""What each member has read of a work's diffs. A key stands for contents, so its mark outlasts a new attempt."""

from typing import Annotated

from pydantic import Field

from plait_coordinator.rules.model.team import Role
from plait_coordinator.rules.people import rights
from plait_coordinator.store.documents import READ_MARKS, ReadMarks
from plait_coordinator.store.records import Records
from plait_coordinator.transactions import State
from plait_proto.documents import Document

MOST = 20_000  # of one member in one work; the oldest give way


class MarksChange(Document):
    keys: list[Annotated[str, Field(pattern=r"^[0-9a-f]{1,64}$")]] = Field(max_length=MOST)
    read: bool


class Marking:
    def __init__(self, state: State) -> None:
        self._state, self._me = state, state.caller

    def get(self, id: str) -> list[str]:
        with self._state.reading() as records:
            return self._of(records, id).root.get(self._me.id, [])

    def change(self, id: str, change: MarksChange) -> list[str]:
        with self._state.transaction(Role.VIEWER) as transaction:
            marks, named = self._of(transaction.records, id), dict.fromkeys(change.keys)
            others = [key for key in marks.root.get(self._me.id, []) if key not in named]
            mine = marks.root[self._me.id] = [*others, *named][-MOST:] if change.read else others
            transaction.records.save_document(READ_MARKS, id, self._me, marks)
        return mine

    def _of(self, records: Records, id: str) -> ReadMarks:
        rights.require_code(self._me, records.work(id).project)
        found = records.document(READ_MARKS, id)
        return found.document if found else ReadMarks({})
