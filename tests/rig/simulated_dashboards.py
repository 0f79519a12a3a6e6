"""Dashboards with no browser: the event stream, and the reads that web/ui/src/api/live.ts makes because of it."""

import asyncio
import json
import re
import time
from contextlib import closing
from functools import lru_cache
from typing import NamedTuple

_SHELL = "/api/me", "/api/projects", "/api/attention?everyone=false"
_MADE_OF_WORKS = re.compile(r"/api/(works|rooms|agents|attention|audit|drafts|projects/)")
_OF_A_WORK = re.compile(r"/api/works/(\w+)")


class Connection:
    """Just enough HTTP, since a full client would cost more than the coordinator that it measures."""

    def __init__(self, port, token):
        self._port, self._token, self._writer = port, token, None

    async def _ask(self, method, path, body=b""):
        if not self._writer or self._reader.at_eof():
            self.close()
            self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        lines = [f"{method} {path} HTTP/1.1", f"Host: 127.0.0.1:{self._port}", f"Authorization: Bearer {self._token}"]
        lines += [f"Content-Length: {len(body)}", "Content-Type: application/json", "", ""]
        self._writer.write("\r\n".join(lines).encode() + body)
        return await self._reader.readuntil(b"\r\n\r\n")

    async def call(self, path, body=None):
        try:
            head = await self._ask(*(("POST", path, json.dumps(body).encode()) if body else ("GET", path)))
        except (asyncio.IncompleteReadError, ConnectionResetError):  # it was closed as idle, as this was sent
            self.close()
            head = await self._ask("GET", path)
        reply = await self._reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        assert head.startswith(b"HTTP/1.1 20"), (path, reply)
        return reply

    async def chunks(self, path):
        assert (await self._ask("GET", path)).startswith(b"HTTP/1.1 200")
        while size := int(await self._reader.readline(), 16):
            yield await self._reader.readexactly(size + 2)

    def close(self):
        if writer := self._writer:
            self._writer = None
            writer.close()


class Piece(NamedTuple):
    entries: list[dict]
    others: list[dict]


@lru_cache(1000)
def _parsed(chunk):
    """Once for all the dashboards that get the same bytes."""
    entries = [json.loads(line[6:]) for line in chunk.split(b"\n") if line.startswith(b"data: ")]
    assert [each["cursor"] - entries[0]["cursor"] for each in entries] == list(range(len(entries))), "an event was lost"
    others = [each for each in entries if each["kind"] != "agent.progressed"]
    return Piece(entries, others)


def pages(project, work):
    """What each page reads from the coordinator itself, and not through it from a host."""
    own = {
        "A work": [f"/api/works/{work}", f"/api/works/{work}/comments"],
        "Agents": [f"/api/agents?project={project}&limit=10"],
        "Works": [f"/api/works?project={project}&limit=50", f"/api/drafts?project={project}"],
        "Attention": [
            f"/api/attention?project={project}&everyone=false",
            f"/api/works?project={project}&status=combined&limit=10",
        ],
        "Hosts": ["/api/hosts", "/api/members"],
        "Audit": ["/api/audit?limit=100", "/api/members"],
    }
    return {name: [*_SHELL, *paths] for name, paths in own.items()}


class Dashboard:
    def __init__(self, port, member, token, paths, cursor):
        self._member, self._stream = member, Connection(port, token)
        self._connections = {path: Connection(port, token) for path in paths}
        self._subjects = {path: found[1] for path in paths if (found := _OF_A_WORK.match(path))}
        self._listed, self._stale, self._due = {}, set(), asyncio.Event()
        self.cursor, self.opened = cursor, asyncio.Event()
        self.arrivals, self.read_seconds = [], []

    async def run(self):
        try:
            await asyncio.gather(*map(self._read, self._connections))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._refresh())
                with closing(self._stream):
                    async for chunk in self._stream.chunks(f"/api/events/live?after={self.cursor}"):
                        self.opened.set()
                        self._take(time.monotonic(), _parsed(chunk))
                raise ConnectionError("the stream ended")
        finally:
            for connection in self._connections.values():
                connection.close()

    def _take(self, now, piece):
        if not piece.entries:
            return
        assert piece.entries[0]["cursor"] == self.cursor + 1, "an event was lost or repeated"
        self.cursor = piece.entries[-1]["cursor"]
        self.arrivals.append((now, piece.entries))
        for entry in piece.others:
            self._stale.update(path for path in self._connections if self._alters(entry, path))
        if self._stale:
            self._due.set()

    def _alters(self, entry, path):
        work, kind = entry["work"], entry["kind"]
        if not work:
            return True
        if path in self._subjects:
            return self._subjects[path] == work
        if not _MADE_OF_WORKS.match(path):
            return False
        if work in self._listed[path]:
            return True
        if kind == "attention.raised" and path.startswith("/api/attention"):
            return entry["data"]["member"] in (None, self._member)
        return entry["actor"] == self._member or kind.startswith("work.")

    async def _refresh(self):
        while await self._due.wait():
            paths, self._stale, began = self._stale, set(), time.monotonic()
            self._due.clear()
            await asyncio.gather(*map(self._read, paths))
            await asyncio.sleep(max(0.1, time.monotonic() - began))

    async def _read(self, path):
        began = time.monotonic()
        reply = await self._connections[path].call(path)
        self.read_seconds.append(time.monotonic() - began)
        if _MADE_OF_WORKS.match(path) and path not in self._subjects:
            self._listed[path] = {each.get("work") or each.get("id") for each in json.loads(reply)}
