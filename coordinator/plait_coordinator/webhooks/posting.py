"""One try at one webhook."""

import asyncio
import socket
import ssl
from datetime import datetime
from functools import cache

from pydantic import BaseModel, Field

from plait_coordinator.webhooks.addresses import is_refused
from plait_coordinator.webhooks.messages import Format, Message, signed
from plait_proto.errors import PlaitError

_SECONDS = 15


class Delivery(BaseModel):
    at: datetime
    ok: bool
    reason: str | None


class Subscription(BaseModel, hide_input_in_errors=True):
    id: str
    url: str = Field(repr=False)
    format: Format
    secret: str = Field(repr=False)
    cursor: int  # the ledger up to here is dealt with
    failures: int = 0  # of the entry that is next
    due: datetime | None = None
    last: Delivery | None = None


async def post(to: Subscription, message: Message, now: datetime) -> Delivery:
    body, reason = message.body(to.format), None
    try:
        async with asyncio.timeout(_SECONDS):
            status = await _post(to.url, signed(to.secret, message.id, now, body), body)
        if status >= 300:
            reason = f"it answered {status}" + ", and redirects are not followed" * (status < 400)
    except TimeoutError:
        reason = f"it did not answer within {_SECONDS} seconds"
    except (socket.gaierror, UnicodeError):
        reason = "its name was not found"
    except PlaitError as error:
        reason = error.message
    return Delivery(at=now, ok=not reason, reason=reason)


async def _post(address: str, headers: dict[str, str], body: bytes) -> int:
    tls = await asyncio.to_thread(_tls)
    import httpx2

    url = httpx2.URL(address)
    name = url.raw_host.decode()
    found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    ips = list(dict.fromkeys(str(each[4][0]) for each in found))
    if any(map(is_refused, ips)):
        raise PlaitError("its name leads to a link-local or metadata address")
    headers = {**headers, "Host": url.netloc.decode(), "Content-Type": "application/json", "User-Agent": "Plait"}
    reason = ""
    async with httpx2.AsyncClient(verify=tls, trust_env=False, timeout=httpx2.Timeout(None, connect=5)) as client:
        # By the address that was checked: a second look-up could give another.
        for ip in ips:
            try:
                async with client.stream(
                    "POST", url.copy_with(host=ip), content=body, headers=headers, extensions={"sni_hostname": name}
                ) as response:
                    return response.status_code
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                reason = "its certificate is not trusted" if "CERTIFICATE" in str(error) else "it cannot be reached"
            except httpx2.HTTPError:
                raise PlaitError("it gave no HTTP answer") from None
    raise PlaitError(reason)


@cache
def _tls() -> ssl.SSLContext:
    import httpx2  # here, off the event loop, and only for a team that has a webhook

    return httpx2.create_ssl_context()
