"""Questions about every team at once."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from plait_coordinator.rules.model.fleet import Host, Presence
from plait_coordinator.rules.model.team import Member, Secret
from plait_coordinator.store.scope import Scope
from plait_coordinator.store.tables import hosts, links, members, secrets, works


class CensusRecords(Scope):
    def hosts_by_presence(self) -> Counter[Presence]:
        states = self._column(self._select(hosts.c.state).where(hosts.c.name.is_not(None)))
        return Counter(Host.model_validate_json(state).presence for state in states)

    def works_by_status(self) -> dict[str, int]:
        query = self._select(works.c.status).add_columns(sa.func.count()).group_by(works.c.status)
        return {row[0]: row[1] for row in self._run(query)}

    def holders(self, digests: Collection[str], now: datetime) -> dict[str, Member]:
        """The member of each of these secrets that is still good."""
        found: dict[str, Member] = {}
        for digest, secret, member, project in self._run(_HOLDERS, {"digests": list(digests)}):
            if digest not in found and not Secret.model_validate_json(secret).expired(now):
                found[digest] = Member.model_validate_json(member)
            if project and digest in found:
                found[digest].linked.append(project)
        return found


_HOLDERS = (
    sa.select(secrets.c.digest, secrets.c.state, members.c.state, links.c.project)
    .select_from(secrets.join(members).outerjoin(links, links.c.member == members.c.id))
    .where(secrets.c.digest.in_(sa.bindparam("digests", expanding=True)), members.c.name.is_not(None))
    .distinct()
)
