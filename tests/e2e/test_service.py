"""`plait host install`, with stand-ins for systemctl and launchctl."""

import os
import plistlib
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from plait import services
from plait.commands import service
from plait.home import Home, SignIn
from tests.rig import system
from tests.rig.machines import agent, eventually

ODD = """it's a "100%h" $HOME \\ é"""
# Starts a unit's command with only the unit's variables. It never restarts one.
START = """
import json, os, re, subprocess, sys
unit = open(os.path.expanduser("~/.config/systemd/user/" + sys.argv[1])).read().replace("%%", "%")
words = lambda key: map(json.loads, re.findall(QUOTED, " ".join(re.findall(f"(?m)^{key}=.*", unit))))
QUOTED = r'"(?:[^"\\\\]|\\\\.)*"'
env = dict(word.split("=", 1) for word in words("Environment")) | {key: os.environ[key] for key in ("HOME", "TMPDIR")}
command = ["/bin/sh", *(word.replace("$$", "$") for word in words("ExecStart"))]
subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)
"""
linux = pytest.mark.skipif(sys.platform != "linux", reason="systemd runs only on Linux.")


def systemctl(machine):
    start = f'exec {shlex.join([sys.executable, "-c", START])} "$3"'
    return system.stand_in(machine.folder / "bin", "systemctl", f'[ "$2" != restart ] || {start}')


@linux
def test_the_service_takes_over_from_plait_up_and_stops_with_plait_down(machine, gate):
    alpha = machine("alpha")
    calls, hold = systemctl(alpha), gate()
    alpha.project()
    work = alpha.start(agent("api", f"if [ $PLAIT_ATTEMPT = 1 ]; then touch first; {hold}; fi"))
    hold.reached()
    before = alpha.pid(), alpha.pid("coordinator")
    assert "--yes" in alpha("host", "install", expect=3).stderr

    installed = alpha.json("host", "install", "--yes")

    units = [Path(path) for path in installed["files"]]
    assert installed["started"] and len(units) == 2
    assert {f"--user enable {unit.name}" for unit in units} <= set(calls.read_text().splitlines())
    assert not {alpha.pid(), alpha.pid("coordinator")} & {*before}
    alpha.until(work, "api", status="failed")
    alpha("start", "api")
    assert "first" in alpha.files(alpha.json("wait"))
    # A service that finds the daemon running ends cleanly, so that it is not restarted.
    alpha("host", "as-service", "host")
    assert alpha.json("down")["stopped"] == ["host", "coordinator"]

    assert sorted(alpha.json("host", "uninstall")["removed"]) == sorted(map(str, units))
    assert not any(unit.exists() for unit in units)
    assert alpha("host", "uninstall").stdout == "This home has no service.\n"


@linux
def test_without_a_service_manager_it_says_what_to_run_and_stops_nothing(machine):
    alpha = machine("alpha")
    system.stand_in(alpha.folder / "bin", "systemctl", "echo 'Failed to connect to bus' >&2; exit 1")
    said = alpha("host", "install").stdout
    assert "systemctl --user enable plait-" in said and "loginctl enable-linger" in said
    assert len(list(alpha.folder.glob(".config/systemd/user/*.service"))) == 2
    assert eventually(alpha.pid)


@linux
def test_printing_shows_valid_units_without_secrets_and_changes_nothing(machine, tmp_path):
    alpha = machine(ODD, config="")
    calls = systemctl(alpha)
    alpha.env |= {
        "HTTP_PROXY": "http://proxy.invalid",
        "https_proxy": "http://me:canary@proxy.invalid",
        "KEY": "canary",
    }
    shown = alpha("host", "install", "--print")
    assert "HTTP_PROXY=http://proxy.invalid" in shown.stdout and "https_proxy" in shown.stderr
    assert "canary" not in shown.stdout + shown.stderr
    assert not calls.read_text() and not (alpha.folder / ".config").exists() and not alpha.home.sign_in

    files = alpha.json("host", "install", "--print")["files"]
    other = machine("beta").json("host", "install", "--print")["files"]
    assert not {Path(path).name for path in files} & {Path(path).name for path in other}
    analyze = system.systemd_analyze()
    for path, text in files.items():
        (unit := tmp_path / Path(path).name).write_text(text, encoding="utf-8")
        command = [analyze, "verify", "--recursive-errors=no", unit]
        checked = subprocess.run(command, env={"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, encoding="utf-8")
        assert checked.returncode == 0, checked.stderr
        # What systemd itself has read from it.
        assert f"Environment: PLAIT_HOME={alpha.home.path}\n" in checked.stdout


def test_on_macos_a_joined_home_gets_one_launchd_agent(tmp_path, monkeypatch):
    (home := Home(tmp_path / ODD)).host.root.mkdir(parents=True)
    home.save(SignIn("https://team.invalid", "dummy", None, joined=True))
    home.host.enrolment.touch()
    calls = system.stand_in(tmp_path, "launchctl")
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(services, "of", services.Launchd)
    monkeypatch.setattr(service.Daemon, "await_service", lambda _: None)
    env = {"HOME": str(tmp_path), "PATH": str(tmp_path), "PLAIT_HOME": str(home.path)}

    assert CliRunner().invoke(service.install, env=env, catch_exceptions=False).exit_code == 0

    (file,) = tmp_path.glob("Library/LaunchAgents/*")
    job = plistlib.loads(file.read_bytes())
    assert job["EnvironmentVariables"] == {"PATH": str(tmp_path), "PLAIT_HOME": str(home.path)}
    assert job["ProgramArguments"][-3:] == ["host", "as-service", "host"]
    assert (job["Label"], job["KeepAlive"]) == (file.stem, {"SuccessfulExit": False})
    assert calls.read_text().endswith(f"bootstrap gui/{os.getuid()} {file}\n")
    CliRunner().invoke(service.uninstall, env=env, catch_exceptions=False)
    assert not file.exists()
