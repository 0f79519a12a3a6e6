"""Any program as a harness: the prompt on stdin, the report on stdout."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.base import (
    DETAIL_LIMIT,
    REPORT_LIMIT,
    Outcome,
    Probe,
    Task,
    exit_reason,
    failure,
    inherited_environment,
)
from plait_host_agent.harnesses.streams import Tail
from plait_host_agent.running.processes import ProcessError, locate
from plait_host_agent.running.transcript import Transcript


@dataclass(frozen=True)
class Command:
    config: HarnessConfig

    async def probe(self) -> Probe:
        program = self.config.command[0]
        if "/" in program and not program.startswith(("/", "~")):
            return Probe(ready=True)  # One of the project's files, so it is there only in a copy.
        try:
            locate(program, Path("/"), inherited_environment(self.config.env))
        except ProcessError as error:
            return Probe(ready=False, problem=f"{error.hint} Install it, or give its full path in config.toml.")
        return Probe(ready=True)

    async def run(self, task: Task, transcript: Transcript, on_action: Callable[[str], None]) -> Outcome:
        report, errors = Tail(REPORT_LIMIT, transcript), Tail(DETAIL_LIMIT, transcript)
        command = (*self.config.command, *self.config.args)
        try:
            async with task.start(command, self.config.env, stdout=report, stderr=errors) as child:
                child.send(task.prompt.encode(), last=True)
                status = await child.wait()
        except ProcessError as error:
            return failure(error, transcript)
        if status:
            return Outcome(False, exit_reason(status), errors.text, report.text)
        return Outcome(True, report=report.text)
