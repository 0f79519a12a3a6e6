"""Every harness that a host has. A new tool is a line here."""

from collections.abc import Callable, Sequence

from plait_host_agent import declared
from plait_host_agent.config import Config, HarnessConfig
from plait_host_agent.harnesses import acp
from plait_host_agent.harnesses.base import Harness
from plait_host_agent.harnesses.claude import Claude
from plait_host_agent.harnesses.codex import Codex
from plait_host_agent.harnesses.command import Command

TOOLS: dict[str, Callable[[HarnessConfig], Harness]] = {
    "claude": Claude,
    "codex": Codex,
    "gemini": acp.Gemini,
    "opencode": acp.OpenCode,
    "hermes": acp.Hermes,
    "agy": acp.Antigravity,
}


def available(config: Config, endpoints: Sequence[declared.Endpoint] = ()) -> dict[str, Harness]:
    """In order of preference: known tools, installed or not, then what is declared. Starts no process."""
    found = {name: tool(config.harnesses.get(name, HarnessConfig())) for name, tool in TOOLS.items()}
    for name, each in config.harnesses.items():
        if name not in found:
            found[name] = acp.Declared(name, each) if each.protocol == "acp" else Command(name, each)
    for endpoint in endpoints:
        by_way_of = found["opencode"].config
        found.setdefault(
            endpoint.name, acp.Endpoint(endpoint.name, by_way_of, endpoint.url, endpoint.key, endpoint.models)
        )
    return found
