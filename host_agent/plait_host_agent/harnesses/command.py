"""Any program as a harness: the prompt on stdin, the report on stdout."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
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
from plait_host_agent.harnesses.listener import Conversation, Listener, Usage
from plait_host_agent.harnesses.pipes import pipe
from plait_host_agent.harnesses.streams import JsonLines, Message, Tail
from plait_host_agent.processes import ProcessError, locate
from plait_proto.agents import Trouble
from plait_proto.errors import refused

_FIGURES = {"input_tokens": (int,), "output_tokens": (int,), "cost_usd": (int, float)}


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
            async with (
                _metering(task, listener) as pipes,
                task.start(command, env | pipes, stdout=report, stderr=errors) as child,
            ):
                child.send(task.prompt.encode(), last=True)
                status = await child.wait()
        except ProcessError as error:
            return failure(error, listener)
        if status == os.EX_TEMPFAIL:
            return Outcome(False, detail=errors.text, report=report.text, trouble=Trouble.UNREACHABLE)
        if status:
            return Outcome(False, exit_reason(status), errors.text, report.text)
        return Outcome(True, report=report.text)

    def attach(self, conversation: Conversation) -> tuple[Sequence[str], Mapping[str, str]]:
        raise refused("A command has no conversation.", "Use `plait open` instead.")


@asynccontextmanager
async def _metering(task: Task, listener: Listener) -> AsyncIterator[dict[str, str]]:
    """Gives the variables that name two pipes. Each line of usage on the first is answered on the second."""
    unanswered = asyncio.Semaphore(0)

    def told(line: Message) -> None:
        last = line.pop("last", False)
        if all(type(amount) in _FIGURES.get(name, ()) for name, amount in line.items()):
            listener.used(Usage(**line))
        else:
            listener.notice(f"Passed over a line of usage: it may hold only the numbers {', '.join(_FIGURES)}.")
        if not last:
            unanswered.release()

    async def answer() -> None:
        while await unanswered.acquire():
            await listener.cleared()
            cleared.release()

    with pipe(task.temp, JsonLines(told, listener)) as usage, pipe(task.temp) as cleared:
        answering = asyncio.create_task(answer())
        try:
            yield {"PLAIT_USAGE": str(usage.path), "PLAIT_CLEARED": str(cleared.path)}
        finally:
            answering.cancel()
            await asyncio.wait([answering])
