"""The HTTP client for declared URLs, and what its failures mean. It is slow to import."""

import logging
import socket
import ssl
from collections.abc import Mapping
from urllib.parse import urlsplit

import httpx2

from plait_host_agent.declared.addresses import is_loopback
from plait_proto.errors import Kind, PlaitError

CONNECT_SECONDS = 10.0

# It logs every URL, and some hold a key.
logging.getLogger("httpx2").setLevel(logging.WARNING)


def client(url: str, headers: Mapping[str, str]) -> httpx2.AsyncClient:
    """It follows no redirect, waits for any answer however long it takes, and skips proxies on loopback."""
    return httpx2.AsyncClient(
        headers=headers,
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        transport=httpx2.AsyncHTTPTransport() if is_loopback(url) else None,
    )


def unreachable(url: str, error: BaseException) -> PlaitError:
    """In words of our own, because the client's may quote a header."""
    chain = [error]
    for each in chain:
        inner = each.exceptions if isinstance(each, BaseExceptionGroup) else [each.__cause__ or each.__context__]
        chain += [cause for cause in inner if cause and cause not in chain]
    cause, hint = next(
        (words for kind, *words in _CAUSES if any(isinstance(each, kind) for each in chain)),
        (f"the connection failed ({type(error).__name__})", "Check the URL, and that its server is running."),
    )
    return PlaitError(f"Cannot reach {urlsplit(url).netloc}: {cause}.", hint, Kind.UNAVAILABLE)


_CAUSES: tuple[tuple[type[Exception], str, str], ...] = (
    (ssl.SSLCertVerificationError, "its certificate is not trusted", "Set SSL_CERT_FILE to its authority's."),
    (ssl.SSLError, "it does not speak TLS", "If it serves plain HTTP, start the URL with http://."),
    (socket.gaierror, "the name is unknown", "Check its spelling."),
    (httpx2.ProxyError, "the proxy refused", "Check HTTPS_PROXY and NO_PROXY."),
    (ConnectionRefusedError, "nothing listens there", "Start its server, or correct the port."),
    (httpx2.ConnectTimeout, "the connection timed out", "Check the address, and any firewall or proxy on the way."),
)
