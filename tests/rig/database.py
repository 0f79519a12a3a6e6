"""Private PostgreSQL and Redis servers that listen only on unix sockets."""

import os
import pwd
import signal
import stat
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.rig.machines import eventually


class Postgres:
    """The user `plait` needs no password."""

    def __init__(self, programs, folder):
        self._programs, self.folder, self._account, self._wrapper = programs, folder, {}, []
        self.url = f"postgresql://plait@/postgres?host={folder}&port=5432"
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            if all(parent.stat().st_mode & stat.S_IXOTH for parent in programs.parents):
                self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
                os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            else:  # Fetched into a checkout that only root can enter, and not movable: stay root, by another name.
                self._wrapper = ["unshare", f"--map-user={nobody.pw_uid}"]
        assert self._run("initdb", "--username=plait", "--auth=trust", "--encoding=UTF8", "--no-sync").wait() == 0

    def start(self):
        # What it has written outlasts a kill, which is all that tests do to it.
        self.process = self._run("postgres", "-k", self.folder, "-p5432", "-clisten_addresses=", "-cfsync=off")
        state = Path(self.folder, "data/postmaster.pid")

        def ready():
            assert self.process.poll() is None, Path(self.folder, "log").read_text()
            words = state.read_text().split() if state.exists() else []
            return words[:1] == [str(self.process.pid)] and "ready" in words

        eventually(ready)

    def _run(self, program, *args):
        env = {"PATH": os.defpath, "LC_ALL": "C", "PGDATA": f"{self.folder}/data"}
        with Path(self.folder, "log").open("a") as log:
            command = [*self._wrapper, self._programs / program, *args]
            return psutil.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log, **self._account)


class Redis:
    def __init__(self, program, folder):
        self._program, self.folder, self.url = program, folder, f"unix://{folder}/socket"

    def start(self):
        (socket := Path(self.folder, "socket")).unlink(missing_ok=True)
        command = [self._program, "--port", "0", "--unixsocket", socket, "--save", ""]
        self.process = psutil.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        eventually(socket.exists)


@contextmanager
def running(kind, programs):
    # Not pytest's own folder: a socket's path is short, and another user may have to reach it.
    with tempfile.TemporaryDirectory(prefix="plait-server-", dir="/tmp") as folder:
        (server := kind(programs, folder)).start()
        try:
            yield server
        finally:
            with suppress(psutil.NoSuchProcess):
                server.process.send_signal(signal.SIGINT)
            server.process.wait()
