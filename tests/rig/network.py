"""A private network of Linux network namespaces. It has no link to the machine's own."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

from tests.rig import tools

_USER = [] if os.geteuid() == 0 else ["--user"]


class Network:
    """The first machine that is attached has the bridge."""

    def __init__(self):
        self._ip = shutil.which("ip", path=f"{os.defpath}:/usr/sbin:/sbin")
        if sys.platform != "linux" or not self._ip:
            raise tools.Unavailable("Network namespaces need Linux and iproute2.")
        self._holders, self._stack = {}, ExitStack()

    def attach(self, machine):
        """Its commands and daemons run in a namespace of their own from now on. Returns its address."""
        hub = next(iter(self._holders), None)
        outer = [*self._enter(hub), "unshare"] if hub else ["unshare", *["--map-root-user"] * bool(_USER)]
        holder = subprocess.Popen([*outer, "--net", "sh", "-c", "echo; exec cat"], stdin=-1, stdout=-1)
        self._holders[machine] = self._stack.enter_context(holder)
        if not holder.stdout.readline():
            raise tools.Unavailable("This user may not make network namespaces.")
        address = f"10.99.0.{len(self._holders)}"
        if hub:
            self._run(hub, f"link add {machine.name} type veth peer name wire netns {holder.pid}")
            self._run(hub, f"link set {machine.name} master wire up")
        else:
            self._run(machine, "link add wire type bridge")
        for command in f"address add {address}/24 dev wire", "link set wire up", "link set lo up":
            self._run(machine, command)
        machine.prefix = self._enter(machine)
        return address

    def unplug(self, machine):
        self._run(machine, "link set wire down")

    def close(self):
        self._stack.close()

    def _enter(self, machine):
        return ["nsenter", f"--target={self._holders[machine].pid}", "--net", *_USER, "--preserve-credentials"]

    def _run(self, machine, command):
        subprocess.run([*self._enter(machine), self._ip, *command.split()], check=True)
