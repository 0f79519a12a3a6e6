"""Every failure leaves the API in one shape."""

import math

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from plait_coordinator.store.database import AWAY, DatabaseAway
from plait_proto.documents import explain
from plait_proto.errors import Kind, PlaitError, invalid

_STATUS = {Kind.INVALID: 422, Kind.UNAUTHORIZED: 401, Kind.FORBIDDEN: 403, Kind.NOT_FOUND: 404, Kind.UNAVAILABLE: 503}


class Problem(BaseModel):
    kind: Kind
    message: str
    hint: str


class Failure(BaseModel):
    error: Problem


class TooMany(PlaitError):
    def __init__(self, message: str, hint: str, seconds: float) -> None:
        super().__init__(message, hint, Kind.REFUSED)
        self.seconds = math.ceil(seconds)


def status_of(error: PlaitError) -> int:
    return _STATUS.get(error.kind, 409)


def response(error: PlaitError, status: int | None = None) -> JSONResponse:
    if isinstance(error, TooMany):
        return JSONResponse(error.document(), 429, {"Retry-After": str(error.seconds)})
    headers = {"WWW-Authenticate": "Bearer"} if error.kind is Kind.UNAUTHORIZED else None
    return JSONResponse(error.document(), status or status_of(error), headers)


def without_a_database(app: ASGIApp) -> ASGIApp:
    """Around the gate, which reads it too."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        began = False

        async def sending(message: Message) -> None:
            nonlocal began
            began = True
            await send(message)

        try:
            await app(scope, receive, sending)
        except* DatabaseAway as group:
            if began or scope["type"] != "http":
                raise ConnectionAbortedError(AWAY) from None
            away: BaseException = group
            while isinstance(away, BaseExceptionGroup):
                away = away.exceptions[0]
            assert isinstance(away, DatabaseAway)
            hint = "Its log says why. A change may have been stored all the same: look before you repeat it."
            await response(PlaitError(away.message, hint, Kind.UNAVAILABLE))(scope, receive, send)

    return answer


def install(app: FastAPI) -> None:
    @app.exception_handler(PlaitError)
    async def known(_: Request, error: PlaitError) -> JSONResponse:
        return response(error)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> JSONResponse:
        return response(invalid(explain(error.errors())))

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> JSONResponse:
        kind = Kind.NOT_FOUND if error.status_code == 404 else Kind.INVALID
        return response(
            PlaitError(f"{error.detail}.", "The API is described at /api/openapi.json.", kind), error.status_code
        )

    @app.exception_handler(Exception)
    async def unexpected(_: Request, error: Exception) -> JSONResponse:
        return response(PlaitError("The coordinator failed.", "Its log says why."), 500)
