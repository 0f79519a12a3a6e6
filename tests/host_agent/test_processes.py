import os
import subprocess
import sys
import uuid
from contextlib import contextmanager

import psutil
import pytest

from plait_host_agent import processes
from plait_host_agent.processes import freeze, spawn, sweep, thaw
from tests.rig.agents import is_running, until

ENV = {"PATH": os.defpath}

DAEMON = """
import os, sys, uvloop
from pathlib import Path
from plait_host_agent.processes import spawn

async def main():
    show = lambda data: os.write(1, data)
    command = ["sh", "-c", "env -i sleep 600 & echo $$ $!; exec sleep 600"]
    async with spawn(command, cwd=Path(), env={}, marker=sys.argv[1], stdout=show, stderr=show) as child:
        await child.wait()

uvloop.run(main())
"""


@pytest.fixture
def marker():
    return uuid.uuid4().hex


@pytest.fixture(params=["the platform's own way", "the portable way"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(processes, "TERM_GRACE", 0.3)
    if request.param == "the portable way":
        monkeypatch.setattr(processes, "_MARK_BY_LIMIT", False)


@contextmanager
def started(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def run(script, cwd, marker, stdout):
    return spawn(["sh", "-c", script], cwd=cwd, env=ENV, marker=marker, stdout=stdout, stderr=lambda _: None)


async def test_a_sweep_ends_what_a_killed_daemon_left_and_spares_a_lookalike(either_way, marker, tmp_path):
    with started([sys.executable, "-c", DAEMON, marker], cwd=tmp_path, stdout=subprocess.PIPE) as daemon:
        pids = [int(word) for word in daemon.stdout.readline().split()]
    assert [is_running(pid) for pid in pids] == [True, True]
    with started(["sleep", "600"], cwd=tmp_path, env=ENV | {"PLAIT_RUN": marker + "0", "OTHER": marker}) as decoy:
        await sweep(marker)
        assert not any(map(is_running, pids))
        assert decoy.poll() is None


async def test_a_sweep_finds_a_process_by_the_variable_alone(marker):
    with started(["sh", "-c", "echo; read _"], env={"PLAIT_RUN": marker}, stdin=-1, stdout=-1) as process:
        process.stdout.readline()
        await sweep(marker)
        assert process.poll() is not None


@pytest.mark.parametrize(
    "script",
    [
        "(env -i sleep 600 & echo $!); sleep 600",
        "trap '' TERM; sleep 600 & echo $!; wait",
        "sleep 600 & kill -STOP $!; echo $!; wait",
        f"env -i '{sys.executable}' -uc 'import os, time; os.setsid(); print(os.getpid()); time.sleep(600)' & wait",
    ],
    ids=["an orphan with no environment", "deaf to SIGTERM", "suspended", "a new session with no environment"],
)
async def test_no_descendant_outlives_the_block(either_way, script, marker, tmp_path):
    output = bytearray()
    async with run(script, tmp_path, marker, output.extend):
        await until(lambda: output.endswith(b"\n"))
    assert not is_running(int(output))


async def test_a_process_started_in_answer_to_sigterm_is_ended_too(either_way, marker, tmp_path):
    output = bytearray()
    async with run("trap 'sleep 600 & echo $!; exit' TERM; echo; read _", tmp_path, marker, output.extend):
        await until(lambda: output)
    assert not is_running(int(output))


async def test_ending_one_agent_spares_another(either_way, marker, tmp_path):
    output = bytearray()
    async with run("cat", tmp_path, marker, output.extend) as other:
        async with run("sleep 600", tmp_path, marker + "0", output.extend):
            pass
        other.send(b"still here", last=True)
        assert await other.wait() == 0
    assert output == b"still here"


async def test_a_receivers_error_ends_the_program_and_reaches_the_owner(marker, tmp_path):
    output = bytearray()

    def full(data):
        output.extend(data)
        raise OSError("no space left")

    with pytest.raises(OSError, match="no space left"):
        async with run("echo $$; sleep 600", tmp_path, marker, full) as child:
            await child.wait()
    assert not is_running(int(output))


def states(pids):
    return {psutil.Process(int(pid)).status() for pid in pids}


async def test_a_frozen_family_halts_whole_and_goes_on_when_thawed(either_way, marker, tmp_path):
    output, others = bytearray(), bytearray()
    script = "(env -i sleep 600 & echo $!); setsid sleep 600 & echo $! $$ ready; read word; echo $word"
    async with (
        run("cat", tmp_path, marker + "0", others.extend) as other,
        run(script, tmp_path, marker, output.extend) as child,
    ):
        await until(lambda: output.endswith(b"ready\n"))
        pids = output.split()[:3]
        await freeze(marker)
        assert states(pids) == {psutil.STATUS_STOPPED}
        other.send(b"not frozen", last=True)
        assert (await other.wait(), others) == (0, b"not frozen")
        await thaw(marker)
        assert psutil.STATUS_STOPPED not in states(pids)
        child.send(b"again\n")
        await until(lambda: output.endswith(b"again\n"))


async def test_freezing_catches_a_family_that_keeps_forking(marker, tmp_path):
    output = bytearray()
    script = "echo $$; for _ in 1 2; do while :; do sh -c 'sleep 0.01; :'; done & done; wait"
    async with run(script, tmp_path, marker, output.extend):
        await until(lambda: output.endswith(b"\n"))
        for _ in range(10):
            await freeze(marker)
            family = psutil.Process(int(output)).children(recursive=True)
            assert not states(process.pid for process in family) & {psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING}
            await thaw(marker)


async def test_a_frozen_family_gets_its_grace_when_it_is_ended(marker, tmp_path):
    output = bytearray()
    async with run("trap 'echo saved; exit' TERM; sleep 600 & echo $!; wait", tmp_path, marker, output.extend):
        await until(lambda: output.endswith(b"\n"))
        await freeze(marker)
    pid, word = output.split()
    assert (is_running(int(pid)), word) == (False, b"saved")
