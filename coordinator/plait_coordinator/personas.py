"""Personas: settings for an agent, saved under a name."""

from plait_coordinator.rules.split import Persona
from plait_coordinator.transactions import State
from plait_proto.documents import suggest
from plait_proto.errors import Kind, PlaitError, refused


class Personas:
    def __init__(self, state: State) -> None:
        self._state = state

    def all(self) -> list[Persona]:
        with self._state.database.reading() as records:
            return list(records.personas().values())

    def save(self, persona: Persona, *, replace: bool) -> Persona:
        """Works that used it keep the settings that it had then."""
        with self._state.transaction() as transaction:
            known = transaction.records.personas()
            if replace:
                _require(persona.name, known)
            elif persona.name.lower() in known:
                raise refused(f"There is a persona {persona.name!r} already.", "Change it with `plait persona edit`.")
            transaction.records.save_persona(persona.name, persona)
            transaction.record("persona.saved", name=persona.name)
        return persona

    def remove(self, name: str) -> Persona:
        with self._state.transaction() as transaction:
            persona = _require(name, transaction.records.personas())
            transaction.records.save_persona(name, None)
            transaction.record("persona.removed", name=persona.name)
        return persona


def _require(name: str, known: dict[str, Persona]) -> Persona:
    if name.lower() not in known:
        raise PlaitError(f"There is no persona {name[:80]!r}.", suggest(name, known), Kind.NOT_FOUND)
    return known[name.lower()]
