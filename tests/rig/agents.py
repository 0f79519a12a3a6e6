"""An attempt's surroundings, for running a harness without a daemon."""

import asyncio
import json
import sys
import uuid
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import psutil

from plait_host_agent.config import ConfinementConfig, HarnessConfig
from plait_host_agent.confinement import Sandbox
from plait_host_agent.harnesses.base import McpServer, Task
from plait_host_agent.harnesses.command import Command
from tests.rig.listening import Notes
from tests.rig.repos import make_repo


def command(*words, **env):
    return Command("tool", HarnessConfig(command=words, env=env))


def shell(script, **env):
    return command("sh", "-c", script, **env)


def echo_server(name):
    """Its tool `echo` answers "NAME heard TEXT"."""
    return McpServer(name, (sys.executable, "-I", str(Path(__file__).with_name("echo_server.py")), name))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Attempt:
    def __init__(self, folder):
        self.folder = folder
        self.copy = make_repo(folder / "copies" / "a copy")
        self.task = Task(uuid.uuid4().hex, "api", 2, "Do it.", folder / "brief", self.copy, folder / "temp", True)
        self.task.temp.mkdir()
        self.home = folder / "home"
        self.home.mkdir(exist_ok=True)
        (folder / "plait").mkdir(exist_ok=True)
        self.notes = Notes()  # Replace it between runs to tell their events apart.

    async def run(self, harness, **changes):
        return await harness.run(replace(self.task, **changes), self.notes)

    def confined(self, harness, copy=None):
        """The `wrap` that a host gives by default."""
        writable = (copy or self.copy, self.task.temp)
        return Sandbox(ConfinementConfig(), self.folder / "plait", harness.footprint(), writable).wrap

    @asynccontextmanager
    async def running(self, harness, **changes):
        """Gives `reach`, which waits for a condition while it runs. It is cancelled if it outlasts the block."""
        self.turn = asyncio.create_task(self.run(harness, **changes))

        async def reach(condition):
            await until(lambda: condition() or self.turn.done())
            assert condition(), (self.turn.result(), self.log)

        try:
            yield reach
        finally:
            self.turn.cancel()
            await asyncio.wait([self.turn])

    @property
    def log(self):
        """All that a transcript would show."""
        notes = self.notes
        calls = [title for _, title in notes.tools] + [text for text, _ in notes.results]
        return "\n".join([*notes.streams.values(), *calls, *notes.notices])

    def lines(self, name):
        """The JSON lines that the agent has written to a file in its copy."""
        path = self.copy / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
