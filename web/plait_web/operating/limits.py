"""How much one member, or one address without a token, may ask of this process."""

import ipaddress
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from fastapi import Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Scope

from plait_coordinator.rates import Allowances, Rate
from plait_web.errors import TooMany, response

OF_A_MEMBER = Rate(500, 2000)
OF_AN_ADDRESS = Rate(100, 500)
MAX_STREAMS = 500  # of a member


class Limits:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.streams: Counter[str] = Counter()
        self._allowances = Allowances(clock)

    def refusal(self, scope: Scope) -> Response | None:
        """Counts a request, unless it is one too many."""
        member = scope.get("member")
        caller, rate = (member.id, OF_A_MEMBER) if member else (_address(scope), OF_AN_ADDRESS)
        if early := self._allowances.early(caller, rate):
            who = "A member" if member else "Without a token, an address"
            return response(TooMany(f"{who} can make {rate.each_second} requests a second.", "Wait a moment.", early))
        self._allowances.spend(caller, rate)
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
