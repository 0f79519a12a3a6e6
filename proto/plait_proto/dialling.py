"""Reaching a coordinator: directly or through a proxy, and in words for what went wrong. gRPC and HTTP share it."""

import base64
import http.client
import ipaddress
import os
import socket
import ssl
from contextlib import suppress
from urllib.parse import SplitResult, unquote, urlsplit

from plait_proto.errors import Kind, PlaitError

# Machines trust one authority that signs for one coordinator, so its name is fixed and its address is free to change.
SERVER_NAME = "coordinator.plait.internal"
SECONDS = 10


class Unreachable(PlaitError):
    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message, hint, Kind.UNAVAILABLE)


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def is_loopback(address: str) -> bool:
    return address.lower() == "localhost" or _within(address, "127.0.0.0/8") or _within(address, "::1")


def proxy_for(address: str) -> SplitResult | None:
    """Decided here for every connection, since gRPC reads only lower-case variables and would proxy loopback too."""
    if is_loopback(address) or not (url := _variable("https_proxy")):
        return None
    for entry in _variable("no_proxy").lower().replace(",", " ").split():
        if entry == "*" or f".{address.lower()}".endswith(f".{entry.lstrip('*.')}") or _within(address, entry):
            return None
    with suppress(ValueError):
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
            return proxy if proxy.port else proxy._replace(netloc=f"{proxy.netloc}:80")
    hint = f"Give it as http://HOST:PORT, or add {address} to NO_PROXY."
    raise Unreachable("HTTPS_PROXY is not an http:// URL, which is the only kind that Plait can use.", hint)


def connect(address: str, port: int, tls: ssl.SSLContext | None, name: str = SERVER_NAME) -> socket.socket:
    """Only TLS goes through a proxy, which then sees nothing of it."""
    plain = dial(address, port, proxied=bool(tls))
    return tls.wrap_socket(plain, server_hostname=name) if tls else plain


def dial(address: str, port: int, proxied: bool) -> socket.socket:
    if proxied and (proxy := proxy_for(address)):
        tunnel = http.client.HTTPConnection(proxy.hostname or "", proxy.port, timeout=SECONDS)
        login = base64.b64encode(unquote(f"{proxy.username}:{proxy.password or ''}").encode()).decode()
        tunnel.set_tunnel(address, port, {"Proxy-Authorization": f"Basic {login}"} if proxy.username else None)
        try:
            tunnel.connect()
        except BaseException:
            tunnel.close()
            raise
        plain: socket.socket = tunnel.sock
    else:
        plain = socket.create_connection((address, port), SECONDS)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return plain


def unreachable(address: str, port: int, cause: object) -> Unreachable:
    """`cause` is Python's error or gRPC's details. Both quote the TLS library."""
    where, why = endpoint(address, port), " ".join(str(cause).split()).rstrip(".")
    if proxy := proxy_for(address):
        where += f" through the proxy {proxy.netloc.rpartition('@')[2]}"
    if "CERTIFICATE_VERIFY_FAILED" in why:
        return stranger(address, f"The certificate shown at {where} is not from this coordinator's authority.")
    hint = f"Check that it is running (`plait up` on its machine), and that port {port} is open to this one."
    hint += " If it has moved since this one joined, run `plait up --via NAME:PORT`."
    hint += f" To go round the proxy, add {address} to NO_PROXY." if proxy else ""
    return Unreachable(f"Cannot reach the coordinator at {where}: {why}.", hint)


def stranger(address: str, message: str) -> Unreachable:
    proxied = f"A proxy that inspects TLS does this: have it let {address} through, or add that to NO_PROXY."
    direct = "Check the address and the port. A coordinator that was set up afresh needs a new code."
    return Unreachable(message, f"Nothing was sent to it. {proxied if proxy_for(address) else direct}")


def _variable(name: str) -> str:
    return os.environ.get(name, os.environ.get(name.upper(), ""))


def _within(address: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(address) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
