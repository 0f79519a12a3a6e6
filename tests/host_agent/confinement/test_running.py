import ctypes
import os
import signal
import socket
import subprocess
import sys
import termios
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from plait_host_agent import processes
from plait_host_agent.config import ConfinementConfig
from plait_host_agent.confinement import unavailable
from plait_host_agent.harnesses.base import Footprint
from plait_host_agent.processes import freeze, sweep, thaw
from tests.rig.agents import is_running, until
from tests.rig.repos import write


def family(machine):
    """The processes that carry the attempt's marker, as the host numbers them."""
    found = psutil.process_iter(["environ"])
    return [process for process in found if (process.info["environ"] or {}).get("PLAIT_RUN") == machine.marker]


async def test_the_sockets_that_lead_out_are_closed_unless_the_owner_opens_them(machine, monkeypatch):
    root = machine.root
    monkeypatch.setenv("SSH_AUTH_SOCK", f"{root}/agent")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{root}/engine")
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={root}/bus,guid=1")
    monkeypatch.setenv("XDG_RUNTIME_DIR", f"{root}/run")
    names = ["agent", "engine", "bus", "run/podman/podman.sock", "tmp/tmux-1/default", "tmp/.X11-unix/X9"]
    names += ["tmp/ssh-abc/agent.1", "home/.gnupg/S.gpg-agent", "home/plait/control"]
    closed = [machine.listen(root / name) for name in names]
    own = machine.listen(machine.temp / "relay")
    assert await machine.reachable(own, *closed) == [own]
    machine.configure(sockets=[closed[0], closed[3]])
    assert await machine.reachable(own, *closed) == [own, closed[0], closed[3]]


async def test_the_systems_runtime_folder_is_covered(machine):
    assert await machine.run("stat -c %d /run") != f"{os.stat('/run').st_dev}\n"


@pytest.mark.parametrize("footprint", ["a tool's", "none"])
async def test_abstract_sockets_are_closed_where_the_kernel_can_do_it(machine, footprint):
    if footprint == "none":
        machine.change(footprint=Footprint())
    name = machine.listen(f"@{machine.root}/X9")
    landlock_version = ctypes.CDLL(None).syscall(444, None, ctypes.c_long(0), 1)
    assert await machine.reachable(name) == ([] if landlock_version >= 6 else [name])
    machine.configure(sockets=["@"])
    assert await machine.reachable(name) == [name]


async def test_the_network_and_the_resolvers_settings_are_the_hosts(machine):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"import socket; socket.create_connection(('localhost', {server.getsockname()[1]}))"
        said = await machine.run('"$@" && cat /etc/resolv.conf', sys.executable, "-ISc", script)
    assert said == Path("/etc/resolv.conf").read_text()


async def test_other_processes_are_out_of_sight(machine):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"A": "canary"}) as other:
        seen = await machine.run("cat /proc/[0-9]*/environ; echo /proc/[0-9]*")
    assert "canary" not in seen
    assert f"/proc/{other.pid} " not in seen


@pytest.mark.parametrize(
    ("script", "status"), [("exit 3", 3), ("exit 145", 145), ("kill -KILL $$", -9), ("kill -PIPE $$", -13)]
)
async def test_exit_statuses_and_signals_come_through(machine, script, status):
    async with machine.start(script, bytearray()) as child:
        assert await child.wait() == status


async def test_arguments_input_and_the_working_directory_arrive_as_given(machine):
    output = bytearray()
    async with machine.start('pwd -P; printf "%s\\n" "$@"; cat', output, "--", "hold=$(a) 'b'") as child:
        child.send(b"input", last=True)
        assert await child.wait() == 0
    assert output.decode() == f"{machine.copy.resolve()}\n--\nhold=$(a) 'b'\ninput"


async def test_a_tool_gets_its_grace_even_when_frozen(machine):
    output = bytearray()
    async with machine.start("trap 'sleep 0.2; echo saved; exit' TERM; echo ready; read _", output):
        await until(lambda: output)
        await freeze(machine.marker)
        assert {process.status() for process in family(machine)} == {psutil.STATUS_STOPPED}
        await thaw(machine.marker)
        assert psutil.STATUS_STOPPED not in {process.status() for process in family(machine)}
        await freeze(machine.marker)
    assert output == b"ready\nsaved\n"


async def test_no_confined_process_outlives_a_sweep_and_the_next_start_tidies_up(machine, monkeypatch):
    monkeypatch.setattr(processes, "TERM_GRACE", 0.3)
    output = bytearray()
    async with machine.start("trap '' TERM; (setsid env -i sleep 600 &); echo; read _", output):
        await until(lambda: output)
        pids = {member.pid for process in family(machine) for member in (process, *process.children(recursive=True))}
        await sweep(machine.marker)
        assert len(pids) >= 4
        assert not any(map(is_running, pids))
    monkeypatch.setattr(processes, "TERM_GRACE", 10)
    await machine.run(":")
    assert os.listdir(machine.tool) == ["deep"]


@contextmanager
def at_a_terminal(command, cwd):
    outer, inner = os.openpty()
    termios.tcsetwinsize(outer, (30, 90))
    seen = bytearray()

    def converse(typed, awaited):
        seen.clear()
        os.write(outer, typed)
        while awaited not in seen:
            seen.extend(os.read(outer, 4096))

    modes = termios.tcgetattr(inner)
    with subprocess.Popen(["setsid", "-c", *command], cwd=cwd, stdin=inner, stdout=inner, stderr=inner) as process:
        try:
            yield process, outer, converse
            assert termios.tcgetattr(inner) == modes
        finally:
            process.kill()
            os.close(outer)
            os.close(inner)


@pytest.mark.timeout(60)
async def test_a_persons_shell_has_job_control_on_a_terminal_of_its_own(machine):
    shell = machine.wrap(["env", "PS1=prompt>", "bash", "--norc", "--noediting"], terminal=True)
    with at_a_terminal(shell, machine.copy) as (process, terminal, converse):
        converse(b"", b"prompt>")
        converse(b"stty size; touch ~/a\n", b"Read-only")
        converse(b"sh -c 'echo $((40+2)); while read n; do echo $((n+1)); done'\n", b"42")
        converse(b"\x1a", b"Stopped")
        converse(b"fg\n", b"while read")
        converse(b"70\n", b"71")
        converse(b"\x03", b"prompt>")
        termios.tcsetwinsize(terminal, (40, 100))
        converse(b"until [ \"$(stty size)\" = '40 100' ]; do :; done; echo $((50+2))\n", b"52")
        converse(b"exit 7\n", b"exit")
        assert process.wait() == 7
    await until(lambda: os.listdir(machine.tool) == ["deep"])


async def test_ending_a_persons_session_hangs_up_their_shell(machine):
    command = ["sh", "-c", "trap 'touch hung-up; exit' HUP; echo ready; while :; do sleep 0.05; done"]
    with at_a_terminal(machine.wrap(command, terminal=True), machine.copy) as (process, _, converse):
        converse(b"", b"ready")
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    await until(lambda: (machine.copy / "hung-up").exists() and os.listdir(machine.tool) == ["deep"])


async def test_a_host_with_bubblewrap_can_confine(bubblewrap, scratch):
    assert await unavailable(ConfinementConfig(), scratch.plait) == ""


async def test_a_host_says_why_it_cannot_confine_and_what_to_do(bubblewrap, scratch, monkeypatch):
    assert "`enabled = false`" in await unavailable(ConfinementConfig(enabled=False), scratch.plait)
    monkeypatch.setenv("PATH", str(scratch.root))
    missing = await unavailable(ConfinementConfig(), scratch.plait)
    assert missing.startswith("Bubblewrap is not installed. Install it")
    assert str(scratch.root) in missing
    # The real one, in a place where it may make no namespace.
    forbidding = f"{bubblewrap} --unshare-user --disable-userns --cap-drop ALL --dev-bind / /"
    write(scratch.root, {"bwrap": f'#!/bin/sh\nexec {forbidding} {bubblewrap} "$@"'})
    (scratch.root / "bwrap").chmod(0o755)
    assert "Allow this user to make user namespaces" in await unavailable(ConfinementConfig(), scratch.plait)


@pytest.mark.parametrize("machine", ["this user" if os.geteuid() else "an ordinary user"], indirect=True)
async def test_a_burst_of_forks_stops_at_the_ceiling_and_leaves_other_sandboxes_theirs(machine):
    machine.change(tasks=20)
    burst = "import os\nfor n in range(60):\n try: os.fork() or os._exit(len(os.read(0, 1)))\n except OSError: break"
    script, first = f'"$1" -ISc "{burst}\nprint(n)"; cat /proc/self/oom_score_adj', bytearray()
    async with machine.start(f"{script}; exec cat", first, sys.executable):
        await until(lambda: first.endswith(b"1000\n"))
        second = await machine.run(script, sys.executable)
    assert first.decode() == second and 15 <= int(second.split()[0]) < 20
