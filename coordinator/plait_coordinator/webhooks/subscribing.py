"""What admins can do with webhooks."""

import asyncio
import base64
import os
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, HttpUrl

from plait_coordinator.rules.model.team import Role
from plait_coordinator.rules.people import rights
from plait_coordinator.store.documents import Shelf
from plait_coordinator.store.records import Records
from plait_coordinator.transactions import State
from plait_coordinator.webhooks.addresses import is_refused
from plait_coordinator.webhooks.messages import SECRET_PREFIX, Format, Message
from plait_coordinator.webhooks.posting import Delivery, Subscription, post
from plait_proto.documents import Document
from plait_proto.errors import Kind, PlaitError, invalid, refused
from plait_proto.ids import new_id

MAX_WEBHOOKS = 20  # of a team
WEBHOOKS = Shelf("webhook", Subscription)  # its kind is also the bus's topic for changes to the set


class NewWebhook(Document):
    url: HttpUrl
    format: Format = "json"


class Webhook(BaseModel):
    id: str
    url: str = Field(description="Without its path, which is often a secret.")
    format: Format
    last: Delivery | None


class AddedWebhook(Webhook):
    secret: str = Field(description="It signs each delivery, and is not shown again.")


class Webhooks:
    def __init__(self, state: State) -> None:
        self._state, self._me = state, state.caller

    def all(self) -> list[Webhook]:
        rights.require_role(self._me, Role.ADMIN)
        with self._state.reading() as records:
            return list(map(_shown, records.documents(WEBHOOKS).values()))

    def add(self, new: NewWebhook) -> AddedWebhook:
        with self._state.transaction() as transaction:
            records = transaction.records
            if is_refused(new.url.host or ""):
                raise invalid("Webhooks do not go to link-local or metadata addresses.", "Give the receiver's own URL.")
            if records.count_documents(WEBHOOKS) >= MAX_WEBHOOKS:
                raise refused(f"The team has {MAX_WEBHOOKS} webhooks, which is the limit.", "Remove one.")
            id, secret = new_id("e"), SECRET_PREFIX + base64.b64encode(os.urandom(24)).decode()
            added = Subscription(id=id, url=str(new.url), format=new.format, secret=secret, cursor=records.cursor())
            records.save_document(WEBHOOKS, id, self._me, added)
            transaction.record("webhook.added", self._me, id=id)
            transaction.wake.add(WEBHOOKS.kind)
        return AddedWebhook(**dict(_shown(added)), secret=secret)

    def remove(self, id: str) -> Webhook:
        with self._state.transaction() as transaction:
            removed = _subscription(transaction.records, id)
            transaction.records.drop_document(WEBHOOKS, id)
            transaction.record("webhook.removed", self._me, id=id)
            transaction.wake.add(WEBHOOKS.kind)
        return _shown(removed)

    async def test(self, id: str, site: str) -> Webhook:
        now, text = self._state.clock(), f"{self._me.name} is testing this webhook."
        last = await post(
            await asyncio.to_thread(self._get, id), Message(new_id("x"), "test", now, {}, text, site), now
        )
        return _shown(await asyncio.to_thread(update, self._state, id, last=last))

    def _get(self, id: str) -> Subscription:
        rights.require_role(self._me, Role.ADMIN)
        with self._state.reading() as records:
            return _subscription(records, id)


def update(state: State, id: str, **changes: object) -> Subscription:
    with state.transaction() as transaction:
        records = transaction.records
        if not (found := records.document(WEBHOOKS, id)):
            raise _unknown(id)
        changed = found.document.model_copy(update=changes)
        records.save_document(WEBHOOKS, id, records.member(found.author), changed)
        return changed


def _subscription(records: Records, id: str) -> Subscription:
    if found := records.document(WEBHOOKS, id):
        return found.document
    raise _unknown(id)


def _unknown(id: str) -> PlaitError:
    return PlaitError(f"There is no webhook {id!r}.", "List them with `plait webhook list`.", Kind.NOT_FOUND)


def _shown(subscription: Subscription) -> Webhook:
    parts = urlsplit(subscription.url)
    url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    return Webhook(id=subscription.id, url=url, format=subscription.format, last=subscription.last)
