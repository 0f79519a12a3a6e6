"""Where browsers reach a coordinator, and who vouches for their users. In the database, for all replicas."""

import asyncio
import re
import time
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

from pydantic import BaseModel, Field

from plait_coordinator.settings import Settings
from plait_coordinator.store.database import Database, DatabaseAway
from plait_coordinator.store.records import Records
from plait_proto.dialling import endpoint, is_loopback
from plait_proto.errors import invalid

PAGE = "/sign-in"
CALLBACK = "/sign-in/callback"
FRESH_SECONDS = 0.1  # so a change holds everywhere that long after it is stored


class Provider(BaseModel, frozen=True):
    """An OpenID Connect provider."""

    issuer: str
    client_id: str
    client_secret: str = Field(repr=False)


class Browsers(BaseModel, hide_input_in_errors=True):
    public_url: str | None = None  # a reverse proxy's
    provider: Provider | None = None
    preview_domain: str | None = None  # with a port, unless that is 443

    def url(self, settings: Settings) -> str:
        scheme = urlsplit(settings.url).scheme
        return self.public_url or origin(f"{scheme}://{endpoint(settings.address, settings.port)}")


class SharedBrowsers:
    def __init__(self, database: Database) -> None:
        self._database, self._asked = database, 0.0
        self._reading: asyncio.Task[None] | None = None
        self.known = self.read()

    def read(self) -> Browsers:
        with self._database.reading() as records:
            return _stored(records)

    def change(self, **changes: object) -> Browsers:
        with self._database.writing() as records:
            changed = _stored(records).model_copy(update=changes)
            records.share("browsers", changed.model_dump_json())
        return changed

    async def refresh(self) -> None:
        """Requests share a read. While the database is away or slow, what was known stays."""
        if not self._reading or (self._reading.done() and time.monotonic() - self._asked > FRESH_SECONDS):
            self._asked, self._reading = time.monotonic(), asyncio.create_task(self._learn())
        if not self._reading.done():
            await asyncio.wait([self._reading], timeout=1)

    async def _learn(self) -> None:
        with suppress(DatabaseAway):
            self.known = await asyncio.to_thread(self.read)


def _stored(records: Records) -> Browsers:
    return Browsers.model_validate_json(records.shared("browsers") or "{}")


def origin(url: str) -> str:
    """As a browser writes it."""
    parts = checked_url(url)
    if parts.path.strip("/"):
        raise invalid("Plait cannot be served under a path.", "Give it a host name of its own.")
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(':443' if parts.scheme == 'https' else ':80')}"


def domain(text: str) -> str:
    """One that previews can have names under, as a browser writes it."""
    name = text.strip().lower().removeprefix("*.").removesuffix(":443")
    found = re.fullmatch(r"(?:[a-z0-9][a-z0-9-]{0,62}\.)+([a-z][a-z0-9-]{0,62})(?::([1-9][0-9]{0,4}))?", name)
    if not found or found[1] == "localhost" or int(found[2] or 0) >> 16 or len(name) > 200:
        hint = "Give one such as previews.example.net, with :PORT unless that is 443."
        raise invalid(f"{text[:100]!r} is not a domain that previews can have names under.", hint)
    return name


def checked_url(url: str) -> SplitResult:
    with suppress(ValueError):
        if re.fullmatch(r"(?i)https?://[\w.:\[\]-]+(/[\w./~%:-]*)?", url, re.ASCII):
            parts = urlsplit(url)
            if parts.hostname and parts.port != 0 and (parts.scheme == "https" or is_loopback(parts.hostname)):
                return parts
    raise invalid("That is not an https URL.", "Give one such as https://example.com. Plain http is for loopback only.")
