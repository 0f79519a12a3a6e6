"""Forgetting works that are long over."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from plait_coordinator.rules.shown.events import Entry
from plait_coordinator.store.scope import Scope
from plait_coordinator.store.tables import assignments, attachment_uses, comments, events, work_words, works
from plait_proto.ids import WorkId

# One with an assignment stays, or a host that is away would never be told to delete its part.
_OVER = works.c.status.in_(("closed", "discarded")), ~sa.exists().where(assignments.c.work == works.c.id)


class RetentionRecords(Scope):
    def works_over_by(self, time: datetime) -> list[WorkId]:
        """Those that are closed or discarded, and have no later ledger entry."""
        last = sa.select(events.c.entry).where(events.c.work == works.c.id).order_by(events.c.cursor.desc()).limit(1)
        query = sa.select(works.c.id, last.scalar_subquery()).where(*_OVER).execution_options(yield_per=500)
        return [id for id, entry in self._run(query) if Entry.model_validate_json(entry).at <= time]

    def forget_works(self, ids: Collection[WorkId]) -> None:
        ids = self._column(sa.select(works.c.id).where(works.c.id.in_(ids), *_OVER))
        positions = sa.select(works.c.position).where(works.c.id.in_(ids))
        self._run(work_words.delete().where(work_words.c.position.in_(positions)))
        for column in (events.c.work, comments.c.work, attachment_uses.c.holder, works.c.id):
            self._run(column.table.delete().where(column.in_(ids)))
