"""How much one member, or one address without a token, may ask of this process."""

import ipaddress
import time
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import NamedTuple

from fastapi import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Scope

from plait_web.errors import TooMany, response


class Rate(NamedTuple):
    each_second: float
    burst: int


OF_A_MEMBER = Rate(500, 2000)
OF_AN_ADDRESS = Rate(100, 500)
MAX_STREAMS = 500  # of a member
_MAX_CALLERS = 50_000


class Limits:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.streams: Counter[str] = Counter()
        self._clock = clock
        # When each caller has a whole burst again. The one who was served longest ago is first.
        self._rested: OrderedDict[str, float] = OrderedDict()

    def refusal(self, scope: Scope) -> Response | None:
        """Counts a request, unless it is one too many."""
        member, now = scope.get("member"), self._clock()
        caller, rate = (member.id, OF_A_MEMBER) if member else (_address(scope), OF_AN_ADDRESS)
        owed = max(self._rested.get(caller, now) - now, 0)
        if (early := owed - (rate.burst - 1) / rate.each_second) > 0:
            who = "A member" if member else "Without a token, an address"
            return response(TooMany(f"{who} can make {rate.each_second} requests a second.", "Wait a moment.", early))
        self._rested[caller] = now + owed + 1 / rate.each_second
        self._rested.move_to_end(caller)
        if len(self._rested) > _MAX_CALLERS:
            self._rested.popitem(last=False)
        return None


async def counting_streams(request: Request) -> AsyncIterator[None]:
    """A dependency of every route. One that streams takes a place of its member's until the reply ends."""
    kind, streams = request.scope["route"].response_class, request.app.state.limits.streams
    if not (isinstance(kind, type) and issubclass(kind, StreamingResponse)):
        yield
        return
    member = request.scope["member"].id
    if streams[member] >= MAX_STREAMS:
        raise TooMany(f"A member can have {MAX_STREAMS} streams open.", "Close some pages or commands.", 5)
    streams[member] += 1
    try:
        yield
    finally:
        streams[member] -= 1


def _address(scope: Scope) -> str:
    with suppress(ValueError):
        ip = ipaddress.ip_address((scope.get("client") or [""])[0])
        # One subscriber has a whole /64.
        return str(ip if ip.version == 4 else ip.ipv4_mapped or int(ip) >> 64)
    return ""
