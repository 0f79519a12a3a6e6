"""What every request passes before its body is read: where it comes from, who sends it, and the limit on its size."""

import asyncio

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from plait_coordinator.coordinator import Coordinator
from plait_coordinator.team.browsers import PAGE
from plait_proto.errors import Kind, PlaitError, forbidden, invalid
from plait_proto.wire import fingerprint
from plait_web.errors import response
from plait_web.site import Site

OPENAPI = "/api/openapi.json"
MAX_BODY = 32 << 20
MAX_FORM = 4 << 10  # which anyone may send
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, a form's own Origin would be "null".
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Gate:
    def __init__(self, app: ASGIApp, coordinator: Coordinator) -> None:
        self._app, self._coordinator = app, coordinator

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._coordinator.browsers.refresh()
        site = scope["site"] = Site(self._coordinator, HTTPConnection(scope))
        try:
            # Nothing of the API is served under a preview's name.
            if origin := site.preview_origin:
                from plait_web.previewing.visits import Visit

                await Visit(self._coordinator, scope, origin)(receive, send)
                return
            if scope["type"] == "websocket":
                await send({"type": "websocket.close"})
                return
            refusal = None if scope["path"] == OPENAPI else await self._refusal(scope, site)
        except PlaitError as error:
            refusal = response(error)
        refusal = scope["app"].state.limits.refusal(scope) or refusal
        await (refusal or self._app)(scope, receive, _guarded(scope, send))

    async def _refusal(self, scope: Scope, site: Site) -> ASGIApp | None:
        headers, page = site.request.headers, f"{scope['path']}/".startswith(f"{PAGE}/")
        if not (page or scope["path"].startswith("/api")) and scope["method"] in ("GET", "HEAD") and site.origin:
            return None  # the dashboard's own files, which hold no data
        scheme, _, token = headers.get("authorization", "").partition(" ")
        bearer = scheme.lower() == "bearer" and not page
        # A machine may come through a tunnel under any name, once TLS has shown it whom it talks to.
        tunnelled = bearer and not self._coordinator.settings.loopback and "origin" not in headers
        session = "" if tunnelled else site.cookie("session")
        # Any site may link to the page, which then shows nothing of the session.
        needs_own_page = "origin" in headers or (scope["method"] != "GET" if page else session and not bearer)
        if needs_own_page and not site.own_page:
            hint = "From a program, send a token and no Origin. A reverse proxy must pass the Host header on unchanged."
            raise forbidden("This request does not come from one of the coordinator's own pages.", hint)
        secret = token.strip() if bearer else session if site.own_page else ""
        scope["secret"] = fingerprint(secret.encode()), "token" if bearer else "session"
        scope["member"] = await asyncio.to_thread(self._coordinator.access.holder, *scope["secret"])
        if not (scope["member"] or page):
            hint = (
                "Send the one that `plait up --json` prints, as `Authorization: Bearer TOKEN`."
                " For a browser, run `plait sign-in`."
            )
            raise PlaitError("The token is missing, wrong or revoked.", hint, Kind.UNAUTHORIZED)
        return _too_large(headers, MAX_FORM if page else MAX_BODY)


def _too_large(headers: Headers, limit: int) -> ASGIApp | None:
    if "transfer-encoding" in headers:
        return response(invalid("A request with a body needs a Content-Length."), 411)
    if int(headers.get("content-length", 0)) > limit:
        size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
        return response(invalid(f"The request is larger than {size}."), 413)
    return None


def _guarded(scope: Scope, send: Send) -> Send:
    """A stream ends once its token or session is gone, or its member has lost code that they could see."""

    async def checked(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            for name, value in _HEADERS.items():
                headers.setdefault(name, value)
        elif message.get("more_body") and (before := scope.get("member")):
            now = await scope["app"].state.rechecks.holder(scope["secret"][0])
            if not (now and all(map(now.sees_code, [*before.allowed, *before.linked]))):
                raise ConnectionAbortedError("the member may no longer read this")
        await send(message)

    return checked
