"""One request to a preview's origin: whether it may pass, and what each side is shown of the other."""

import asyncio
import re
from contextlib import aclosing

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import Message, Receive, Scope, Send

from plait_coordinator.bus import LEDGER
from plait_coordinator.coordinator import Coordinator
from plait_coordinator.reviewing.previews import Previews
from plait_proto.errors import Kind, PlaitError, forbidden
from plait_proto.ids import HostId
from plait_proto.racing import first
from plait_proto.wire import fingerprint
from plait_web.errors import status_of
from plait_web.previewing import proxy
from plait_web.previewing.passes import SECONDS, TICKET, Pass

_OUR_COOKIE = re.compile(r"\s*(__Host-)?plait-(preview|\w+-[0-9a-f]{12})\s*=", re.IGNORECASE)
_NOT_PASSED_ON = re.compile(r"host|cookie|forwarded|x-forwarded-.*")
_RECHECK_SOONEST, _RECHECK_LATEST = 1, 30  # seconds


class Visit:
    def __init__(self, coordinator: Coordinator, scope: Scope, origin: str) -> None:
        self._coordinator, self._scope, self._origin = coordinator, scope, origin
        self._id = origin.partition("://")[2].partition(".")[0]
        self._request = HTTPConnection(scope)
        self._headers = self._request.headers
        self._cookie_name = "__Host-plait-preview" if origin.startswith("https:") else "plait-preview"
        # Cut out as text, since the server must get the rest exactly as it was written.
        query = scope["query_string"].decode("latin-1").split("&")
        self._ticket = next((part.partition("=")[2] for part in query if part.startswith(f"{TICKET}=")), "")
        rest = "&".join(part for part in query if not part.startswith(f"{TICKET}="))
        self._target = scope["raw_path"].decode("latin-1") + (f"?{rest}" if rest else "")
        self._navigates = scope.get("method") == "GET" and self._headers.get("sec-fetch-mode") == "navigate"
        self._own_token = False

    async def __call__(self, receive: Receive, send: Send) -> None:
        begun = False

        async def noting(message: Message) -> None:
            nonlocal begun
            begun = True
            await send(message)

        try:
            await self._serve(receive, noting)
        except PlaitError as error:
            if not begun:
                # A page that was opened while its server starts comes back by itself.
                again = {"Refresh": "2"} if error.kind is Kind.UNAVAILABLE else {}
                headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", **again}
                await PlainTextResponse(f"{error}\n", status_of(error), headers)(self._scope, receive, send)
            elif self._scope["type"] == "http":
                raise ConnectionAbortedError("a preview's reply was cut short") from None

    async def _serve(self, receive: Receive, send: Send) -> None:
        held, fresh = await asyncio.to_thread(self._pass)
        previews, host = await asyncio.to_thread(self._admit, held)
        added = [
            ("content-security-policy", f"frame-ancestors 'self' {held.framer}".strip()),
            ("cache-control", "private"),  # or a proxy in front might show it to others
            *([("set-cookie", self._cookie(held))] if fresh else []),
        ]
        # Only a browser is sent on, to take the ticket out of its address bar. A script may keep no cookies.
        if self._ticket and self._navigates:
            onward = RedirectResponse(self._origin + self._target, 303, {**dict(added), "cache-control": "no-store"})
            await onward(self._scope, receive, send)
            return
        async with previews.tunnel(self._id, host) as tunnel:
            local = f"localhost:{tunnel.port}"
            exchange = proxy.Exchange(
                tunnel, self._target, local, self._inward(local), lambda got: self._outward(got, local) + added
            )
            await first(exchange.run(self._scope, receive, send), self._until_shut_out(held))

    def _pass(self) -> tuple[Pass, bool]:
        """And whether it is to become a cookie."""
        authority, cookies = self._coordinator.authority, self._request.cookies
        scheme, _, token = self._headers.get("authorization", "").partition(" ")
        # Any other token is the previewed application's.
        self._own_token = scheme.lower() == "bearer" and self._coordinator.access.accepts(token.strip())
        if self._own_token:
            return Pass(preview=self._id, digest=fingerprint(token.strip().encode()), purpose="token"), False
        if ticket := Pass.opened(authority, "ticket", self._ticket, self._id):
            return ticket, True
        # SameSite cannot decide this: previews under one domain are one site.
        site = self._headers.get("sec-fetch-site")
        own = site in ("same-origin", "none") if site else self._headers.get("origin", self._origin) == self._origin
        if not (own or self._navigates):
            raise forbidden("This request does not come from one of the preview's own pages.")
        if cookie := Pass.opened(authority, "cookie", cookies.get(self._cookie_name, ""), self._id):
            return cookie, False
        raise _shut_out()

    def _admit(self, held: Pass) -> tuple[Previews, HostId]:
        if not (member := self._coordinator.access.holder(held.digest, held.purpose)):
            raise _shut_out()
        previews = self._coordinator.desk(member).previews
        return previews, previews.visible(self._id)

    async def _until_shut_out(self, held: Pass) -> None:
        """Whatever takes a right away is in the ledger, but for a token's expiry."""
        await asyncio.sleep(_RECHECK_SOONEST)
        async with aclosing(self._coordinator.state.bus.changes(LEDGER, _RECHECK_LATEST)) as changes:
            async for _ in changes:
                await asyncio.to_thread(self._admit, held)
                await asyncio.sleep(_RECHECK_SOONEST)
        raise PlaitError("The coordinator is shutting down.", kind=Kind.UNAVAILABLE)

    def _cookie(self, held: Pass) -> str:
        if self._headers.get("sec-fetch-dest") == "iframe":
            sent = "SameSite=None; Secure; Partitioned"  # the only kind that a frame of another site can keep
        else:
            sent = "SameSite=Lax" + "; Secure" * self._origin.startswith("https:")
        value = held.sealed(self._coordinator.authority, "cookie")
        return f"{self._cookie_name}={value}; Path=/; Max-Age={SECONDS['cookie']}; HttpOnly; {sent}"

    def _inward(self, local: str) -> proxy.Headers:
        """Dev servers check Host and Origin, so they see a browser on their own machine."""
        cookies = [each.strip() for line in self._headers.getlist("cookie") for each in line.split(";")]
        theirs = "; ".join(each for each in cookies if not _OUR_COOKIE.match(each))
        headers = [("cookie", theirs)] if theirs else []
        for name, value in self._headers.items():
            if name in ("origin", "referer") and f"{value}/".startswith(f"{self._origin}/"):
                value = f"http://{local}{value.removeprefix(self._origin)}"
            if not (_NOT_PASSED_ON.fullmatch(name) or (name == "authorization" and self._own_token)):
                headers.append((name, value))
        return headers

    def _outward(self, headers: proxy.Headers, local: str) -> proxy.Headers:
        itself = rf"^http://(localhost|127\.0\.0\.1|\[::1\]):{local.partition(':')[2]}\b"
        passed = []
        for name, value in headers:
            if name == "location":
                value = re.sub(itself, self._origin, value)
            elif name == "set-cookie":
                value = re.sub(r"(?i);\s*domain\s*=[^;]*", "", value)  # which would reach other previews
            if not (name == "set-cookie" and _OUR_COOKIE.match(value)):
                passed.append((name, value))
        return passed


def _shut_out() -> PlaitError:
    hint = "Get a new link with `plait preview`. From a script, keep the cookie that it sets, or send your token."
    return PlaitError("This preview needs a ticket, and yours is missing, expired or revoked.", hint, Kind.UNAUTHORIZED)
