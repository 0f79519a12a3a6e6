"""What several routes take and give."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any, cast

from fastapi import Depends, Path, Query, Request
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from plait_coordinator.coordinator import Coordinator
from plait_coordinator.desk import Desk
from plait_proto.errors import PlaitError
from plait_proto.ids import ID, ProjectId, WorkId


async def _coordinator(request: Request) -> Any:
    return request.app.state.coordinator


async def _desk(request: Request) -> Any:
    return request.app.state.coordinator.desk(request.scope["member"])


Whole = Annotated[Coordinator, Depends(_coordinator)]
Core = Annotated[Desk, Depends(_desk)]
Id = Annotated[str, Path(pattern=ID)]
InProject = Annotated[ProjectId | None, Query(pattern=ID, description="Default: every project.")]
Search = Annotated[str, Query(max_length=200, description="Words of the request, or an id. Parts of them will do.")]
Before = Annotated[WorkId | None, Query(pattern=ID, description="The last work of the page before.")]
AttemptNumber = Annotated[int | None, Query(ge=1, description="Default: the latest.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most works to look at, newest first.")]


class Stream(StreamingResponse):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette leaves a body that was cut short to the garbage collector, and with it what the body holds.
        async with aclosing(cast(AsyncGenerator[bytes, None], self.body_iterator)):
            await super().__call__(scope, receive, send)


class Text(Stream):
    media_type = "text/plain"


async def relayed(chunks: AsyncGenerator[bytes, None]) -> Text:
    """Waits for the first chunk, so that a host that is away gives an error and not an empty success."""
    first = await anext(chunks, b"")

    async def body() -> AsyncGenerator[bytes, None]:
        async with aclosing(chunks):
            yield first
            try:
                async for chunk in chunks:
                    yield chunk
            except PlaitError:
                # The server logs this, and a host's own words can hold paths.
                raise ConnectionAbortedError("a host's reply was cut short") from None

    return Text(body(), headers={"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"})
