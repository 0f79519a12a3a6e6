"""Which URLs may be declared, and which may be sent a key."""

from urllib.parse import urlsplit

from plait_proto import dialling
from plait_proto.errors import invalid


def is_loopback(url: str) -> bool:
    return dialling.is_loopback(urlsplit(url).hostname or "")


def check_url(url: str, *, has_key: bool, allow_http: bool) -> None:
    """Its errors never repeat the URL, which may hold a key."""
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or " " in url or not url.isprintable():
        raise invalid(
            "That is not an HTTP URL.", "Give one such as http://localhost:8000/v1 or https://example.com/mcp."
        )
    if "@" in parts.netloc:
        raise invalid("The URL holds a user name or a password.", "Give a key with --key-stdin or --key-env instead.")
    if has_key and parts.scheme == "http" and not is_loopback(url) and not allow_http:
        raise invalid(
            f"The key would travel to {parts.hostname} unencrypted.",
            "Use an https URL, or pass --allow-http if you trust the network in between.",
        )
