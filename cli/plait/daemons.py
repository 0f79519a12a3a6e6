"""The coordinator and the host as background processes of one home."""

import fcntl
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from plait.client import Client
from plait.home import Home
from plait_host_agent.membership.enrolment import Dialled, Enrolment
from plait_proto.errors import Kind, PlaitError, refused

Role = Literal["coordinator", "host"]
_START_SECONDS = 30
_STOP_SECONDS = 30
_LOG_BYTES = 8 << 20


@dataclass(frozen=True)
class Daemon:
    """Its lock file holds its pid, then "ready". The lock dies with the process, so a pid is never a stale one."""

    home: Home
    role: Role

    @property
    def folder(self) -> Path:
        return self.home.path / self.role

    @property
    def log(self) -> Path:
        return self.folder / "log"

    def state(self) -> list[str] | None:
        """None unless it is running."""
        try:
            with (self.folder / "lock").open() as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return lock.read().split()
        except FileNotFoundError:
            pass
        return None

    @contextmanager
    def owning(self) -> Iterator[Callable[[], None]]:
        """Be this daemon. Gives the function that announces that it is ready."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.folder / "lock").open("a") as lock:

            def locked() -> bool:
                with suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    return True
                return False

            # Someone who only asks whether it runs holds the lock for an instant.
            if not _until(locked, 0.5):
                raise refused(f"This home's {self.role} is running already.", "Stop it with `plait down`.")
            lock.truncate(0)
            print(os.getpid(), file=lock, flush=True)
            yield lambda: print("ready", file=lock, flush=True)

    def start(self, *arguments: str) -> Callable[[], None]:
        """Start it unless it runs. Gives the function that waits until it is ready."""
        process, offset = None, 0
        if self.state() is None:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.log.exists() and self.log.stat().st_size > _LOG_BYTES:
                self.log.replace(self.log.with_suffix(".old"))
            (self.folder / "lock").open("w").close()
            if not arguments and self._start_service():
                return self.await_service
            command = ["serve"] if self.role == "coordinator" else ["host", "run"]
            with self.log.open("ab") as log:
                offset = log.tell()
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "plait", *command, *arguments],
                    cwd=self.folder,
                    env=os.environ | {"PLAIT_HOME": str(self.home.path)},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )

        def ready() -> bool:
            state = self.state()
            if state is None and (not process or process.poll() is not None):
                said = self.log.read_bytes()[offset:][-2000:].decode(errors="replace") if process else ""
                kind = Kind.INVALID if process and process.returncode == 2 else Kind.FAILED
                raise PlaitError(f"The {self.role} did not start.", said.strip().removeprefix("error: "), kind)
            return "ready" in (state or ())

        def wait() -> None:
            if not _until(ready, _START_SECONDS):
                raise PlaitError(f"The {self.role} is not ready yet.", f"See {self.log}.", Kind.UNAVAILABLE)

        return wait

    def await_service(self) -> None:
        if not _until(lambda: "ready" in (self.state() or ()), _START_SECONDS):
            raise PlaitError(f"The {self.role}'s service is installed, but is not ready.", f"See {self.log}.")

    def _start_service(self) -> bool:
        """Once installed, it is the service that runs, so that a crash is followed by a restart."""
        from plait import services

        manager = services.of(self.home)
        return manager.file(self.role).exists() and not services.failure(manager.starting(self.role))

    def stop(self) -> bool:
        """Whether it was running."""
        running = self.state() is not None
        for number in (signal.SIGTERM, signal.SIGKILL):
            if state := self.state():
                if number == signal.SIGKILL:
                    with self.log.open("a") as log:
                        print(f"It had not ended after {_STOP_SECONDS} seconds, and was killed.", file=log)
                with suppress(ProcessLookupError):
                    os.kill(int(state[0]), number)
            if _until(lambda: self.state() is None, _STOP_SECONDS):
                break
        return running


def up(home: Home, host: bool, name: str | None = None, serving: Sequence[str] = ()) -> Client:
    """Start what is not running. A coordinator is given the options in `serving`, and its own host starts with it."""
    coordinator, daemon = Daemon(home, "coordinator"), Daemon(home, "host")
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (home.path / "up.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        cold = not home.joined and coordinator.state() is None
        needed, host = host, host or (cold and home.host.enrolment.exists())
        absent = daemon.state() is None
        started, alone = cold or (host and absent), cold and absent
        waits = [] if home.joined else [coordinator.start(*serving)]
        if host and home.host.enrolment.exists():
            waits.append(daemon.start())
        try:
            for wait in reversed(waits):
                wait()
        except PlaitError:
            if alone and coordinator.state() is None:
                daemon.stop()  # it was started only to go with the coordinator
            raise
        sign_in = home.sign_in
        if not sign_in:
            raise PlaitError(f"{home.sign_in_file} is gone.", "Run `plait down`, then `plait up`.")
        client = Client(sign_in.url, sign_in.token, sign_in.authority)
        if host and not home.host.enrolment.exists():
            _enrol(home, client, name)
            daemon.start()()
    if host and started:
        try:
            await_connection(home, client)
        except PlaitError as error:
            if needed or error.kind is not Kind.REFUSED:
                raise
    return client


def await_connection(home: Home, client: Client) -> None:
    enrolment = Enrolment.load(home.host)
    assert enrolment

    def online() -> bool:
        # The daemon's word comes first: a revoked host may have lost its token too.
        if not (dialled := Dialled.load(home.host)):
            return False
        if dialled.refused:
            raise dialled.error()
        return any(host["id"] == enrolment.id and host["presence"] == "online" for host in client.get("/api/hosts"))

    if not _until(online, _START_SECONDS):
        dialled = Dialled.load(home.host) or Dialled()
        message = f"This host is not connected, and keeps trying. {dialled.message}".strip()
        raise PlaitError(message, dialled.hint or f"See {Daemon(home, 'host').log}.", Kind.UNAVAILABLE)


def machine_name() -> str:
    return re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower().partition(".")[0]).strip("-")[:32] or "host"


def _enrol(home: Home, client: Client, name: str | None) -> None:
    from plait_host_agent.membership import joining
    from plait_proto.wire import JoinCode, Port

    if not name:
        taken = {host["name"].lower() for host in client.get("/api/hosts")}
        name = machine_name() + (f"-{len(taken) + 1}" if machine_name() in taken else "")
    code = JoinCode.parse(client.post("/api/invitations", {"local": True})["code"])
    enrolment, _ = joining.enrol(
        joining.find(code.address, code.port - Port.ENROLMENT, code.authority), code.secret, name
    )
    enrolment.save(home.host)


def _until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
