"""Personas: settings for an agent, saved under a name."""

from plait_coordinator.rules import rights
from plait_coordinator.rules.split import Persona
from plait_coordinator.rules.team import Role
from plait_coordinator.store.records import Records
from plait_coordinator.transactions import State
from plait_proto.documents import suggest
from plait_proto.errors import Kind, PlaitError, refused


class Personas:
    def __init__(self, state: State) -> None:
        self._state, self._me = state, state.caller

    def all(self) -> list[Persona]:
        with self._state.reading() as records:
            return list(records.personas().values())

    def save(self, persona: Persona, *, replace: bool) -> Persona:
        """Works that used it keep the settings that it had then."""
        with self._state.transaction(Role.EDITOR) as transaction:
            if replace:
                self._own(transaction.records, persona.name)
            elif persona.name.lower() in transaction.records.personas():
                raise refused(f"There is a persona {persona.name!r} already.", "Change it with `plait persona edit`.")
            transaction.records.save_persona(persona, self._me)
            transaction.record("persona.saved", self._me, name=persona.name)
        return persona

    def remove(self, name: str) -> Persona:
        with self._state.transaction(Role.EDITOR) as transaction:
            persona = self._own(transaction.records, name)
            transaction.records.drop_persona(name)
            transaction.record("persona.removed", self._me, name=persona.name)
        return persona

    def _own(self, records: Records, name: str) -> Persona:
        """Its instructions steer agents on the hosts of all who use it, so not every editor may change it."""
        known = records.personas()
        if name.lower() not in known:
            raise PlaitError(f"There is no persona {name[:80]!r}.", suggest(name, known), Kind.NOT_FOUND)
        rights.require_own_or_admin(self._me, records.persona_author(name))
        return known[name.lower()]
