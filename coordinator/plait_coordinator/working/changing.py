"""What all of a member's commands on a work have in common."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from datetime import datetime

from plait_coordinator.rules.model.attaching import Attachment
from plait_coordinator.rules.model.fleet import Fleet, Host, named
from plait_coordinator.rules.model.split import Choice
from plait_coordinator.rules.model.team import Role
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import queries, rights, steering
from plait_coordinator.rules.people.staffing import Defaults
from plait_coordinator.team.personas import PERSONAS
from plait_coordinator.transactions import State
from plait_proto.errors import Kind, PlaitError, invalid
from plait_proto.ids import HostId, ItemId


class Changing:
    def __init__(self, state: State) -> None:
        self._state, self._me = state, state.caller

    def get(self, id: str) -> Work:
        with self._state.reading() as records:
            return records.work(id)

    async def until(self, id: str, condition: Callable[[Work], bool]) -> Work:
        async with aclosing(self._state.bus.changes(id)) as changes:
            async for _ in changes:
                work = await asyncio.to_thread(self.get, id)
                if await asyncio.to_thread(condition, work):
                    return work
        raise PlaitError("The coordinator is shutting down.", kind=Kind.UNAVAILABLE)

    def _defaults(self, choice: Choice) -> Defaults:
        with self._state.reading() as records:
            return Defaults(choice, records.documents(PERSONAS))

    def _own(self, fleet: Fleet, id: HostId) -> Host:
        if id not in fleet:
            raise invalid("That host has not linked this project.", "Run `plait link` in its checkout.")
        rights.require_own(self._me, host := named(fleet, id))
        return host

    @contextmanager
    def _command(self, id: str, name: str, **data: object) -> Iterator[tuple[Work, Fleet, datetime]]:
        """One that is for the driver alone."""
        with self._change(id, name, **data) as (work, fleet, now):
            rights.require_driver(self._me, work)
            yield work, fleet, now

    @contextmanager
    def _change(self, id: str, name: str, /, **data: object) -> Iterator[tuple[Work, Fleet, datetime]]:
        """The block decides whether the member may."""
        with self._state.transaction(Role.VIEWER) as transaction, transaction.changing(id) as (work, fleet):
            queries.require_open(work)
            names = {a.id: a.name for a in work.round.agents} | {str(id): host.name for id, host in fleet.items()}
            data |= {
                key: names.get(str(data[key]), data[key]) for key in ("agent", "host") if isinstance(data.get(key), str)
            }
            transaction.record(f"command.{name}", work, **data)
            yield work, fleet, transaction.now

    def _say(
        self,
        work: Work,
        agent: str,
        text: str,
        attached: Sequence[ItemId],
        fleet: Fleet,
        now: datetime,
        files: Sequence[Attachment] = (),
    ) -> None:
        """From anyone but the driver, it is a proposal."""
        rights.require_role(self._me, Role.COMMENTER)
        if rights.drives(self._me, work):
            rights.require_driver(self._me, work)
            steering.guide(work, agent, text, self._me.name, fleet, now, attached, files)
        else:
            steering.propose(work, agent, text, self._me.name, now, attached, files)
