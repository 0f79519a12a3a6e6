"""What every request passes before its body is read: the token, and the limit on its size."""

import asyncio
from functools import partial

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from plait_coordinator.access import Access
from plait_proto.errors import Kind, PlaitError, invalid
from plait_web.errors import response

OPENAPI = "/api/openapi.json"
MAX_BODY = 32 << 20


class Gate:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["path"] == OPENAPI else await self._refusal(scope)
        await (refusal or self._app)(scope, receive, _while_entitled(scope, send))

    async def _refusal(self, scope: Scope) -> ASGIApp | None:
        headers = Headers(scope=scope)
        scheme, _, token = headers.get("authorization", "").partition(" ")
        identify = partial(asyncio.to_thread, self._access.member, token.strip())
        if scheme.lower() != "bearer" or not (member := await identify()):
            hint = "Send the one that `plait up --json` prints, as `Authorization: Bearer TOKEN`."
            return response(PlaitError("The token is missing, wrong or revoked.", hint, Kind.UNAUTHORIZED))
        scope["member"], scope["identify"] = member, identify
        if "transfer-encoding" in headers:
            return response(invalid("A request with a body needs a Content-Length."), 411)
        if int(headers.get("content-length", 0)) > MAX_BODY:
            return response(invalid(f"The request is larger than {MAX_BODY >> 20} MiB."), 413)
        return None


def _while_entitled(scope: Scope, send: Send) -> Send:
    """A stream ends once its token is revoked, or its member has lost code that they could see."""

    async def checked(message: Message) -> None:
        if message.get("more_body"):
            before, now = scope["member"], await scope["identify"]()
            if not (now and all(map(now.sees_code, [*before.allowed, *before.linked]))):
                raise ConnectionAbortedError("the member may no longer read this")
        await send(message)

    return checked
