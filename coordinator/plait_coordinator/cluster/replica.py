"""This process among its replicas. Alone, it does nothing."""

import asyncio
from contextlib import aclosing, suppress

from plait_coordinator.authority import Authority
from plait_coordinator.bus import CONNECTIONS
from plait_coordinator.cluster.lending import Lending
from plait_coordinator.cluster.post import Post
from plait_coordinator.cluster.roll import Roll
from plait_coordinator.store.database import DatabaseAway
from plait_coordinator.transactions import State
from plait_proto.errors import invalid
from plait_proto.ids import HostId


class Replica:
    def __init__(self, state: State, authority: Authority, redis: str | None) -> None:
        if redis and not state.database.shareable:
            raise invalid("Replicas need PostgreSQL as well as Redis.", "Add --database postgresql://USER@HOST/NAME.")
        self._state, self.roll = state, Roll(state.database)
        self.post = Post(redis, self.roll, authority.key_for("replicas"))
        self.lending = Lending(self.post)
        self.elsewhere: dict[HostId, str] = {}  # hosts that are connected to another replica

    async def run(self) -> None:
        if not self._state.database.shareable:
            return
        bus, loop = self._state.bus, asyncio.get_running_loop()

        def pass_on(topics: list[str]) -> None:
            for other in self.post.others:
                self.post.send(other, "wake", topics=topics)

        bus.pass_on = lambda topics: loop.call_soon_threadsafe(pass_on, topics)
        self.post.takers["wake"] = lambda _sender, message, _data: bus.wake(message["topics"])
        # So with Redis away, or a replica that died before it could tell of a change, all is read again each second.
        self.post.on_loss.append(lambda _: bus.wake_all())
        try:
            async with asyncio.TaskGroup() as tasks, aclosing(bus.changes(CONNECTIONS, 5)) as changes:
                posting = tasks.create_task(self.post.run())
                async for _ in changes:
                    with suppress(DatabaseAway):
                        await self.locate()
                posting.cancel()
        finally:
            bus.pass_on = None

    async def locate(self) -> None:
        def read() -> dict[HostId, str]:
            with self._state.reading() as records:
                return records.connections()

        if self._state.database.shareable:
            self.elsewhere = {host: at for host, at in (await asyncio.to_thread(read)).items() if at != self.roll.me}
