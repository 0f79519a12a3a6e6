"""Real installations of Plait, each with a home of its own, driven through the command."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import psutil

from plait.client import Client
from plait.daemons import Daemon
from plait.home import Home
from plait_host_agent.membership.enrolment import Enrolment
from tests.rig.repos import git, make_repo
from tests.rig.system import stand_in

PLAIT = str(Path(sys.executable).with_name("plait"))
# The scripted agent: its brief is a shell script, and its prompt is on stdin.
SCRIPTED = """[harnesses.scripted]\ncommand = ["sh", "-c", 'exec sh -e "$PLAIT_BRIEF_FILE"']\n"""


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def agent(name, script, after=(), responsibility="implement", **more):
    return {"name": name, "responsibility": responsibility, "brief": script, "after": list(after), **more}


def team_file(path, agents):
    tables = ["[[agents]]\n" + "".join(f"{k} = {_toml(v)}\n" for k, v in a.items()) for a in agents]
    path.write_text("\n".join(tables), encoding="utf-8")
    return path


def _toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


def processes_in(folder):
    """Those that run in a folder. A confined process does not know its own id as others see it."""
    found = psutil.process_iter(["cwd", "status"])
    return [
        p for p in found if (p.info["cwd"] or "").startswith(str(folder)) and p.info["status"] != psutil.STATUS_ZOMBIE
    ]


def named(work, name):
    return next(each for each in work["agents"] if each["name"] == name)


class Gate:
    """Holds a scripted agent at one point of its script until the test lets it go."""

    def __init__(self, folder):
        self._path = folder / f"gate-{uuid.uuid4().hex[:8]}"
        self._arrived = self._path.with_suffix(".arrived")

    def __str__(self):
        return f"touch '{self._arrived}'; until [ -e '{self._path}' ]; do sleep 0.02; done"

    def reached(self):
        eventually(self._arrived.exists)

    def open(self):
        self._path.touch()


class Machine:
    def __init__(self, folder, config=SCRIPTED, outside=None):
        """Its agents are confined, as by default. They may write to `outside`, where tests watch and hold them."""
        self._outside = outside
        self.name, self.folder, self.home = folder.name, folder, Home(folder / "plait home")
        for path in (self.home.path, folder / "tmp", folder / "bin"):
            path.mkdir(parents=True)
        self.configure(config)
        # Nothing of the machine that runs the tests: no variables, no sign-in, and no coding tool on PATH.
        for program in filter(None, map(shutil.which, ("git", "bwrap"))):
            (folder / "bin" / Path(program).name).symlink_to(program)
        # The real ones would reach this machine's own power management.
        self.kept_awake = [stand_in(folder / "bin", name, "exec cat") for name in ("systemd-inhibit", "caffeinate")]
        self.env = {
            "PATH": f"{folder / 'bin'}:/usr/bin:/bin",
            "HOME": str(folder),
            "TMPDIR": str(folder / "tmp"),
            "PLAIT_HOME": str(self.home.path),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        self.cwd, self.prefix = folder, []

    def configure(self, config):
        allowed = f"\n[confinement]\nwritable = [{json.dumps(str(self._outside))}]\n" if self._outside else ""
        self.home.config.write_text(config + ("" if "[confinement]" in config else allowed))

    def use(self, *tools, more=""):
        """Real coding tools, as their owner has set them up. Each is a rig module with its scripted model."""
        sections = [SCRIPTED]
        for tool, model in tools:
            sections.append(f"[harnesses.{tool.__name__.rpartition('.')[2]}]")
            sections += [f"{key} = {_toml(value)}" for key, value in tool.settings(model, self.folder).items()]
        self.configure("\n".join([*sections, more]))

    def __call__(self, *args, expect=0, cwd=None, text=True, **options):
        done = subprocess.run(
            [*self.prefix, PLAIT, *map(str, args)],
            cwd=cwd or self.cwd,
            env=self.env,
            capture_output=True,
            encoding="utf-8" if text else None,
            **(options or {"stdin": subprocess.DEVNULL}),
        )
        assert "Traceback" not in str(done.stderr), done.stderr
        assert expect is None or done.returncode == expect, f"{done.returncode}\n{done.stderr}\n{done.stdout[:1500]}"
        return done

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def team_file(self, agents):
        return team_file(self.folder / f"team-{uuid.uuid4().hex[:8]}.toml", agents)

    def run(self, *agents, flags=(), request="Do it", **options):
        return self.json("run", request, "--team", self.team_file(agents), "--yes", *flags, **options)

    def start(self, *agents, flags=(), **options):
        return self.run(*agents, flags=("--detach", *flags), **options)

    @property
    def api(self):
        sign_in = self.home.sign_in
        return Client(sign_in.url, sign_in.token, sign_in.authority)

    @property
    def id(self):
        return Enrolment.load(self.home.host).id

    def work(self, work):
        return self.api.get(f"/api/works/{work['id']}")

    def until(self, work, name, **fields):
        """The agent, once it has these values."""
        return eventually(lambda: (a := named(self.work(work), name)).items() >= fields.items() and a)

    def files(self, work):
        """The result's files, through a branch in the checkout."""
        branch = f"result-{uuid.uuid4().hex[:8]}"
        self("apply", work["id"], "--branch", branch)
        names = git(self.cwd, "ls-tree", "-r", "-z", "--name-only", branch).split("\0")[:-1]
        return {name: git(self.cwd, "show", f"{branch}:{name}") for name in names}

    def project(self, files=None, name=None, branch="main"):
        """A new repository, unrelated to any other, as the current directory."""
        path = self.folder / (name or f"project-{uuid.uuid4().hex[:8]}")
        self.cwd = make_repo(path, {"id": uuid.uuid4().hex, **(files or {})}, branch)
        return self.cwd

    def clone(self, source, *options):
        self.cwd = self.folder / f"{source.name}-{uuid.uuid4().hex[:4]}"
        git(self.folder, "clone", "-q", *options, f"file://{source}", self.cwd)
        self("link")
        return self.cwd

    def join(self, other, member=None, role=None):
        invitation = other.json("host", "invite", *(["--member", member, "--role", role] if member else []))
        self("host", "join", invitation["code"], "--name", self.name)
        self("up")

    @contextmanager
    def serving(self, *options):
        command = [*self.prefix, PLAIT, "serve", *options]
        with subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            try:
                process.stdout.readline()
                yield process
            finally:
                process.terminate()

    def pid(self, role="host"):
        return int(Daemon(self.home, role).state()[0])

    def kill(self, role="host"):
        os.kill(self.pid(role), signal.SIGKILL)
        eventually(lambda: Daemon(self.home, role).state() is None)

    def copies(self, work):
        return sorted(self.home.host.root.glob(f"projects/*/copies/copy-{work['id']}-*/[!.]*"))

    def close(self):
        """Stops the daemons, and fails if either logged an error that nothing expected."""
        logs = ""
        for role in ("host", "coordinator"):
            (daemon := Daemon(self.home, role)).stop()
            logs += daemon.log.read_text() if daemon.log.exists() else ""
        assert "Traceback" not in logs and "was killed" not in logs, logs
