"""An attempt's surroundings, for running a harness without a daemon."""

import asyncio
import json
import uuid
from dataclasses import replace

import psutil

from plait_host_agent.config import Config
from plait_host_agent.harnesses import Task, available
from plait_host_agent.running.transcript import Transcript
from tests.rig.repos import make_repo


def harness(name, **settings):
    return available(Config(harnesses={name: settings}))[name]


def shell(script, **env):
    return harness("tool", command=["sh", "-c", script], env=env)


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
        self.transcript = Transcript(folder / "transcript")
        self.actions = []

    async def run(self, harness, **changes):
        return await harness.run(replace(self.task, **changes), self.transcript, self.actions.append)

    @property
    def log(self):
        return self.transcript.path.read_text()

    def lines(self, name):
        """The JSON lines that the agent has written to a file in its copy."""
        path = self.copy / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
