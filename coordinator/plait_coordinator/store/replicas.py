"""What replicas know of each other: who is alive, and which of them each host is connected to."""

import sqlalchemy as sa

from plait_coordinator.store.scope import Scope
from plait_coordinator.store.tables import connections, replicas, shared
from plait_proto.ids import HostId


class ReplicaRecords(Scope):
    def shared(self, name: str) -> str | None:
        return self._run(sa.select(shared.c.value).filter_by(name=name)).scalar()

    def share(self, name: str, value: str) -> None:
        if not self._run(shared.update().filter_by(name=name), {"value": value}).rowcount:
            self._insert(shared, [{"name": name, "value": value}])

    def beat(self, id: str, count: int) -> dict[str, int]:
        """Gives the others' counts."""
        if not self._run(replicas.update().filter_by(id=id), {"beats": count}).rowcount:
            self._insert(replicas, [{"id": id, "beats": count}])
        return {other: beats for other, beats in self._run(sa.select(replicas).where(replicas.c.id != id))}  # noqa: C416

    def drop_replica(self, id: str) -> None:
        self._run(replicas.delete().filter_by(id=id))

    def connections(self) -> dict[HostId, str]:
        return {host: replica for host, replica in self._run(sa.select(connections))}  # noqa: C416

    def connect(self, host: HostId, replica: str) -> None:
        self._run(connections.delete().filter_by(host=host))
        self._insert(connections, [{"host": host, "replica": replica}])

    def disconnect(self, host: HostId, replica: str) -> bool:
        """False if it has dialled another replica since."""
        return bool(self._run(connections.delete().filter_by(host=host, replica=replica)).rowcount)
