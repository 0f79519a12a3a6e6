"""JSON over HTTP to one forge: paging, rate limits and errors."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from plait_proto.errors import Kind, PlaitError

LONGEST_WAIT = 15
MOST_PAGES = 20
_FAILURES = {
    401: (Kind.UNAUTHORIZED, "Sign in to it again."),
    403: (Kind.FORBIDDEN, "Check that your account and its token have the right to this."),
    404: (Kind.NOT_FOUND, "Check the address, and that your account and its token may see it."),
}


class Reply(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise PlaitError(f"The forge's reply lacks `{key}`.", "Check that the forge is of a recent version.")


class Api:
    def __init__(self, client: httpx2.Client, root: str) -> None:
        self.client, self.root = client, root
        self.host = httpx2.URL(root).netloc.decode()
        self.secrets: set[str] = set()

    def get(self, path: str, **query: str | int) -> Any:
        return self._json(self._send("GET", path, params=query))

    def send(self, method: str, path: str, **body: object) -> Any:
        """Leaves out what is None. `path` may be a whole URL."""
        given = {name: value for name, value in body.items() if value is not None}
        return self._json(self._send(method, path, json=given))

    def pages(self, path: str, inside: str | None = None, **query: str | int) -> Iterator[Any]:
        """Pages are asked for by number: the address in a Link header could be on another host."""
        count = 0
        for page in range(1, MOST_PAGES + 1):
            response = self._send("GET", path, params={**query, "page": page})
            items = (self._json(response)[inside] if inside else self._json(response)) or []
            yield from items
            count += len(items)
            # Some of Gitea's lists have a count and no link.
            if not items or ("next" not in response.links and count >= int(response.headers.get("x-total-count", 0))):
                return

    def _send(self, method: str, path: str, **options: Any) -> httpx2.Response:
        url = self.root + path if path.startswith("/") else path
        for tries_left in (2, 1, 0):
            try:
                # A renamed repository redirects. The client drops the sign-in when that leaves the host.
                response = self.client.request(method, url, follow_redirects=method == "GET", **options)
            except httpx2.HTTPError as error:
                said = self.quoted(str(error) or type(error).__name__)
                hint = "Check the network and any proxy, and try again."
                raise PlaitError(f"{self.host} did not answer: {said}", hint, Kind.UNAVAILABLE) from None
            if (wait := _wait(response)) is None:
                break
            if wait > LONGEST_WAIT or not tries_left:
                when = datetime.fromtimestamp(time.time() + min(wait, 86400), UTC)
                limited = f"{self.host} has had too many requests from you."
                raise PlaitError(limited, f"Try again after {when:%H:%M:%S} UTC.", Kind.UNAVAILABLE)
            time.sleep(max(wait, 0))
        if response.is_success:
            return response
        other = (
            (Kind.UNAVAILABLE, "Try again later.") if response.is_server_error else (Kind.REFUSED, "Put that right.")
        )
        kind, hint = _FAILURES.get(response.status_code, other)
        raise PlaitError(f"{self.host} answered {response.status_code}: {self.quoted(_reason(response))}", hint, kind)

    def _json(self, response: httpx2.Response) -> Any:
        try:
            return response.json(object_hook=Reply)
        except ValueError:
            hint = "See whether a proxy or a sign-in page stands in front of it."
            raise PlaitError(f"{self.host} did not answer in JSON.", hint, Kind.UNAVAILABLE) from None

    def quoted(self, text: str) -> str:
        return " ".join(printable(hidden(text, self.secrets)).split())[:500]


def hidden(text: str, secrets: set[str]) -> str:
    # A short password would be found in ordinary words, and be given away by the gaps.
    for secret in sorted((secret for secret in secrets if len(secret) >= 8), key=len, reverse=True):
        text = text.replace(secret, "[hidden]")
    return text


def printable(text: str) -> str:
    """Without what a terminal would act on, or UTF-8 cannot hold."""
    unfit = r"\x1b\[[0-9;]*[A-Za-z]|[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(unfit, "", text)


def _wait(response: httpx2.Response) -> float | None:
    """Seconds until a rate limit lifts. None if this is not one."""
    headers = response.headers
    spent = headers.get("x-ratelimit-remaining") == "0"
    # GitHub's secondary limits may come with no header, and those of its GraphQL API come with status 200.
    forbidden = response.status_code == 403 and (spent or "retry-after" in headers or "rate limit" in response.text)
    if not (response.status_code == 429 or forbidden or (spent and '"type":"RATE_LIMIT' in response.text)):
        return None
    with suppress(ValueError):
        if after := headers.get("retry-after"):
            return int(after) if after.isdigit() else parsedate_to_datetime(after).timestamp() - time.time()
        if reset := headers.get("x-ratelimit-reset" if spent else "ratelimit-reset"):
            return int(reset) - time.time()
    return 60


def _reason(response: httpx2.Response) -> str:
    def words(said: object) -> Iterator[str]:
        if isinstance(said, dict):
            told = [said[key] for key in ("message", "errors", "error", "error_description") if said.get(key)]
            yield from words(told or [f"{key}: {' '.join(words(value))}" for key, value in said.items()])
        elif isinstance(said, list):
            yield from (word for each in said for word in words(each))
        else:
            yield str(said)

    try:
        return "; ".join(words(response.json()))
    except ValueError:
        return response.reason_phrase
