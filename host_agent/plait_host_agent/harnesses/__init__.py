"""The coding tools that a host can run, behind one interface."""

from plait_host_agent.config import Config, HarnessConfig
from plait_host_agent.harnesses.base import Harness, Outcome, Probe, Task
from plait_host_agent.harnesses.claude import Claude
from plait_host_agent.harnesses.command import Command

__all__ = ["Harness", "Outcome", "Probe", "Task", "available"]

_TOOLS = {"claude": Claude}


def available(config: Config) -> dict[str, Harness]:
    """Known tools, installed or not, then the declared commands in the file's order. Starts no process."""
    tools = {name: tool(config.harnesses.get(name, HarnessConfig())) for name, tool in _TOOLS.items()}
    commands = {name: Command(each) for name, each in config.harnesses.items() if each.command and name not in tools}
    return {**tools, **commands}
