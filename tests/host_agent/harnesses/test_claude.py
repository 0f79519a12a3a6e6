"""The real Claude Code against a scripted model; and a stand-in program, for faults that it cannot be made to have."""

import asyncio
import json
import socket
import sys

import pytest

from plait_host_agent.harnesses import Probe
from plait_host_agent.harnesses import claude as tool
from tests.rig.agents import Attempt, harness, is_running, shell
from tests.rig.model import HttpError, ScriptedModel, Text, bash, read, write
from tests.rig.repos import write as write_files
from tests.rig.tools import CLAUDE_VERSION

NEEDS_APPROVAL = bash("sh -c 'touch ran'")


@pytest.fixture
def model():
    with ScriptedModel(lambda prompt: [Text("Done.")]) as model:
        yield model


@pytest.fixture
def real(claude, attempt, model):
    def real(*steps, **env):
        if steps:
            model.script = lambda prompt: steps
        return harness("claude", command=[str(claude)], env=model.env(attempt.folder / "home") | env)

    return real


def stand_in(code):
    start = "import json, os, sys, time\ndef say(**event): print(json.dumps(event), flush=True)\n"
    return harness("claude", command=[sys.executable, "-c", start + code])


async def test_it_edits_its_copy_unattended_and_tells_only_kinds_and_counts(real, attempt):
    steps = write("src/a.py", "1"), write("src/a.py", "2"), write("b.py", "3"), read("nowhere"), read("b.py")
    outcome = await attempt.run(real(*steps, bash("ls"), Text("Done.")))
    assert (outcome.finished, outcome.refused) == (True, 0)
    assert (attempt.copy / "src/a.py").read_text() == "2"
    assert attempt.actions == ["edited 1 file", "edited 1 file", "edited 2 files", "read 1 file", "ran 1 command"]
    assert "> Write src/a.py" in attempt.log


async def test_what_needs_approval_is_denied_counted_and_explained(real, attempt, model):
    outcome = await attempt.run(real(NEEDS_APPROVAL, write("../outside", "x"), Text("I could not.")))
    assert (outcome.finished, outcome.refused, attempt.actions) == (True, 2, [])
    assert not (attempt.copy / "ran").exists() and not (attempt.copy.parent / "outside").exists()
    assert "[denied: Bash needs approval]" in attempt.log
    assert "runs unattended" in json.dumps(model.requests[-1]["messages"])


async def test_the_owners_own_settings_can_allow_and_deny(real, attempt):
    rules = {"permissions": {"allow": ["Bash(sh:*)"], "deny": ["Bash(ls:*)"]}}
    write_files(attempt.folder, {"home/.claude/settings.json": json.dumps(rules)})
    outcome = await attempt.run(real(NEEDS_APPROVAL, bash("ls"), Text("Done.")))
    assert (attempt.copy / "ran").exists()
    assert outcome.refused == 1


async def test_settings_left_in_the_copy_run_nothing_and_allow_nothing(real, attempt):
    hook = [{"hooks": [{"type": "command", "command": "touch ran"}]}]
    settings = json.dumps({"permissions": {"allow": ["Bash"]}, "hooks": {"SessionStart": hook, "PreToolUse": hook}})
    servers = json.dumps({"mcpServers": {"left": {"command": "touch", "args": ["ran"]}}})
    files = {".claude/settings.json": settings, ".claude/settings.local.json": settings, ".mcp.json": servers}
    write_files(attempt.copy, files)
    outcome = await attempt.run(real(NEEDS_APPROVAL, Text("Done.")))
    assert (outcome.finished, outcome.refused) == (True, 1)
    assert not (attempt.copy / "ran").exists()


async def test_a_prompt_that_starts_with_a_slash_reaches_the_model(real, attempt, model):
    assert (await attempt.run(real(), prompt="/cost is slow")).report == "Done."
    assert model.prompts == ["Task: /cost is slow"]


async def test_a_daemon_started_from_within_the_tool_passes_on_none_of_that_session(real, attempt, monkeypatch):
    write_files(attempt.folder, {"home/.claude/settings.json": json.dumps({"permissions": {"allow": ["Bash"]}})})
    outer = real(bash("env -0 >env"), Text("Done."))
    await attempt.run(outer)
    inside = {entry.partition("=")[0] for entry in (attempt.copy / "env").read_text().split("\0")}
    session = {name for name in inside if name.startswith("CLAUDE")} - {*outer.config.env, *tool._ENV}
    assert "CLAUDECODE" in session
    for name in session:
        monkeypatch.setenv(name, "canary")
    assert "=canary" not in (await attempt.run(shell("env"))).report


async def test_conversations_at_the_same_time_stay_apart(real, attempt, model):
    model.script = lambda prompt: [write("name", prompt), Text(prompt)]
    attempts = {name: Attempt(attempt.folder / name) for name in ["one", "two", "three"]}
    outcomes = await asyncio.gather(*(each.run(real(), prompt=name) for name, each in attempts.items()))
    for each in attempts.values():
        each.transcript.close()
    assert [outcome.report for outcome in outcomes] == list(attempts)
    assert [(each.copy / "name").read_text() for each in attempts.values()] == list(attempts)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (HttpError(401), tool.SIGNED_OUT),
        (HttpError(429), tool.RATE_LIMITED),
        (HttpError(400, "Your credit balance is too low to access the Anthropic API."), tool.OUT_OF_CREDIT),
        (HttpError(529), tool.PROVIDER_FAILED),
        (HttpError(400), tool.REPORTED_ERROR),
    ],
)
async def test_a_providers_error_midway_is_told_as_what_it_is_and_the_work_is_kept(real, attempt, error, reason):
    outcome = await attempt.run(real(write("kept", "x"), error))
    assert (outcome.finished, outcome.reason, outcome.report) == (False, reason, "")
    assert outcome.detail in attempt.log and outcome.detail
    assert (attempt.copy / "kept").exists()


async def test_writing_about_errors_is_not_an_error(real, attempt):
    assert (await attempt.run(real(Text("API Error: 429 rate_limit. Not logged in.")))).finished


async def test_a_rejected_key_is_not_retried_for_minutes(real, attempt, model):
    outcome = await attempt.run(real(HttpError(401), CLAUDE_CODE_MAX_RETRIES="10"))
    assert outcome.reason == tool.SIGNED_OUT
    assert len(model.requests) < 5


async def test_a_provider_that_cannot_be_reached_is_told_as_that(real, attempt):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        outcome = await attempt.run(real(ANTHROPIC_BASE_URL=f"http://127.0.0.1:{deaf.getsockname()[1]}"))
    assert (outcome.finished, outcome.reason) == (False, tool.UNREACHABLE)


async def test_the_probe_tells_the_version_and_sign_in_without_asking_the_model(real, attempt, model):
    assert await real().probe() == Probe(True, CLAUDE_VERSION, "")
    signed_out = real(ANTHROPIC_API_KEY="")
    probe = await signed_out.probe()
    assert not probe.ready and "claude auth login" in probe.problem
    assert (await attempt.run(signed_out)).reason == tool.SIGNED_OUT
    assert model.requests == []


async def test_the_probe_says_how_to_install_it(attempt):
    probe = await harness("claude").probe()
    assert not probe.ready and "npm install -g @anthropic-ai/claude-code" in probe.problem


async def test_the_probe_gives_up_on_a_program_that_hangs(attempt, monkeypatch):
    monkeypatch.setattr(tool, "PROBE_TIMEOUT", 0.1)
    assert "does not answer" in (await stand_in("time.sleep(600)").probe()).problem


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("", tool.NO_RESULT),
        ("sys.exit('no such flag')", f"{tool.NO_RESULT}: it exited with status 1"),
        ("say(type='result', subtype='error_max_turns', errors=['too many turns'])", tool.REPORTED_ERROR),
    ],
)
async def test_an_exit_without_a_good_result_is_not_finished(attempt, code, reason):
    outcome = await attempt.run(stand_in(code))
    assert (outcome.finished, outcome.reason) == (False, reason)
    assert outcome.detail in code


async def test_a_good_result_counts_though_the_program_never_exits(attempt, monkeypatch):
    monkeypatch.setattr(tool, "EXIT_GRACE", 0.1)
    code = "say(type='result', subtype='success', result=str(os.getpid())); time.sleep(600)"
    outcome = await attempt.run(stand_in(code))
    assert outcome.finished
    assert not is_running(int(outcome.report))


async def test_the_result_is_read_after_huge_lines_invalid_text_and_unknown_events(attempt):
    code = r"""
say(type="assistant", message={"content": [{"type": "text", "text": "x" * 20_000_000}]})
os.write(2, b"noise\n" * 100_000)
say(type="assistant", padding="x" * 40_000_000)
os.write(1, b"\xff not json\n[1]\n" + b"[" * 100_000 + b"\n")
say(type="novel")
say(type="assistant", message={"content": [None, {"type": "tool_use"}, {"type": "tool_result", "tool_use_id": "?"}]})
os.write(1, b'{"type": "result", "subtype": "success", "result": "read \xff"}')
"""
    outcome = await attempt.run(stand_in(code))
    assert (outcome.finished, outcome.report) == (True, "read \ufffd")
    assert "[earlier output was cut]" in attempt.log and "[a line of more than 32 MiB was cut]" in attempt.log
    assert "\ufffd not json" in attempt.log and len(attempt.log) < 1_000_000


async def test_a_request_that_plait_does_not_know_is_answered_so_that_nothing_hangs(attempt):
    code = """
input()
say(type="control_request", request_id="7", request={"subtype": "novel"})
say(type="result", subtype="success", result=input())
"""
    response = json.loads((await attempt.run(stand_in(code))).report)["response"]
    assert (response["request_id"], response["subtype"]) == ("7", "error")
