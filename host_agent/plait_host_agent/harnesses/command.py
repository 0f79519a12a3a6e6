"""Any program as a harness: the prompt on stdin, the report on stdout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.base import (
    DETAIL_LIMIT,
    REPORT_LIMIT,
    Abilities,
    Footprint,
    Outcome,
    Probe,
    Task,
    Wrap,
    exit_reason,
    failure,
)
from plait_host_agent.harnesses.carrying.carrier import Carrier
from plait_host_agent.harnesses.environment import environment
from plait_host_agent.harnesses.listener import Conversation, Listener
from plait_host_agent.harnesses.streams import Tail
from plait_host_agent.processes import ProcessError, locate
from plait_proto.errors import refused


@dataclass(frozen=True)
class Command(Carrier):
    title: str
    config: HarnessConfig
    sign_in = "sign in to it"
    abilities = Abilities("command", model=True, effort=True)

    def footprint(self) -> Footprint:
        return Footprint()

    async def probe(self, wrap: Wrap | None = None) -> Probe:
        program = self.config.command[0]
        if "/" in program and not program.startswith(("/", "~")):
            return Probe(ready=True)  # One of the project's files, so it is there only in a copy.
        try:
            locate(program, Path("/"), environment(self.config))
        except ProcessError as error:
            return Probe(ready=False, problem=f"{error.hint} Install it, or give its full path in config.toml.")
        return Probe(ready=True)

    async def run(self, task: Task, listener: Listener) -> Outcome:
        report, errors = Tail(REPORT_LIMIT, listener, "stdout"), Tail(DETAIL_LIMIT, listener)
        command = (*self.config.command, *self.config.args)
        env = environment(self.config, {"PLAIT_MODEL": task.model, "PLAIT_EFFORT": task.effort})
        try:
            async with task.start(command, env, stdout=report, stderr=errors) as child:
                child.send(task.prompt.encode(), last=True)
                status = await child.wait()
        except ProcessError as error:
            return failure(error, listener)
        if status:
            return Outcome(False, exit_reason(status), errors.text, report.text)
        return Outcome(True, report=report.text)

    def attach(self, conversation: Conversation) -> tuple[Sequence[str], Mapping[str, str]]:
        raise refused("A command has no conversation.", "Use `plait open` instead.")
