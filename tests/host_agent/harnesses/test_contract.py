"""What every harness promises. Claude Code is the real program, talking to a scripted model."""

import asyncio
import json
import shlex
import socket
import sys
import time
from contextlib import ExitStack

import pytest

from plait_host_agent.harnesses.base import REPORT_LIMIT
from plait_host_agent.running.transcript import CUT
from tests.rig.agents import harness, is_running, until
from tests.rig.model import HttpError, ScriptedModel, Text, bash
from tests.rig.repos import git, make_repo

PYTHON = shlex.quote(sys.executable)

# Leaves a server behind that ignores SIGTERM, has a session of its own, and is nobody's child.
STUBBORN = """
import json, os, signal, socket, time
ready, tell = os.pipe()
if os.fork():
    os.read(ready, 1)
    os._exit(0)
os.setsid()
signal.signal(signal.SIGTERM, signal.SIG_IGN)
server = socket.create_server(("127.0.0.1", 0))
with open("server", "w") as file:
    json.dump([os.getpid(), server.getsockname()[1]], file)
os.write(tell, b"!")
time.sleep(120)
"""
# Only Linux has a marker that outlasts the environment as well.
LEAVE_SERVER = f"{'env -i ' * (sys.platform == 'linux')}{PYTHON} ../stubborn.py >/dev/null 2>&1"


@pytest.fixture(params=["command", "claude"])
def agent(request, attempt):
    """Makes a harness whose agent runs a shell script and then reports, or fails if the report is None."""
    (attempt.copy.parent / "stubborn.py").write_text(STUBBORN)

    def command(script, report="Done.", env=None):
        (attempt.folder / "report").write_text(report or "")
        end = "exit 1" if report is None else "cat ../../report"
        return harness("tool", command=["sh", "-c", f"cat >../prompt; ({script}) >&2; {end}"], env=env or {})

    def claude(script, report="Done.", env=None):
        def steps(prompt):
            (attempt.copy.parent / "prompt").write_text(prompt)
            return [bash(script), HttpError(500) if report is None else Text(report)]

        model = models.enter_context(ScriptedModel(steps))
        env = model.env(attempt.folder / "home") | (env or {})
        return harness("claude", command=[str(program)], args=["--allowedTools", "Bash"], env=env)

    program = request.getfixturevalue("claude") if request.param == "claude" else None
    with ExitStack() as models:
        yield claude if program else command


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr("plait_host_agent.running.processes.TERM_GRACE", 0.3)


def assert_server_is_gone(attempt):
    [(pid, port)] = attempt.lines("server")
    assert not is_running(pid)
    socket.create_server(("127.0.0.1", port)).close()


async def test_an_agent_works_in_its_copy_and_reports(agent, attempt):
    tool = agent("echo hello >made; echo pro''gress", "I made it. ✓")
    assert (await tool.probe()).ready
    outcome = await attempt.run(tool)
    assert (outcome.finished, outcome.reason, outcome.report, outcome.refused) == (True, "", "I made it. ✓", 0)
    assert git(attempt.copy, "status", "--porcelain") == "?? made"
    assert "progress" in attempt.log and "I made it. ✓" in attempt.log


async def test_a_long_prompt_full_of_shell_syntax_arrives_exactly(agent, attempt):
    prompt = "--help " + "'a' \"b\" $(touch run) `touch run` é\\n\n" * 8500 + "end"
    assert len(prompt) > 300_000
    assert (await attempt.run(agent("true"), prompt=prompt)).finished
    assert (attempt.copy.parent / "prompt").read_text() == prompt
    assert not (attempt.copy / "run").exists()


async def test_a_long_report_keeps_its_end_and_marks_the_cut(agent, attempt):
    report = "word " * REPORT_LIMIT + "the end"
    assert (await attempt.run(agent("true", report))).report == CUT + report[-REPORT_LIMIT:]


async def test_a_reason_and_actions_hold_nothing_of_the_agents(agent, attempt):
    outcome = await attempt.run(agent("echo canary >canary.txt; echo canary", report=None))
    assert not outcome.finished and outcome.reason
    assert "canary" in attempt.log
    assert "canary" not in outcome.reason + "".join(attempt.actions)


async def test_nothing_in_the_environment_leads_back_to_the_daemon(agent, attempt, monkeypatch):
    withheld = ["PWD", "OLDPWD", "GIT_DIR", "GIT_INDEX_FILE", "PLAIT_HOME", "PLAIT_TOKEN", "GRPC_TRACE", "CLAUDECODE"]
    for name in withheld:
        monkeypatch.setenv(name, "/canary")
    monkeypatch.setenv("EDITOR", "ed")
    dump = f"{PYTHON} -c 'import json, os; print(json.dumps(dict(os.environ)))' >env"
    await attempt.run(agent(dump, env={"CONFIGURED": "yes"}))
    [env] = attempt.lines("env")
    assert "/canary" not in json.dumps(env)
    expected = {"PWD": attempt.copy, "PLAIT_AGENT": "api", "PLAIT_ATTEMPT": 2, "PLAIT_RUN": attempt.task.marker}
    expected |= {"PLAIT_BRIEF_FILE": attempt.task.brief_file, "EDITOR": "ed", "CONFIGURED": "yes"}
    assert {name: env[name] for name in expected} == {name: str(value) for name, value in expected.items()}
    assert env["TMPDIR"].startswith(str(attempt.task.temp))


async def test_git_finds_no_repository_above_a_copy_that_lost_its_own(agent, attempt):
    make_repo(attempt.folder / "outer").joinpath(".git").rename(attempt.folder / ".git")
    (attempt.copy / ".git").rename(attempt.folder / "removed")
    await attempt.run(agent("git branch leaked"))
    assert "not a git repository" in attempt.log
    assert git(attempt.folder, "branch", "--list", "leaked") == ""


async def test_an_agent_that_ends_leaves_no_process(agent, attempt, short_grace):
    assert (await attempt.run(agent(LEAVE_SERVER))).finished
    assert_server_is_gone(attempt)


async def test_stopping_leaves_no_process_even_when_asked_again_and_again(agent, attempt):
    tool = agent(f"{LEAVE_SERVER}; touch started; {PYTHON} -c 'import signal; signal.pause()'")
    running = asyncio.create_task(attempt.run(tool))
    await until((attempt.copy / "started").exists)
    started = time.monotonic()
    await until(lambda: not running.cancel())
    assert running.cancelled()
    assert time.monotonic() - started < 10
    assert_server_is_gone(attempt)


async def test_a_missing_copy_fails_and_nothing_runs_elsewhere(agent, attempt):
    outcome = await attempt.run(agent(f"touch {attempt.folder}/ran"), copy=attempt.folder / "gone")
    assert (outcome.finished, outcome.reason) == (False, "its working folder is gone")
    assert not (attempt.folder / "ran").exists()


@pytest.mark.parametrize("name", ["claude", "tool"])
async def test_a_missing_program_is_named_with_the_path_searched(attempt, name):
    tool = harness(name, command=["no-such-tool"])
    probe, outcome = await tool.probe(), await attempt.run(tool)
    assert not probe.ready and "Install it" in probe.problem
    assert (outcome.finished, outcome.reason) == (False, "its program was not found")
    for words in (probe.problem, outcome.detail, attempt.log):
        assert "no-such-tool" in words and str(attempt.folder / "bin") in words
