"""What a restore does to a work, whose hosts may have gone on since the backup."""

from datetime import datetime

from plait_coordinator.rules.model.attempt import Status
from plait_coordinator.rules.model.work import Work


def restored(work: Work, era: str, now: datetime) -> None:
    # A host keeps an item under its id, so an id that was given twice would replace a finished change.
    work.era = era
    work.transfers = []
    for _, attempt in work.round.attempts():
        # It cannot go on, since its host may have had orders that the backup lacks.
        attempt.written_off = not attempt.released
        if attempt.live:
            attempt.end(Status.LOST, "the coordinator was restored from a backup", now)
