"""What every request passes before its body is read: the token, and the limit on its size."""

import asyncio

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from plait_coordinator.access import Access
from plait_proto.errors import Kind, PlaitError, invalid
from plait_web.errors import response

OPENAPI = "/api/openapi.json"
MAX_BODY = 32 << 20


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["path"] == OPENAPI else await self._refusal(Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send)

    async def _refusal(self, headers: Headers) -> ASGIApp | None:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not await asyncio.to_thread(self._access.accepts, token.strip()):
            hint = "Send the one that `plait up --json` prints, as `Authorization: Bearer TOKEN`."
            return response(PlaitError("The token is missing or wrong.", hint, Kind.UNAUTHORIZED))
        if "transfer-encoding" in headers:
            return response(invalid("A request with a body needs a Content-Length."), 411)
        if int(headers.get("content-length", 0)) > MAX_BODY:
            return response(invalid(f"The request is larger than {MAX_BODY >> 20} MiB."), 413)
        return None
