"""Reading the ledger from a cursor."""

from plait_coordinator.rules.shown.events import Entry
from plait_coordinator.transactions import State
from plait_proto.ids import WorkId

PAGE = 500


class Ledger:
    def __init__(self, state: State) -> None:
        self._state = state

    def page(self, after: int, work: WorkId | None) -> list[Entry]:
        with self._state.reading() as records:
            return records.entries(after, work, PAGE)

    def cursor(self) -> int:
        with self._state.reading() as records:
            return records.cursor()

    def audit(self, before: int | None, work: WorkId | None, member: str | None, limit: int) -> list[Entry]:
        """What members did, newest first."""
        with self._state.reading() as records:
            found = records.deeds(before, work, member, limit)
            if member and not (found or before or work or member.lower() == "observer"):
                records.member_named(member)  # one who was removed has deeds, and a slip of the keys has none
            return found
