"""Antigravity. It is written from descriptions of `agy acp`, and has not been run against it."""

import re
from collections.abc import Mapping, Sequence

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.acp.declared import Declared
from plait_host_agent.harnesses.acp.faults import EndedError
from plait_host_agent.harnesses.base import Footprint, Outcome, Task
from plait_host_agent.harnesses.environment import environment, in_home
from plait_host_agent.harnesses.probing import Trial, Unready


class Antigravity(Declared):
    program = "agy"
    sign_in = "run `agy` and sign in"
    install = "Install the Antigravity CLI with Google's installer."
    keys = ("GEMINI_API_KEY",)

    def __init__(self, config: HarnessConfig) -> None:
        super().__init__("Antigravity", config)

    def footprint(self) -> Footprint:
        own = in_home(environment(self.config), ".gemini/antigravity-cli")
        settings = ("settings.json", "mcp_config.json", "hooks.json", "plugins", "skills", "bin")
        return Footprint((own,), tuple(own / name for name in settings), (".agents", ".agent"))

    def launch(self, task: Task | None) -> tuple[Sequence[str], Mapping[str, str]]:
        return ("acp",), environment(self.config)

    async def prepare(self, task: Task) -> None:
        if not task.trust_project:
            detail = "Antigravity has no known way to leave them out. Review the change, or choose another harness."
            raise EndedError(Outcome(False, "an earlier agent changed its tool's settings in the project", detail))

    async def vet(self, trial: Trial) -> None:
        # A version without the command might take the word for a prompt.
        _, output, errors = await trial.run("--help")
        if not re.search(r"^\s*(agy\s+)?acp\b", f"{output}\n{errors}", re.M):
            raise Unready("This version of Antigravity has no `agy acp`.", "Update it to 1.5.13 or later.")
