"""What stands before the gate: it answers probes and scrapes, measures requests, and ends streams at shutdown."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from fastapi import FastAPI
from starlette.datastructures import Headers, QueryParams
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, Response
from starlette.types import Message, Receive, Scope, Send

from plait_coordinator.coordinator import Coordinator
from plait_coordinator.store.database import DatabaseAway
from plait_proto.errors import Kind, PlaitError, forbidden
from plait_web.errors import response
from plait_web.operating.limits import Limits
from plait_web.operating.metrics import CONTENT_TYPE, Metrics
from plait_web.site import Site

READY_SECONDS = 2


class Front:
    def __init__(self, app: FastAPI) -> None:
        self.stopping = False
        self._app, self._metrics = app, Metrics()
        self._coordinator: Coordinator = app.state.coordinator
        self._limits: Limits = app.state.limits
        self._own = {"/healthz": self._health, "/readyz": self._readiness, "/metrics": self._scrape}
        # A thread of its own, or a replica that is only busy would be taken out, and the others made busier.
        self._prober = ThreadPoolExecutor(1)
        self._probe: asyncio.Future[bool] | None = None
        self._endless: set[asyncio.Timeout] = set()
        self._ending = False

    def end_streams(self) -> None:
        """Those that would never end by themselves."""
        self._ending = True
        while self._endless:
            self._endless.pop().reschedule(0)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        own = self._own.get(scope["path"]) if scope.get("method") in ("GET", "HEAD") else None
        # Under a preview's name, these paths are the previewed application's.
        if own and not Site(self._coordinator, HTTPConnection(scope)).preview_origin:
            try:
                reply = await own(scope)
            except PlaitError as error:
                reply = response(error)
            except DatabaseAway as away:
                reply = response(PlaitError(away.message, "Its log says why.", Kind.UNAVAILABLE))
            reply.headers["Cache-Control"] = "no-store"
            await reply(scope, receive, send)
        else:
            await self._pass_on(scope, receive, send)

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, events, end = time.monotonic(), False, asyncio.timeout(None)

        async def watched(message: Message) -> None:
            nonlocal events
            if message["type"] == "http.response.start":
                self._metrics.observe(scope, message["status"], time.monotonic() - began)
                headers = Headers(raw=list(message.get("headers", ())))
                events = headers.get("content-type", "").startswith("text/event-stream")
                if "content-length" not in headers and (events or _follows(scope)):
                    self._endless.add(end)
                    if self._ending:
                        self.end_streams()
            await send(message)

        try:
            async with end:
                await self._app(scope, receive, watched)
        except TimeoutError:
            if not end.expired():
                raise
            if not events:
                # A followed transcript that ended in order would say that its attempt had.
                raise ConnectionAbortedError("the coordinator is shutting down") from None
            await send({"type": "http.response.body"})
        finally:
            self._endless.discard(end)

    async def _health(self, _: Scope) -> Response:
        return PlainTextResponse("ok\n")

    async def _readiness(self, _: Scope) -> Response:
        # Callers share a probe, so neither a flood of them nor a frozen database piles anything up.
        if not self._probe or self._probe.done():
            self._probe = asyncio.get_running_loop().run_in_executor(self._prober, self._database_answers)
        done, _late = await asyncio.wait([self._probe], timeout=READY_SECONDS)
        ready = done and done.pop().result() and not self.stopping
        return PlainTextResponse("ok\n") if ready else PlainTextResponse("not ready\n", 503)

    def _database_answers(self) -> bool:
        try:
            with self._coordinator.state.reading() as records:
                records.cursor()
        except Exception:
            return False
        return True

    async def _scrape(self, scope: Scope) -> Response:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        member = scope["member"] = await asyncio.to_thread(self._coordinator.access.member, token)
        if refusal := self._limits.refusal(scope):
            return refusal
        hint = "Send a token of the coordinator's operator, as `Authorization: Bearer TOKEN`."
        if not member:
            raise PlaitError("The token is missing, wrong or revoked.", hint, Kind.UNAUTHORIZED)
        if not member.operator:
            raise forbidden("Metrics count every team, so only the operator can read them.", hint)
        text = await self._metrics.text(self._coordinator.state, self._limits.streams.total())
        return Response(text, media_type=CONTENT_TYPE)


def _follows(scope: Scope) -> bool:
    return QueryParams(scope["query_string"]).get("follow", "").lower() in ("1", "true", "t", "yes", "y", "on")
