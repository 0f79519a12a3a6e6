"""The production topology as plain processes: replicas behind a balancer, on PostgreSQL and Redis."""

import itertools
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from types import SimpleNamespace

import psutil

from plait.client import Client
from plait.daemons import Daemon
from plait_coordinator.settings import Settings
from tests.rig import tools
from tests.rig.database import Postgres, Redis, running
from tests.rig.machines import PLAIT, eventually
from tests.rig.relay import Tunnel


class Balancer(Tunnel):
    """Passes each connection to the next replica that takes it."""

    def __init__(self, targets):
        self._targets, self._turns = targets, itertools.count()
        super().__init__(0)

    def _far_end(self, near):
        turn = next(self._turns) % len(self._targets)
        for target in self._targets[turn:] + self._targets[:turn]:
            with suppress(ConnectionRefusedError):
                return socket.create_connection(("127.0.0.1", target + near.getsockname()[1] - self.port))
        raise ConnectionRefusedError


class Replica:
    def __init__(self, machine, *options):
        self.machine, self._options = machine, options

    def start(self):
        (daemon := Daemon(self.machine.home, "coordinator")).log.parent.mkdir(parents=True, exist_ok=True)
        with daemon.log.open("a") as log:
            command = [PLAIT, "serve", *self._options]
            self.process = psutil.Popen(command, env=self.machine.env, stdout=subprocess.PIPE, stderr=log)
        with self.process.stdout as said:
            return bool(said.readline())

    @property
    def port(self):
        return Settings.saved(self.machine.home.coordinator).port

    def close(self):
        with suppress(psutil.NoSuchProcess):
            self.process.resume()
            self.process.terminate()
        try:
            self.process.wait(60)
        except psutil.TimeoutExpired:
            kill(self)
            raise


@contextmanager
def cluster(machine):
    """Two replicas that start together on an empty database. `machine` makes machines."""
    with ExitStack() as stack:
        postgres = stack.enter_context(running(Postgres, tools.postgres()))
        redis = stack.enter_context(running(Redis, tools.redis()))
        options = "--database", postgres.url, "--redis", redis.url
        replicas = [stack.enter_context(closing(Replica(machine(name), *options))) for name in ("one", "two")]
        with ThreadPoolExecutor() as pool:
            assert all(list(pool.map(Replica.start, replicas)))
        balancer = stack.enter_context(closing(Balancer([replica.port for replica in replicas])))
        api = Client(f"http://{balancer.via}", replicas[0].machine.home.sign_in.token)

        def host(name, via=balancer.via, **options):
            made = machine(name, **options)
            made("host", "join", api.post("/api/invitations")["code"], "--via", via, "--name", name)
            made("up")
            stack.callback(Daemon(made.home, "host").stop)
            return made

        yield SimpleNamespace(postgres=postgres, redis=redis, replicas=replicas, balancer=balancer, api=api, host=host)


def kill(server):
    server.process.suspend()
    family = [server.process, *server.process.children(recursive=True)]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.process.wait()
    eventually(lambda: not any(map(_runs, family)))


def _runs(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
