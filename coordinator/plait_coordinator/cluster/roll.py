"""Which replicas are alive. Each counts its beats in the database, so no clocks are compared."""

import secrets
from contextlib import suppress

from plait_coordinator.store.database import Database, DatabaseAway

# Of this replica's own beats. Time in which it was frozen, or had no database, is nobody else's silence.
PATIENCE = 3


class Roll:
    def __init__(self, database: Database) -> None:
        self.me, self._database, self._beats = secrets.token_hex(8), database, 0
        self._seen: dict[str, tuple[int, int]] = {}  # another's count, and at which own beat it first showed
        self.others: frozenset[str] = frozenset()

    @property
    def leads(self) -> bool:
        """For chores that should be done once, and do no harm if now and then two replicas do them."""
        return self.me < min(self.others, default="~")

    def beat(self) -> None:
        if not self._database.shareable:
            return
        with self._database.aside() as records:
            counts, now = records.beat(self.me, self._beats + 1), self._beats + 1
            old = self._seen
            seen = {id: old[id] if id in old and old[id][0] == count else (count, now) for id, count in counts.items()}
        self._beats, self._seen = now, seen
        self.others = frozenset(id for id, (_, since) in seen.items() if now - since < PATIENCE)
        for id in seen.keys() - self.others:
            self.strike(id)

    def strike(self, id: str) -> None:
        with suppress(DatabaseAway), self._database.aside() as records:
            records.drop_replica(id)
