"""The Python client of the HTTP API. It is built on http.client, since httpx would double every command's start-up."""

import http.client
import json
import ssl
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import urlencode, urlsplit

from plait_proto.errors import Kind, PlaitError

Json = dict[str, Any]
_CONNECT_SECONDS = 10


class Unreachable(PlaitError):
    pass


class Client:
    """Paths are those of /api/openapi.json. Keywords become the query; failures are raised as PlaitError."""

    def __init__(self, url: str, token: str, authority: str | None = None) -> None:
        self.url, self._token = url, token
        self._tls = ssl.create_default_context(cadata=authority) if url.startswith("https:") else None

    def get(self, path: str, **query: object) -> Any:
        return self.call("GET", path, **query)

    def post(self, path: str, body: Json | None = None, **query: object) -> Any:
        return self.call("POST", path, body, **query)

    def call(
        self, method: str, path: str, body: Json | None = None, headers: Mapping[str, str] = {}, /, **query: object
    ) -> Any:
        with self._open(method, path, body, headers, query) as response:
            return json.load(response)

    def stream(self, path: str, **query: object) -> Iterator[bytes]:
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
        raise Unreachable(f"The coordinator at {self.url} has shut down.", "Run `plait up`.", Kind.UNAVAILABLE)

    @contextmanager
    def _open(
        self, method: str, path: str, body: Json | None, headers: Mapping[str, str], query: Mapping[str, object]
    ) -> Iterator[http.client.HTTPResponse]:
        address = urlsplit(self.url).netloc
        connection = (
            http.client.HTTPSConnection(address, timeout=_CONNECT_SECONDS, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(address, timeout=_CONNECT_SECONDS)
        )
        target = f"{path}?{urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)}"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json", **headers}
        try:
            with closing(connection):
                connection.connect()
                connection.sock.settimeout(None)  # a reply can wait on a host for as long as its job takes
                connection.request(method, target, None if body is None else json.dumps(body, default=str), headers)
                with connection.getresponse() as response:
                    if response.status >= 400:
                        raise _failure(response)
                    yield response
        except http.client.IncompleteRead:
            message = "The reply was cut short: the coordinator or a host went away."
            raise Unreachable(message, "Try again.", Kind.UNAVAILABLE) from None
        except (OSError, http.client.HTTPException) as error:
            message = f"Cannot reach the coordinator at {self.url}: {error}."
            raise Unreachable(message, "Run `plait up` on its machine.", Kind.UNAVAILABLE) from None


def _failure(response: http.client.HTTPResponse) -> PlaitError:
    try:
        error = json.load(response)["error"]
        return PlaitError(error["message"], error["hint"], Kind(error["kind"]))
    except (ValueError, KeyError, TypeError):
        return PlaitError(f"The server answered {response.status}, and not as a coordinator does.")
