"""The one way in which a project's command runs in a copy."""

import asyncio
import codecs
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import ParamSpec, TypeVar

from plait_host_agent import limits, processes
from plait_host_agent.config import HarnessConfig
from plait_host_agent.equipment import Equipment
from plait_host_agent.harnesses.base import Wrap, exit_reason
from plait_host_agent.harnesses.environment import environment, in_copy
from plait_host_agent.harnesses.streams import ending
from plait_host_agent.holdings.copies import Copy
from plait_host_agent.running.redaction import Lines, Redactor
from plait_host_agent.running.transcript import Transcript
from plait_proto.project_file import ProjectFile
from plait_proto.v1 import host_pb2 as pb

P = ParamSpec("P")
T = TypeVar("T")
PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"
TIMED_OUT = "ran out of time"
_TAIL = 6000
_PROGRAMS = (".venv/bin", "node_modules/.bin")


@dataclass(frozen=True)
class Done:
    """A step that has ended. Only its name, state, reason and time leave the hosts in the clear."""

    name: str
    state: str
    reason: str = ""
    command: str = ""
    output: str = ""  # its end
    seconds: float = 0

    @property
    def failed(self) -> bool:
        return self.state == FAILED

    @property
    def step(self) -> pb.Step:
        return pb.Step(name=self.name, state=self.state, reason=self.reason, seconds=self.seconds)

    @property
    def report(self) -> str:
        command = f"$ {self.command}\n" if self.command else ""
        return f"`{self.name}` {self.state}{self.reason and f' ({self.reason})'}.\n{command}{self.output}".rstrip()


@dataclass
class Bench:
    """A copy, with all that a command needs there. One runs at a time: its end is that of all the bench's processes."""

    equipment: Equipment
    project: ProjectFile
    copy: Copy
    marker: str
    temp: Path
    ports: range
    confined: bool
    transcript: Transcript
    checkouts: tuple[Path, ...]  # the project's own
    output: str = ""  # the end of the last command's
    exceeded: str = ""  # the limit at which the last command was killed
    steps: list[Done] = field(default_factory=list)

    @asynccontextmanager
    async def spawn(
        self, command: str, env: Mapping[str, str] = {}, *, blind: bool = False, timed: bool = True
    ) -> AsyncIterator[processes.Child]:
        """Run it for the length of the block. A `blind` one cannot read the checkout, if it is confined."""
        redact, self.output, self.exceeded = Redactor(self.equipment.secrets()), "", ""
        decoder, lines = codecs.getincrementaldecoder("utf-8")(errors="replace"), Lines(redact)

        def receive(data: bytes) -> None:
            text = lines.feed(decoder.decode(data, final=not data))
            if not data and (rest := lines.flush()):
                text += f"{rest}\n"
            if text:
                self.output = ending(self.output + text, _TAIL)
                self.transcript.write("stdout", text)

        def exceed(reason: str) -> None:
            self.exceeded = reason

        # Or a script of several lines would pass whenever its last one does.
        flags = "-ec" if "\n" in command.strip() else "-c"
        started = processes.spawn(
            # One pipe keeps the two streams in order.
            ["/bin/sh", "-c", f'exec /bin/sh {flags} "$0" 2>&1', command],
            cwd=self.copy.path,
            env={**self._environment(), **env},
            marker=self.marker,
            stdout=receive,
            stderr=lambda data: receive(data) if data else None,
            wrap=self._wrap(blind) if self.confined else None,
        )
        async with (
            limits.enforced(self.marker, self.equipment.config.limits, lambda: not timed, exceed),
            started as child,
        ):
            child.send(b"", last=True)
            yield child

    async def run(self, name: str, command: str, minutes: float | None = None, *, blind: bool = False) -> Done:
        began, shown = time.monotonic(), Redactor(self.equipment.secrets())(command)
        self.transcript.write("notice", f"$ {shown}" if name == command else f"{name}: $ {shown}")
        try:
            async with self.spawn(command, blind=blind) as child:
                try:
                    async with asyncio.timeout(60 * (minutes or self.project.timeout_minutes)):
                        status = await child.wait()
                    reason = self.exceeded or (exit_reason(status) if status else "")
                except TimeoutError:
                    reason = TIMED_OUT
        except processes.ProcessError as error:
            reason, self.output = error.message, str(error)
            self.transcript.write("notice", self.output)
        done = Done(name, FAILED if reason else PASSED, reason, shown, self.output, time.monotonic() - began)
        self.transcript.write("notice", f"{name}: {reason or PASSED} after {done.seconds:.1f} s")
        return done

    def _environment(self) -> dict[str, str]:
        env = in_copy(environment(HarnessConfig()), self.copy.path, self.temp, self.ports, self.checkouts)
        guard = self.temp / "plait-python"
        if not os.path.lexists(guard):
            guard.mkdir()
            (guard / "sitecustomize.py").write_bytes(files(__package__).joinpath("imports.py").read_bytes())
        return env | {
            "PATH": os.pathsep.join([*(str(self.copy.path / folder) for folder in _PROGRAMS), env["PATH"]]),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(guard), env.get("PYTHONPATH")])),
            "PLAIT_COPY": str(self.copy.path),
            "PLAIT_CHECKOUTS": "\n".join(map(str, self.checkouts)),
        }

    def _wrap(self, blind: bool) -> Wrap:
        sandbox = self.equipment.sandbox(None, [self.copy.path, self.temp], [self.copy.store.path / "objects"])
        if blind:
            # An interpreter there may still be named, as the packages in it are not the project's code.
            interpreters = [file.parent for root in self.checkouts for file in root.glob("*/pyvenv.cfg")]
            config = sandbox.config.model_copy(update={"hidden": (*sandbox.config.hidden, *map(str, self.checkouts))})
            sandbox = replace(sandbox, config=config, readable=(*sandbox.readable, *interpreters))
        return sandbox.wrap


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """A cancellation waits for it, or a copy would be cleared up while a thread still wrote in it."""
    return await processes.uninterrupted(asyncio.to_thread(function, *args, **kwargs))
