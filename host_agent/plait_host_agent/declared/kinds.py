"""An endpoint and a server, and which of their parts are secret."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

HIDDEN = "[secret]"
# A shorter value is a placeholder such as "none", and hiding it would garble ordinary text.
_SHORTEST_SECRET = 8
_KEY_IN_QUERY = re.compile(r"([?&][^=&]*(?:key|token|secret|pass|auth|sig)[^=&]*=)([^&]+)", re.I)


@dataclass(frozen=True)
class Endpoint:
    """An OpenAI-compatible API. Its first model is the default."""

    name: str
    url: str
    key: str = field(default="", repr=False)
    models: tuple[str, ...] = ()

    def secrets(self) -> list[str]:
        return [self.key] if self.key else []


@dataclass(frozen=True)
class Server:
    """An MCP server: a command with its variables, or a URL with its headers."""

    name: str
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    tools: tuple[str, ...] | None = None  # The allowlist. None allows all.
    always: bool = False  # Given to every agent, and not only to those that name it.
    plain: tuple[str, ...] = ()  # The variables or headers that are no secret. All others are.

    def secrets(self) -> list[str]:
        values = [value for name, value in self.env.items() if name not in self.plain]
        for name, value in self.headers.items():
            if name not in self.plain:
                values += [value, value.rpartition(" ")[2]]  # Also without a scheme, such as Bearer.
        for _, value in _KEY_IN_QUERY.findall(self.url):
            values += [value, unquote(value)]
        return [value for value in dict.fromkeys(values) if value]

    def allows(self, tool: object) -> bool:
        return self.tools is None or tool in self.tools


def shown(url: str) -> str:
    return _KEY_IN_QUERY.sub(rf"\1{HIDDEN}", url)


def without(secrets: Iterable[str], text: str) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN)
    return text
