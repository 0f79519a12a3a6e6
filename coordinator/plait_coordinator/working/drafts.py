"""Drafts: requests that teammates edit together. Nothing of one runs."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, Field

from plait_coordinator.rules.model.attaching import Attachment, AttachmentIds
from plait_coordinator.rules.model.split import AgentSpec
from plait_coordinator.rules.model.team import Role
from plait_coordinator.rules.people import searching
from plait_coordinator.store.documents import Shelf
from plait_coordinator.store.records import Records
from plait_coordinator.transactions import State, Transaction
from plait_proto.documents import Document
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.ids import ID, ProjectId, new_id
from plait_proto.parts import MAX_AGENTS, MAX_TEXT, Responsibility, folded

MAX_DRAFTS = 500  # of a team
Short = Annotated[str, Field(max_length=200)]
Long = Annotated[str, Field(max_length=MAX_TEXT)]


class DraftAgent(AgentSpec):
    """An agent that may be unfinished."""

    name: Short = ""
    responsibility: Annotated[Responsibility, BeforeValidator(folded)] = Responsibility.IMPLEMENT
    brief: Long = ""
    after: list[Short] = Field(default=[], max_length=64)


class NewDraft(Document):
    project: Annotated[ProjectId, Field(pattern=ID)]
    request: Long = ""
    agents: list[DraftAgent] = Field(default=[], max_length=MAX_AGENTS)
    branch: Short | None = None
    attachments: AttachmentIds = []


class DraftEdit(NewDraft):
    version: int = Field(description="The one that was edited. If it is no longer the newest, the edit is refused.")


class Draft(BaseModel):
    id: str
    project: ProjectId
    request: str
    agents: list[DraftAgent]
    branch: str | None
    attachments: list[Attachment]
    version: int
    author: str
    edited_by: str
    updated_at: datetime


DRAFTS = Shelf("draft", Draft)


class Drafts:
    def __init__(self, state: State) -> None:
        self._state, self._me = state, state.caller

    def newest(self, project: ProjectId | None, query: str) -> list[Draft]:
        with self._state.reading() as records:
            found = [draft for draft in records.documents(DRAFTS).values() if project in (None, draft.project)]
        if words := searching.words(query):
            found = [each for each in found if all(map(searching.index(each.id, each.request).__contains__, words))]
        return sorted(found, key=lambda draft: draft.updated_at, reverse=True)

    def get(self, id: str) -> Draft:
        with self._state.reading() as records:
            return _draft(records, id)

    def add(self, new: NewDraft) -> Draft:
        with self._state.transaction(Role.EDITOR) as transaction:
            if transaction.records.count_documents(DRAFTS) >= MAX_DRAFTS:
                raise refused(f"The team has {MAX_DRAFTS} drafts, which is the limit.", "Remove some.")
            return self._save(transaction, new, new_id("d"), 1, self._me.name)

    def edit(self, id: str, edit: DraftEdit) -> Draft:
        with self._state.transaction(Role.EDITOR) as transaction:
            old = _draft(transaction.records, id)
            if edit.version != old.version:
                hint = "Load it again, and make your change to that."
                raise refused(f"{old.edited_by} has changed this draft since you loaded it.", hint)
            return self._save(transaction, edit, id, old.version + 1, old.author)

    def remove(self, id: str) -> Draft:
        with self._state.transaction(Role.EDITOR) as transaction:
            return remove(transaction, id)

    def _save(self, transaction: Transaction, new: NewDraft, id: str, version: int, author: str) -> Draft:
        records = transaction.records
        draft = Draft(
            **new.model_dump(include={"request", "agents", "branch"}),
            id=id,
            project=(project := records.project(new.project).id),
            attachments=records.attachments(project, new.attachments),
            version=version,
            author=author,
            edited_by=self._me.name,
            updated_at=transaction.now,
        )
        records.save_document(DRAFTS, id, self._me, draft)
        records.refer(id, draft.attachments)
        transaction.record("draft.saved", self._me, id=id, project=project, version=version)
        return draft


def remove(transaction: Transaction, id: str, became: str | None = None) -> Draft:
    draft = _draft(transaction.records, id)
    transaction.records.drop_document(DRAFTS, id)
    transaction.records.refer(id, ())
    assert transaction.actor
    transaction.record("draft.removed", transaction.actor, id=id, project=draft.project, became=became)
    return draft


def _draft(records: Records, id: str) -> Draft:
    if found := records.document(DRAFTS, id):
        return found.document
    hint = "It may have been run or removed: see `plait works` and `plait drafts`."
    raise PlaitError(f"There is no draft {id!r}.", hint, Kind.NOT_FOUND)
