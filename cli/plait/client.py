"""The Python client of the HTTP API. It is built on http.client, since httpx would double every command's start-up."""

import http.client
import json
import socket
import ssl
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlencode, urlsplit

from plait_proto.dialling import SERVER_NAME, connect, unreachable
from plait_proto.dialling import Unreachable as Unreachable
from plait_proto.errors import Kind, PlaitError

Json = dict[str, Any]
PATIENCE = 30  # seconds in all that a call waits when it is told to slow down


class SignedOut(PlaitError):
    pass


class Client:
    """Paths are those of /api/openapi.json. Keywords become the query; failures are raised as PlaitError."""

    def __init__(self, url: str, token: str, authority: str | None = None) -> None:
        self.url, self._token, self._authority = url, token, authority
        parts = urlsplit(url)
        self._address, self._port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)

    def get(self, path: str, **query: object) -> Any:
        return self.call("GET", path, **query)

    def post(self, path: str, body: Json | None = None, **query: object) -> Any:
        return self.call("POST", path, body, **query)

    def call(
        self,
        method: str,
        path: str,
        body: Json | bytes | None = None,
        headers: Mapping[str, str] = {},
        /,
        **query: object,
    ) -> Any:
        with self._open(method, path, body, headers, query) as response:
            return json.load(response) if response.status != 204 else None

    def stream(self, path: str, /, **query: object) -> Iterator[bytes]:
        """A reply's bytes as they arrive."""
        with self._open("GET", path, None, {}, query) as response:
            while chunk := response.read1(1 << 18):
                yield chunk

    def events(self, work: str | None = None, after: int = 0) -> Generator[list[Json], None, None]:
        """The ledger from a cursor, live. Events that arrive together come as one list."""
        pending = b""
        for chunk in self.stream("/api/events/live", work=work, after=after):
            *lines, pending = (pending + chunk).split(b"\n")
            if batch := [json.loads(line[5:]) for line in lines if line.startswith(b"data:")]:
                yield batch
        raise Unreachable(f"The coordinator at {self.url} has shut down.", "Run `plait up`.")

    @contextmanager
    def _open(
        self, method: str, path: str, body: Json | bytes | None, headers: Mapping[str, str], query: Mapping[str, object]
    ) -> Iterator[http.client.HTTPResponse]:
        target = f"{path}?{urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)}"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json", **headers}
        request = method, target, body if isinstance(body, bytes | None) else json.dumps(body, default=str), headers
        try:
            with closing(http.client.HTTPConnection(self._address, self._port)) as connection:
                try:
                    response = self._exchange(connection, *request)
                except ConnectionError:
                    if not self._turned_to_tls():
                        raise
                    response = self._exchange(connection, *request)
                waited = 0
                # Such a request was not acted on, so any method can be repeated.
                while response.status == 429 and (waited := waited + (pause := _retry_after(response))) <= PATIENCE:
                    response.close()
                    time.sleep(pause)
                    response = self._exchange(connection, *request)
                with response:
                    if response.status >= 400:
                        raise _failure(response)
                    yield response
        except http.client.IncompleteRead:
            raise Unreachable(
                "The reply was cut short: the coordinator or a host went away, or your access was revoked.",
                "Try again.",
            ) from None
        except (OSError, http.client.HTTPException) as error:
            raise unreachable(self._address, self._port, error) from None

    def _exchange(
        self,
        connection: http.client.HTTPConnection,
        method: str,
        target: str,
        body: str | bytes | None,
        headers: Mapping[str, str],
    ) -> http.client.HTTPResponse:
        connection.close()
        connection.sock = self._connect(self.url.startswith("https:"))
        connection.sock.settimeout(None)  # a reply can wait on a host for as long as its job takes
        connection.request(method, target, body, headers)
        return connection.getresponse()

    def _connect(self, secure: bool) -> socket.socket:
        name = SERVER_NAME if self._authority else self._address
        return connect(self._address, self._port, self._tls if secure else None, name)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self._authority)

    def _turned_to_tls(self) -> bool:
        """A coordinator that was given an address hangs up on plain HTTP, unread. The way back is never taken."""
        if self._authority and self.url.startswith("http:"):
            with suppress(OSError), self._connect(secure=True):
                self.url = self.url.replace("http:", "https:", 1)
                return True
        return False


def _retry_after(response: http.client.HTTPResponse) -> int:
    seconds = response.headers.get("Retry-After", "")
    return max(int(seconds), 1) if seconds.isdecimal() else 1


def _failure(response: http.client.HTTPResponse) -> PlaitError:
    try:
        error = json.load(response)["error"]
        return (SignedOut if response.status == 401 else PlaitError)(
            error["message"], error["hint"], Kind(error["kind"])
        )
    except (ValueError, KeyError, TypeError):
        return PlaitError(f"The server answered {response.status}, and not as a coordinator does.")
