"""What members save under a name: personas, which are an agent's settings, and presets, which are splits."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from plait_coordinator.rules.model.split import BUILT_IN, AgentSpec, Persona, Preset
from plait_coordinator.rules.model.team import Role
from plait_coordinator.rules.people import rights
from plait_coordinator.store.documents import Shelf
from plait_coordinator.store.records import Records
from plait_coordinator.transactions import State, Transaction
from plait_proto.documents import suggest
from plait_proto.errors import Kind, PlaitError, invalid, refused
from plait_proto.parts import validated

Saved = TypeVar("Saved", Persona, Preset)
PERSONAS, PRESETS = Shelf("persona", Persona), Shelf("preset", Preset)


class _Named(Generic[Saved]):
    """Works that used one keep what it said then."""

    _shelf: Shelf[Saved]

    def __init__(self, state: State) -> None:
        self._state, self._me = state, state.caller

    def all(self) -> list[Saved]:
        with self._state.reading() as records:
            return list(records.documents(self._shelf).values())

    def remove(self, name: str) -> Saved:
        with self._state.transaction(Role.EDITOR) as transaction:
            saved = self._own(transaction.records, name)
            transaction.records.drop_document(self._shelf, name)
            transaction.record(f"{self._shelf.kind}.removed", self._me, name=saved.name)
        return saved

    def _save(self, transaction: Transaction, saved: Saved) -> Saved:
        transaction.records.save_document(self._shelf, saved.name, self._me, saved)
        transaction.record(f"{self._shelf.kind}.saved", self._me, name=saved.name)
        return saved

    def _own(self, records: Records, name: str) -> Saved:
        """Its words steer agents on the hosts of all who use it, so not every editor may change it."""
        if not (found := records.document(self._shelf, name)):
            hint = suggest(name, records.documents(self._shelf))
            raise PlaitError(f"There is no {self._shelf.kind} {name[:80]!r}.", hint, Kind.NOT_FOUND)
        rights.require_own_or_admin(self._me, found.author)
        return found.document


class Personas(_Named[Persona]):
    _shelf = PERSONAS

    def save(self, persona: Persona, *, replace: bool) -> Persona:
        with self._state.transaction(Role.EDITOR) as transaction:
            if replace:
                self._own(transaction.records, persona.name)
            elif transaction.records.document(PERSONAS, persona.name):
                raise refused(f"There is a persona {persona.name!r} already.", "Change it with `plait persona edit`.")
            return self._save(transaction, persona)


class Presets(_Named[Preset]):
    _shelf = PRESETS

    def all(self) -> list[Preset]:
        return [*BUILT_IN.values(), *super().all()]

    def save(self, name: str, agents: Sequence[AgentSpec]) -> Preset:
        with self._state.transaction(Role.EDITOR) as transaction:
            if name.lower() in BUILT_IN or transaction.records.document(PRESETS, name):
                self._own(transaction.records, name)
            return self._save(transaction, Preset(name=name, agents=validated(agents), built_in=False))

    def _own(self, records: Records, name: str) -> Preset:
        if name.lower() in BUILT_IN:
            raise refused(f"The preset {name!r} is built in, and stays as it is.", "Save yours under another name.")
        return super()._own(records, name)


def preset(records: Records, name: str) -> list[AgentSpec]:
    if name in BUILT_IN:
        return BUILT_IN[name].agents
    if found := records.document(PRESETS, name):
        return found.document.agents
    raise invalid(f"There is no preset {name!r}.", suggest(name, [*BUILT_IN, *records.documents(PRESETS)]))
