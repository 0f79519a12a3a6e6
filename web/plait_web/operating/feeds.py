"""The ledger as server-sent events. Streams that are at the same cursor share one read and its bytes."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from fastapi.sse import format_sse_event

from plait_coordinator.ledger import PAGE
from plait_coordinator.transactions import State
from plait_proto.ids import TeamId, WorkId

# While events keep coming, a whole team's are sent only so often. Streams then move in step, which lets them share.
BEAT_SECONDS = 0.1
_MOST_WRITES = 800  # a second, over all streams: with many, the beat is slower
_KEPT_SECONDS = 2  # for a stream that is a little behind the others
_QUIET_SECONDS = 15
_ALIVE = format_sse_event(comment="alive")


class _Place(NamedTuple):
    team: TeamId
    work: WorkId | None
    after: int


class _Piece(NamedTuple):
    data: bytes
    last: int
    full: bool


class Feeds:
    def __init__(self, state: State) -> None:
        self._state = state
        self._coming: dict[_Place, asyncio.Task[_Piece | None]] = {}
        self._streams = 0

    async def follow(self, team: TeamId, work: WorkId | None, after: int) -> AsyncGenerator[bytes, None]:
        """Events as they are written, and now and then a comment, which keeps a quiet connection open."""
        piece: _Piece | None = await asyncio.to_thread(self._read, _Place(team, work, after))
        self._streams += not work
        try:
            while piece:
                yield piece.data or _ALIVE
                place = _Place(team, work, piece.last)
                if place not in self._coming:
                    self._coming[place] = asyncio.create_task(self._next(place, hurry=piece.full or bool(work)))
                piece = await asyncio.shield(self._coming[place])
        finally:
            self._streams -= not work

    async def _next(self, place: _Place, hurry: bool) -> _Piece | None:
        loop, piece, woken = asyncio.get_running_loop(), None, False
        try:
            if not hurry:
                await asyncio.sleep(-loop.time() % max(BEAT_SECONDS, self._streams / _MOST_WRITES))
            async with aclosing(self._state.bus.changes(place.work or place.team, _QUIET_SECONDS)) as changes:
                async for _ in changes:
                    if (piece := await asyncio.to_thread(self._read, place)).data or woken:
                        return piece
                    woken = True
            return None
        finally:
            if piece and piece.data and not piece.full:
                loop.call_later(_KEPT_SECONDS, self._coming.pop, place)
            else:
                del self._coming[place]

    def _read(self, place: _Place) -> _Piece:
        with self._state.database.reading(place.team) as records:
            rows = records.stored_entries(place.after, place.work, PAGE)
        data = b"".join(format_sse_event(data_str=entry, id=str(cursor)) for cursor, entry in rows)
        return _Piece(data, rows[-1][0] if rows else place.after, len(rows) == PAGE)
