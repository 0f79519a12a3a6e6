"""Two other programs that run agents in worktrees and merge them, driven through their own HTTP APIs."""

import http.client
import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil

from tests.bench.contenders import PROMPT, Contender, Done, now
from tests.rig import bubblewrap, offline, tools
from tests.rig.cluster import kill
from tests.rig.machines import eventually
from tests.rig.system import stand_in

_PATIENCE = 300  # seconds


class Refused(Exception):
    pass


class Peer(Contender):
    """It gets a scratch home and none of this machine's variables, and starts only where there is no network."""

    def __init__(self, folder):
        offline.require()
        super().__init__(folder)
        self.program, self.process, self.headers = self.fetch(), None, {}
        self.home, self.temp = folder / "home", folder / "tmp"
        for path in self.home, self.temp:
            path.mkdir()
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
        stand_in(self.agent.parent, "xdg-open")
        self.env = {"PATH": f"{self.agent.parent}:/usr/bin:/bin", "HOME": str(self.home), "TMPDIR": str(self.temp)}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def serve(self, command, health):
        with (log := self.folder / "log").open("w") as out:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
            self.process = psutil.Popen(list(map(str, command)), cwd=self.home, env=self.env, **options)

        def ready():
            assert self.process.poll() is None, log.read_text()[-500:]
            with suppress(ConnectionError):
                return self.read("GET", health)

        eventually(ready, _PATIENCE)

    def servers(self):
        return [self.process]

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            try:
                self.process.wait(10)
            except psutil.TimeoutExpired:
                kill(self)

    def read(self, method, path, body=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=_PATIENCE)) as connection:
            headers = {"Content-Type": "application/json", **self.headers}
            connection.request(method, self.prefix + path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode()
        if response.status >= 400:
            raise Refused(f"{method} {path}: {response.status} {text[:300]}")
        return text

    def call(self, *request):
        return json.loads(self.read(*request))

    def request(self, writers):
        with ThreadPoolExecutor(writers) as pool:
            ids = list(pool.map(lambda _: self.write(), range(writers)))
        start = now()
        for id in ids:
            self.merge(id)
        return Done(self.repo, combining=now() - start)


class Ags(Peer):
    name, prefix, fetch = "ags", "/api/v1", staticmethod(tools.ags)

    def __init__(self, folder):
        super().__init__(folder)
        self.env["HARNESS_EMBEDDING_PROVIDER"] = "hash"
        self.command("init")

    def command(self, *args):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": _PATIENCE}
        done = subprocess.run([self.program, *args], cwd=self.home, env=self.env, **options)
        assert not done.returncode, done.stderr[-500:]

    def start(self):
        self.serve([self.program, "serve", "--port", self.port], "/healthz")
        self.headers = {"Authorization": f"Bearer {(self.home / '.ags/api_token').read_text().strip()}"}

    def link(self):
        project = {"project_dir": str(self.repo), "write_mode": True, "default_workspace_mode": "worktree"}
        self.call("PUT", "/project", project)

    def write(self):
        # A session for each, since a worktree belongs to a session.
        run = {"objective": PROMPT, "providers": ["claude"], "workspace_mode": "worktree", "write_mode": True}
        started = self.call("POST", "/runs/start", run)
        self.read("GET", f"/stream/{started['runs'][0]['id']}")
        return started["session_id"]

    def merge(self, session):
        def merged():
            try:
                return self.read("POST", f"/sessions/{session}/merge", {})
            except Refused as error:
                if "still executing" not in str(error):
                    raise

        eventually(merged, _PATIENCE)


class VibeKanban(Peer):
    name, prefix = "Vibe Kanban", "/api"

    @staticmethod
    def fetch():
        return bubblewrap.program(), tools.vibe_kanban()

    def start(self):
        (data := self.home / ".local/share/vibe-kanban").mkdir(parents=True, exist_ok=True)
        executor = {"CLAUDE_CODE": {"DEFAULT": {"CLAUDE_CODE": {"base_command_override": str(self.agent)}}}}
        (data / "profiles.json").write_text(json.dumps({"executors": executor}))
        (data / "config.json").write_text(json.dumps(_VIBE_KANBAN))
        self.env |= {"PORT": str(self.port), "HOST": "127.0.0.1"}
        # At its start it deletes the worktrees that it does not know from the system's temporary folder.
        bwrap, server = self.program
        mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--bind", self.temp, "/tmp", "--bind", self.temp, "/var/tmp"]
        mounts += ["--bind", self.folder, self.folder, "--ro-bind", server, server]
        self.serve([bwrap, "--die-with-parent", *mounts, server], "/health")
        config = self.call("GET", "/info")["config"]
        assert config["analytics_enabled"] is False and not config["notifications"]["sound_enabled"], config

    def call(self, *request):
        if not (reply := super().call(*request))["success"]:
            raise Refused(reply)
        return reply["data"]

    def link(self):
        project = {"name": "bench", "git_repo_path": str(self.repo), "use_existing_repo": True}
        self.project = self.call("POST", "/projects", project)["id"]

    def write(self):
        # Its branches are named by the title and four digits, which alone would soon collide.
        title = f"{time.monotonic_ns():x} {PROMPT}"
        task = self.call("POST", "/tasks/create-and-start", {"project_id": self.project, "title": title})["id"]
        eventually(lambda: self.call("GET", f"/tasks/{task}")["status"] == "inreview", _PATIENCE)
        return self.call("GET", f"/task-attempts?task_id={task}")[0]["id"]

    def merge(self, attempt):
        self.call("POST", f"/task-attempts/{attempt}/merge")

    def trees(self):
        return list(self.temp.glob("vibe-kanban/worktrees/*"))


_VIBE_KANBAN = {
    "config_version": "v6",
    "theme": "SYSTEM",
    "executor_profile": {"executor": "CLAUDE_CODE"},
    "disclaimer_acknowledged": True,
    "onboarding_acknowledged": True,
    "github_login_acknowledged": True,
    "telemetry_acknowledged": True,
    "notifications": {"sound_enabled": False, "push_enabled": False, "sound_file": "COW_MOOING"},
    "editor": {"editor_type": "VS_CODE"},
    "github": {},
    "analytics_enabled": False,
    "show_release_notes": False,
}
