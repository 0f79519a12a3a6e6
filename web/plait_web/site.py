"""The coordinator as one request reached it: whether under a name of its own, and whether from a page of its own."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import Response

from plait_coordinator.coordinator import Coordinator
from plait_coordinator.reviewing.previews import PREVIEW_ID
from plait_coordinator.team.browsers import Browsers
from plait_proto.dialling import is_loopback
from plait_proto.errors import forbidden


@dataclass
class Site:
    coordinator: Coordinator
    request: HTTPConnection

    @property
    def browsers(self) -> Browsers:
        return self.coordinator.browsers.known

    @property
    def url(self) -> str:
        """Where people are sent."""
        return self.browsers.url(self.coordinator.settings)

    @cached_property
    def origin(self) -> str:
        """Fails for a name that is not the coordinator's, since a foreign page can point its own name here."""
        settings, host = self.coordinator.settings, self.request.headers.get("host", "").lower()
        if (public := self.browsers.public_url) and host == urlsplit(public).netloc:
            return public
        # At any port, which may be a tunnel's.
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if is_loopback(name) or name == settings.address.lower():
            return f"{urlsplit(settings.url).scheme}://{host}"
        hint = "Behind a reverse proxy, give the proxy's URL to `plait public-url` on the coordinator's machine."
        raise forbidden(f"This coordinator is not served as {host[:100]!r}.", hint)

    @property
    def preview_origin(self) -> str | None:
        """If the name is a preview's. One under .localhost is at any port, and plain even if a forwarder adds TLS."""
        host = self.request.headers.get("host", "").lower()
        label, _, domain = host.partition(".")
        if not re.fullmatch(PREVIEW_ID, label):
            return None
        if re.fullmatch(r"localhost(:[0-9]+)?", domain):
            return f"http://{host}"
        return f"https://{host}" if domain == self.browsers.preview_domain else None

    @property
    def own_page(self) -> bool:
        """The browser says that a page of this origin, or the person, asked. SameSite cannot: it ignores ports."""
        headers = self.request.headers
        if "origin" in headers:
            return headers["origin"] == self.origin
        return self.request.scope["method"] == "GET" and headers.get("sec-fetch-site") in ("same-origin", "none")

    def cookie(self, kind: str) -> str:
        return self.request.cookies.get(self._name(kind), "")

    def set_cookie(
        self, response: Response, kind: str, value: str, seconds: float, sent: Literal["strict", "lax"] = "strict"
    ) -> None:
        response.set_cookie(self._name(kind), value, int(seconds), secure=self._tls, httponly=True, samesite=sent)

    @property
    def _tls(self) -> bool:
        return self.origin.startswith("https:")

    def _name(self, kind: str) -> str:
        # Coordinators on one machine share their cookies. With the prefix, no sibling domain can set this one.
        return f"{'__Host-' * self._tls}plait-{kind}-{self.coordinator.authority.fingerprint[:12]}"
