"""What a host must remember across a crash: its attempts, what it holds, its peers, and reports not yet stored."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

from plait_host_agent.changes import Changes
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import MAX_REPORTS

# One script for each version of the format. A released one is never edited.
_MIGRATIONS = [
    """
    CREATE TABLE reports (sequence INTEGER PRIMARY KEY AUTOINCREMENT, report BLOB NOT NULL);
    CREATE TABLE attempts (
        id TEXT PRIMARY KEY, work TEXT NOT NULL, project TEXT NOT NULL, fence INTEGER NOT NULL,
        writer INTEGER NOT NULL, state TEXT NOT NULL, ended BLOB
    );
    CREATE TABLE items (work TEXT NOT NULL, id TEXT NOT NULL, item BLOB NOT NULL, PRIMARY KEY (work, id));
    CREATE TABLE peers (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE, identity_key BLOB NOT NULL, refused BLOB);
    """
]


@dataclass(frozen=True)
class Begun:
    id: str
    work: str
    project: str
    fence: int
    writer: bool


class Journal:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._changed = Changes()
        self._db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;")
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > len(_MIGRATIONS):
            self._db.close()
            raise PlaitError("This host's state was written by a newer Plait.", "Upgrade Plait on this machine.")
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            self._db.executescript(f"BEGIN; {script} PRAGMA user_version={number}; COMMIT;")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _writing(self, sync: bool) -> Iterator[None]:
        """Without `sync`, a power cut can undo it. That suits what the cut would end anyway, or a repeat makes good."""
        try:
            if not sync:
                self._db.execute("PRAGMA synchronous=NORMAL")
            with self._db:
                yield
        finally:
            if not sync:
                self._db.execute("PRAGMA synchronous=FULL")

    def report(self, report: pb.Report, holding: pb.Item | None = None) -> None:
        """Queue a report. What it says is stored with it, so the two cannot disagree after a crash."""
        with self._writing(sync=not (report.HasField("running") or report.HasField("compared"))):
            self._db.execute("INSERT INTO reports (report) VALUES (?)", [data := report.SerializeToString()])
            if holding:
                row = report.work_id, holding.id, holding.SerializeToString()
                self._db.execute("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", row)
            if report.HasField("ended"):
                state = "kept" if report.ended.copy_kept else "ended"
                query = "UPDATE attempts SET state = ?, ended = ? WHERE id = ?"
                self._db.execute(query, [state, data, report.ended.attempt_id])
            if report.dropped:
                self._db.execute("DELETE FROM items WHERE work = ?", [report.work_id])
                self._db.execute("DELETE FROM attempts WHERE work = ?", [report.work_id])
        self._changed.wake()

    def hold(self, work: str, item: pb.Item) -> None:
        self.report(pb.Report(work_id=work, holds=item.id), holding=item)

    def repeat_end(self, attempt: str) -> None:
        """Queue its last report again, if it has ended."""
        with self._db:
            query = "INSERT INTO reports (report) SELECT ended FROM attempts WHERE id = ? AND ended IS NOT NULL"
            self._db.execute(query, [attempt])
        self._changed.wake()

    async def reports_after(self, sequence: int) -> list[pb.Report]:
        """Waits until there is one."""
        query = "SELECT sequence, report FROM reports WHERE sequence > ? ORDER BY sequence LIMIT ?"
        while not (rows := self._db.execute(query, [sequence, MAX_REPORTS]).fetchall()):
            await self._changed.wait()
        reports = [pb.Report.FromString(data) for _, data in rows]
        for report, (number, _) in zip(reports, rows, strict=True):
            report.sequence = number
        return reports

    def unacknowledged(self) -> bool:
        return bool(self._db.execute("SELECT 1 FROM reports LIMIT 1").fetchone())

    def acknowledge(self, sequence: int) -> None:
        with self._writing(sync=False):
            self._db.execute("DELETE FROM reports WHERE sequence <= ?", [sequence])

    def item(self, work: str, id: str) -> pb.Item | None:
        row = self._db.execute("SELECT item FROM items WHERE work = ? AND id = ?", [work, id]).fetchone()
        return pb.Item.FromString(row[0]) if row else None

    def holds_like(self, work: str, pattern: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM items WHERE work = ? AND id LIKE ?", [work, pattern]).fetchone())

    def newest_commit(self, work: str, attempt: str) -> str:
        """Of the attempt's checkpoints that this host holds, if any."""
        query = "SELECT item FROM items WHERE work = ? AND (id = ?2 OR id GLOB ?3) ORDER BY id = ?2 DESC, rowid DESC"
        rows = self._db.execute(query, [work, attempt, f"{attempt}-r[0-9]*"])
        return next(filter(None, (pb.Item.FromString(item).commit for (item,) in rows)), "")

    async def until_held(self, work: str, ids: Iterable[str]) -> None:
        for id in ids:
            while not self.item(work, id):
                await self._changed.wait()

    def begin(self, attempt: Begun) -> None:
        with self._db:
            self._db.execute("INSERT INTO attempts VALUES (?, ?, ?, ?, ?, 'begun', NULL)", astuple(attempt))

    def state(self, attempt: str) -> str | None:
        """One of begun, ended, and kept: it has ended, and its copy must stay."""
        row = self._db.execute("SELECT state FROM attempts WHERE id = ?", [attempt]).fetchone()
        return row[0] if row else None

    def unended(self) -> list[Begun]:
        rows = self._db.execute("SELECT id, work, project, fence, writer FROM attempts WHERE state = 'begun'")
        return [Begun(*row) for row in rows]

    def pin(self, peer: pb.Peer) -> bool:
        """Whether no other identity key was seen first for this host, or for another of its name."""
        row = peer.host_id, peer.name.lower(), peer.identity_key
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO peers VALUES (?, ?, ?, NULL)", row)
            query = "UPDATE peers SET refused = ?3 WHERE (id = ?1 OR name = ?2) AND identity_key != ?3"
            return not self._db.execute(query, row).rowcount

    def pins(self) -> dict[str, bytes]:
        """By the host's name, in lower case."""
        return dict(self._db.execute("SELECT name, identity_key FROM peers"))

    def doubts(self) -> list[bytes]:
        return [key for (key,) in self._db.execute("SELECT refused FROM peers WHERE refused IS NOT NULL")]

    def trust(self, peer: pb.Peer) -> None:
        """Only a person on this machine does this. If a message could, pinning would guard against nothing."""
        with self._db:
            self._db.execute("DELETE FROM peers WHERE id = ? OR name = ?", [peer.host_id, peer.name.lower()])
            self.pin(peer)
