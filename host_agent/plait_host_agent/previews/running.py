"""The previews of this host, and its answers about them. None outlasts the daemon."""

import asyncio
from collections.abc import AsyncGenerator

from plait_host_agent.membership import consent
from plait_host_agent.previews.forwarding import Forwarder
from plait_host_agent.previews.server import Server
from plait_host_agent.site import Site
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.ids import checked
from plait_proto.v1 import host_pb2 as pb
from plait_proto.words import counted

_ENDED_KEPT = 8  # for their logs


class Previews:
    def __init__(self, site: Site, tasks: asyncio.TaskGroup) -> None:
        self._site, self._tasks = site, tasks
        self._servers: dict[str, Server] = {}
        self._forwarder = Forwarder(site.folders)
        self._closed = False

    def find(self, id: str) -> Server:
        if id not in self._servers:
            raise PlaitError("That preview does not run.", "Start it with `plait preview`.", Kind.NOT_FOUND)
        return self._servers[id]

    async def reply(self, query: pb.Query) -> AsyncGenerator[bytes, None]:
        asked = query.preview
        match asked.WhichOneof("body"):
            case "list":
                found = [each for each in self._servers.values() if query.project_id in ("", each.project)]
                yield _told([each for each in found if query.work_id in ("", each.work)])
            case "start":
                yield _told([await self._start(query)])
            case "wait":
                yield _told([await self.find(asked.id).settled() if asked.wait else self.find(asked.id)])
            case "stop":
                (server := self.find(asked.id)).stop("it was stopped")
                yield _told([await server.gone()])
            case "log":
                yield await asyncio.to_thread(self.find(asked.id).log.read_bytes)
            case "forward":
                yield str(await self._forwarder.port(asked.forward)).encode()
            case _:
                raise PlaitError("This host does not know that question.", "Upgrade Plait on it.")

    def decline(self, work: str) -> None:
        """A no for one work holds against a standing rule too."""
        for server in self._servers.values():
            if server.work == work and server.order.guest:
                server.stop(consent.REFUSAL)

    def stop_all(self, reason: str) -> None:
        for server in self._servers.values():
            server.stop(reason)

    async def drop(self, work: str) -> None:
        servers = {id: server for id, server in self._servers.items() if server.work == work}
        for server in servers.values():
            server.stop("its work was closed or discarded")
        for id, server in servers.items():
            await server.gone()
            self._servers.pop(id, None)

    async def shut_down(self) -> None:
        self._closed = True
        self._forwarder.close()
        self.stop_all("its host shut down")
        for server in list(self._servers.values()):
            await server.gone()

    async def _start(self, query: pb.Query) -> Server:
        id, order = checked(query.preview.id), query.preview.start
        # Its copy has to go before another of that name is made.
        while (server := self._servers.get(id)) and server.reason and server.live:
            await server.gone()
        if self._closed:
            raise refused(f"{self._site.name} is shutting down.", "Run `plait up` there.")
        new = Server(self._site, id, checked(query.project_id), checked(query.work_id), order)
        if not new.allowed():
            raise refused(f"The owner of {self._site.name} has not agreed to run this work.", "See `plait consent`.")
        if server and server.live:
            await server.show(order)
            return server
        most = self._site.offers.host_config().max_previews
        if sum(each.live for each in self._servers.values()) >= most:
            hint = "Stop one (see `plait previews`), name another --host, or raise max_previews in its config.toml."
            raise refused(f"{self._site.name} runs at most {counted(most, 'preview')} at once.", hint)
        for ended in [id, *[key for key, each in self._servers.items() if not each.live][:-_ENDED_KEPT]]:
            self._servers.pop(ended, None)
        self._servers[id] = new
        self._tasks.create_task(new.run())
        return new


def _told(servers: list[Server]) -> bytes:
    return pb.Previews(previews=[server.message() for server in servers]).SerializeToString()
