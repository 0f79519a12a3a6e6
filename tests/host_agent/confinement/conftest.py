import os
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from plait_host_agent.config import ConfinementConfig
from plait_host_agent.confinement import Sandbox, temporary_folders
from plait_host_agent.harnesses.base import Footprint
from plait_host_agent.processes import spawn
from tests.rig.repos import write

NOBODY = 65534
CONNECT = """
import socket, sys
for name in sys.argv[1:]:
    if not socket.socket(socket.AF_UNIX).connect_ex(name.replace("@", "\\0")):
        print(name)
"""


class Machine:
    """A scratch home with Plait, one attempt, a checkout and a tool in it."""

    def __init__(self, root, stack):
        self.root, self.home, self._stack = root, Path.home(), stack
        self.plait, self.checkout, self.tool = self.home / "plait", self.home / "code/project", self.home / ".tool"
        self.copy, self.temp = self.plait / "copies/one/project", temporary_folders() / "one"
        for folder in self.copy, self.temp, self.checkout, self.tool:
            folder.mkdir(parents=True)
        write(self.plait, {"brief": "the brief"})
        guarded = tuple(self.tool / name for name in ("settings.json", "hooks", "deep/er/config.toml"))
        self.sandbox = Sandbox(
            ConfinementConfig(),
            self.plait,
            Footprint((self.tool,), guarded),
            (self.copy, self.temp),
            (self.plait / "brief",),
            (self.checkout,),
        )
        self.ordinary = False
        self.marker = uuid.uuid4().hex

    def change(self, **fields):
        self.sandbox = replace(self.sandbox, **fields)

    def configure(self, **settings):
        self.change(config=ConfinementConfig(**settings))

    def wrap(self, command, **options):
        wrapped = self.sandbox.wrap(command, **options)
        if not self.ordinary:
            return wrapped
        subprocess.run(["chown", "-Rh", f"{NOBODY}:{NOBODY}", self.root], check=True)
        # The command line is still worked out as root, who must own this one.
        os.chown(self.temp.parent, 0, 0)
        self.temp.parent.chmod(0o755)
        return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *wrapped]

    def start(self, script, output, *words, marker=None):
        return spawn(
            ["sh", "-c", script, "sh", *map(str, words)],
            cwd=self.copy,
            env=os.environ | {"TMPDIR": str(self.temp)},
            marker=marker or self.marker,
            stdout=output.extend,
            stderr=lambda data: os.write(2, data),
            wrap=self.wrap,
        )

    async def run(self, script, *words):
        """The output of a script that must succeed."""
        output = bytearray()
        async with self.start(script, output, *words, marker=uuid.uuid4().hex) as child:
            assert await child.wait() == 0
        return output.decode()

    async def succeeding(self, *scripts):
        return (await self.run('for one; do sh -c "$one" >&2 && echo "$one"; done; :', *scripts)).splitlines()

    def listen(self, name):
        server = self._stack.enter_context(socket.socket(socket.AF_UNIX))
        if isinstance(name, Path):
            name.parent.mkdir(parents=True, exist_ok=True)
        server.bind(str(name).replace("@", "\0"))
        server.listen()
        return str(name)

    async def reachable(self, *sockets):
        return (await self.run('"$@"', sys.executable, "-ISc", CONNECT, *sockets)).splitlines()


@pytest.fixture
def scratch(monkeypatch):
    """Not under `tmp_path`, which is too long for sockets and closed to other users."""
    with tempfile.TemporaryDirectory(prefix="c", dir="/tmp") as folder, ExitStack() as stack:
        root = Path(folder).resolve()
        for name in "real", "tmp":
            (root / name).mkdir()
        (root / "home").symlink_to("real")
        for name in os.environ.keys() - {"PATH", "PYTEST_CURRENT_TEST"}:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", str(root / "home"))
        monkeypatch.setattr(tempfile, "tempdir", str(root / "tmp"))
        yield Machine(root, stack)


def _python_for_all():
    """One that an ordinary user can run. Root's own is often in its home."""
    for python in Path(sys.executable), Path("/usr/bin/python3"):
        paths = (python, python.resolve(), Path(__file__))
        if python.exists() and all(folder.stat().st_mode & 0o001 for path in paths for folder in path.parents):
            return str(python)
    return None


@pytest.fixture(params=["this user", *["an ordinary user"] * bool(os.geteuid() == 0 and _python_for_all())])
def machine(bubblewrap, scratch, request, monkeypatch):
    if request.param == "an ordinary user":
        scratch.ordinary = True
        monkeypatch.setattr(sys, "executable", _python_for_all())
    return scratch
