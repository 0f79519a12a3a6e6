"""Hosts, their slots and their one-time keys."""

from collections.abc import Collection, Iterable
from datetime import datetime

import sqlalchemy as sa

from plait_coordinator.rules.model.fleet import Host
from plait_coordinator.store.scope import Scope
from plait_coordinator.store.tables import (
    assignments,
    connections,
    hosts,
    links,
    one_time_keys,
    works,
)
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import HostId, ProjectId, TeamId, WorkId
from plait_proto.v1 import host_pb2 as pb


class HostRecords(Scope):
    def desired(self, host: HostId) -> pb.Desired:
        messages, linked, keys = (self._run(query, {"host": host}).scalars().all() for query in _DESIRED)
        return pb.Desired(
            assignments=map(pb.Assignment.FromString, filter(None, messages)), project_ids=linked, key_ids=keys
        )

    def hosts(self, *conditions: sa.ColumnElement[bool]) -> list[Host]:
        """Those that are not revoked, as `host` too."""
        query = self._select(hosts.c.state).where(hosts.c.name.is_not(None), *conditions).order_by(hosts.c.name)
        return list(map(Host.model_validate_json, self._column(query)))

    def absent_hosts(self) -> list[Host]:
        return self.hosts(hosts.c.id.not_in(sa.select(connections.c.host)))

    def hosts_in_doubt(self) -> list[Host]:
        """All, if any doubts a peer's identity. Otherwise none."""
        doubting = self._select(hosts.c.id).where(hosts.c.doubts == sa.true()).limit(1)
        return self.hosts() if self._column(doubting) else []

    def has_host_named(self, team: TeamId, name: str) -> bool:
        return bool(self.hosts(hosts.c.team == team, hosts.c.name == name.lower().replace("\0", "")))

    def require_hosts(self, ids: Collection[HostId]) -> None:
        for id in set(ids) - set(self._run(_KNOWN, {"ids": list(ids)}).scalars()):
            self.host(id)

    def host(self, id: str) -> Host:
        if (found := self._run(_HOST, {"host": id}).first()) and self._team in (None, found.team):
            return Host.model_validate_json(found.state)
        raise PlaitError(f"There is no host {id[:80]!r}.", "List them with `plait hosts`.", Kind.NOT_FOUND)

    def add_host(self, host: Host) -> None:
        row = {"id": host.id, "team": host.team, "name": host.name.lower(), "state": host.model_dump_json()}
        self._insert(hosts, [{**row, "doubts": False}])

    def save_host(self, host: Host) -> None:
        row = {"name": None if host.revoked else host.name.lower(), "state": host.model_dump_json()}
        self._run(hosts.update().filter_by(id=host.id), {**row, "doubts": bool(host.offer.doubts) and not host.revoked})
        if host.revoked:
            self._run(links.update().filter_by(host=host.id), {"member": None})

    def fleet(self, project: ProjectId, apart_from: str = "") -> dict[HostId, Host]:
        """The hosts that have ever linked a project, with the slots that works other than `apart_from` have or want."""
        found = {}
        for state, haves, compares, busy, queued in self._run(_FLEET, {"project": project, "work": apart_from}).all():
            host = Host.model_validate_json(state)
            host.haves, host.compares, host.busy = haves.split(), compares, busy or 0
            if queued and (first := self._run(_FIRST, {"host": host.id, "work": apart_from}).first()):
                host.first_in_line = first.slots, first.turn
            found[host.id] = host
        return found

    def next_to_serve(self, id: HostId) -> WorkId | None:
        """The work that is first in line for the host, if that has a slot to give."""
        if not (first := self._run(_FIRST, {"host": id, "work": ""}).first()):
            return None
        host = Host.model_validate_json(self._run(sa.select(hosts.c.state).filter_by(id=id)).scalar_one())
        taken = self._run(sa.select(sa.func.sum(assignments.c.slots)).filter_by(host=id)).scalar_one()
        return WorkId(first.work) if host.online and taken < host.capacity else None

    def add_keys(self, host: HostId, keys: Iterable[pb.OneTimeKey], expires: datetime) -> None:
        row = {"host": host, "expires": expires.timestamp()}
        self._insert(one_time_keys, [{**row, "id": key.id, "key": key.SerializeToString()} for key in keys])

    def keys_in_stock(self, host: HostId) -> int:
        return int(self._run(_STOCK, {"host": host}).scalar_one())

    def take_key(self, host: HostId, transfer: str) -> bytes | None:
        stock = sa.select(one_time_keys.c.id).filter_by(host=host, transfer=None)
        oldest = stock.order_by(one_time_keys.c.expires).limit(1).scalar_subquery()
        taken = one_time_keys.update().filter_by(host=host, id=oldest).values(transfer=transfer)
        return self._run(taken.returning(one_time_keys.c.key)).scalar()

    def drop_stock(self, host: HostId) -> None:
        self._run(one_time_keys.delete().filter_by(host=host, transfer=None))

    def drop_keys(self, transfers: Collection[str]) -> set[HostId]:
        """Returns the hosts whose keys they were."""
        spent = one_time_keys.delete().where(one_time_keys.c.transfer.in_(transfers))
        return set(self._run(spent.returning(one_time_keys.c.host)).scalars())

    def expire_keys(self, now: datetime) -> set[HostId]:
        """Returns the hosts that lost some."""
        old = one_time_keys.delete().filter_by(transfer=None).where(one_time_keys.c.expires <= now.timestamp())
        return set(self._run(old.returning(one_time_keys.c.host)).scalars())


_ID = sa.bindparam("host", type_=sa.Text)
_HOST = sa.select(hosts.c.team, hosts.c.state).where(hosts.c.id == _ID, hosts.c.name.is_not(None))
_STOCK = sa.select(sa.func.count(one_time_keys.c.id)).filter_by(host=_ID, transfer=None)
_DESIRED = (
    sa.select(assignments.c.message).filter_by(host=_ID).order_by(assignments.c.work),
    sa.select(links.c.project).filter_by(host=_ID).order_by(links.c.project),
    sa.select(one_time_keys.c.id).filter_by(host=_ID).order_by(one_time_keys.c.id),
)
_KNOWN = sa.select(hosts.c.id).where(hosts.c.id.in_(sa.bindparam("ids", expanding=True)), hosts.c.name.is_not(None))
_OF_OTHERS = assignments.c.work != sa.bindparam("work")
_FLEET = (
    sa.select(
        hosts.c.state,
        links.c.haves,
        sa.exists().where(
            works.c.comparer == hosts.c.id, works.c.project == links.c.project, works.c.id != sa.bindparam("work")
        ),
        *(
            sa.select(total).where(assignments.c.host == hosts.c.id, _OF_OTHERS).scalar_subquery()
            for total in (sa.func.sum(assignments.c.slots), sa.func.count(assignments.c.turn))
        ),
    )
    .join_from(hosts, links)
    .where(links.c.project == sa.bindparam("project"))
)
_FIRST = (
    sa.select(assignments.c.work, assignments.c.slots, assignments.c.turn)
    .join(works)
    .where(assignments.c.host == sa.bindparam("host"), assignments.c.turn.is_not(None), _OF_OTHERS)
    .order_by(assignments.c.slots, assignments.c.turn, works.c.position)
    .limit(1)
)
