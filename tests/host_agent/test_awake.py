import subprocess
import sys
import threading

import pytest

from plait_host_agent import awake
from plait_host_agent.awake import Awake
from tests.rig.machines import eventually
from tests.rig.system import stand_in

DAEMON = """
import sys
from plait_host_agent import awake
awake.DELAY_SECONDS = 0
with awake.Awake().hold():
    sys.stdin.read()
"""


@pytest.fixture
def held(tmp_path, monkeypatch):
    """A file that is there while the stand-in holds the machine awake."""
    script = 'cd "${0%/*}"; : >held; while [ $# != 1 ]; do shift; done; "/bin/$1"; /bin/rm held'
    for name in "systemd-inhibit", "caffeinate":
        stand_in(tmp_path, name, script)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(awake, "DELAY_SECONDS", 0)
    return tmp_path / "held"


def calls(held):
    eventually(lambda: not any(thread.name == "awake" for thread in threading.enumerate()))
    return [line for file in held.parent.glob("*.calls") for line in file.read_text().splitlines()]


def test_overlapping_holds_are_one_that_ends_with_the_last(held):
    machine = Awake()
    first = machine.hold()
    first.__enter__()
    with machine.hold():
        first.__exit__(None, None, None)
        eventually(held.exists)
    assert len(calls(held)) == 1 and not held.exists()
    with machine.hold():
        eventually(held.exists)
    assert len(calls(held)) == 2


def test_a_short_hold_starts_no_program(held, monkeypatch):
    monkeypatch.setattr(awake, "DELAY_SECONDS", 3600)
    with Awake().hold():
        pass
    assert not calls(held)


def test_the_hold_ends_when_the_daemon_is_killed(held):
    with subprocess.Popen([sys.executable, "-c", DAEMON], stdin=subprocess.PIPE) as daemon:
        eventually(held.exists)
        daemon.kill()
    eventually(lambda: not held.exists())


def test_a_machine_without_the_program_is_no_trouble(held, monkeypatch):
    monkeypatch.setenv("PATH", str(held))
    with Awake().hold():
        assert not calls(held)
