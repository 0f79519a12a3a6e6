"""What a remote's URL says."""

import re
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import unquote

from plait_proto import dialling

_HOST = r"(?P<host>\[[^]/]*\]|[^/:@]*)"
_URL = re.compile(rf"(?P<scheme>[\w+.-]+)://(?:(?P<user>[^/]*)@)?{_HOST}(?::(?P<port>\d*))?(?=/|$)(?P<path>.*)", re.S)
_SCP = re.compile(rf"(?:(?P<user>[^/:]*)@)?{_HOST}:(?!:|//)(?P<path>.*)", re.S)


@dataclass(frozen=True)
class Address:
    """`url` has lost the user name and password of an HTTP URL, which git is given apart. A folder has no host."""

    url: str
    scheme: str = ""
    host: str = ""
    port: str = ""
    path: str = ""
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        if not (found := _URL.fullmatch(url) or _SCP.fullmatch(url)):
            return cls(url, password="".join(re.findall("://(.*)@", url)))
        parts = found.groupdict("")
        scheme = parts.get("scheme", "ssh").lower()
        user, _, password = map(unquote, parts["user"].partition(":"))
        if parts["user"] and (password or scheme in ("http", "https")):
            url = url.replace(f"{parts['user']}@", "", 1)
        port = "" if (scheme, parts.get("port")) in (("http", "80"), ("https", "443")) else parts.get("port", "")
        path = parts["path"].strip("/").removesuffix(".git")
        return cls(url, scheme, parts["host"].lower(), port, path, user, password)

    @property
    def is_http(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def user_as_token(self) -> str:
        """A token may stand in a URL as the user name."""
        return self.user if self.is_http and len(self.user) >= 20 else ""

    @property
    def shown(self) -> str:
        return self.url if self.host else re.sub("://.*@", "://", self.url)

    @property
    def is_loopback(self) -> bool:
        return dialling.is_loopback(self.host.strip("[]"))

    @property
    def authority(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    def beside(self, own: str, other: str) -> Self:
        """The address of the repository `other`, on the site where this one is called `own`."""
        before, _, after = self.url.rpartition(own)
        return replace(self, url=before + other + after, path=self.path.removesuffix(own) + other)
