"""What every tool's probe shares: finding the program, and talking to it briefly.

try:
    trial = Trial("Codex", ("codex",), env, wrap, install="Install it with `npm install -g @openai/codex`.")
    version = await trial.version()
    async with trial.start("app-server", stdout=receiver) as child:
        ...
except Unready as error:
    return error.probe()
"""

import asyncio
import json
import re
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.harnesses.base import DETAIL_LIMIT, Probe, Wrap
from plait_host_agent.harnesses.listener import Stream
from plait_host_agent.harnesses.streams import Message, Tail
from plait_host_agent.processes import Child, ProcessError, Receiver, locate, spawn
from plait_proto.errors import PlaitError

TIMEOUT = 45.0  # A host probes all its tools at once, and some take ten seconds to start on an idle machine.
OUTPUT_LIMIT = 4 << 20


class Unready(PlaitError):
    def probe(self, version: str = "") -> Probe:
        return Probe(False, version, f"{self.message} {self.hint}".strip())


class Unheard:
    """Stands in for a listener where a probe reads JSON lines: it has no transcript for the other lines."""

    def stream(self, kind: Stream, text: str) -> None:
        pass

    def notice(self, text: str) -> None:
        pass


@dataclass(frozen=True)
class Trial:
    """Short runs of a tool outside any copy. Each raises `Unready` if it is missing, cannot start or takes too long."""

    title: str
    program: Sequence[str]
    env: Mapping[str, str]
    wrap: Wrap | None
    install: str  # A sentence that says how to.
    folder: Path = Path("/")

    @asynccontextmanager
    async def start(self, *args: str, stdout: Receiver, stderr: Receiver | None = None) -> AsyncIterator[Child]:
        """The time limit covers the whole block."""
        try:
            locate(self.program[0], self.folder, self.env)
        except ProcessError as error:
            raise Unready(f"{self.title} was not found: {error.hint}", self.install) from error
        command = (*self.program, *args)
        running = spawn(
            command,
            cwd=self.folder,
            env=self.env,
            marker=uuid.uuid4().hex,
            stdout=stdout,
            stderr=stderr or Tail(DETAIL_LIMIT),
            wrap=self.wrap,
        )
        try:
            async with running as child, asyncio.timeout(TIMEOUT):
                yield child
        except ProcessError as error:
            raise Unready(f"{self.title} cannot be used: {error.message}.", error.hint) from error
        except TimeoutError as error:
            raise Unready(f"{self.title} does not answer.", f"Run `{self.program[0]}` to see why.") from error

    async def run(self, *args: str, given: bytes = b"") -> tuple[int | None, str, str]:
        """Its exit status, output and errors."""
        output, errors = Tail(OUTPUT_LIMIT), Tail(DETAIL_LIMIT)
        async with self.start(*args, stdout=output, stderr=errors) as child:
            child.send(given, last=True)
            status = await child.wait()
        return status, output.text, errors.text

    async def version(self) -> str:
        status, output, errors = await self.run("--version")
        if status or not (found := re.search(r"\d+(?:\.\d+)+[\w.+-]*", output)):
            why = (errors or output or "it gives no version").splitlines()[-1]
            raise Unready(f"`{self.program[0]} --version` fails on this host: {why[:200]}.", self.install)
        return found[0]


def objects(output: str) -> Iterator[Message]:
    """The JSON objects among some lines."""
    for line in output.split("\n"):
        if line.startswith("{"):
            with suppress(ValueError):
                yield json.loads(line)
