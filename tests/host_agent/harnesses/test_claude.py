"""The real Claude Code against a scripted model; and a stand-in program, for faults that it cannot be made to have."""

import asyncio
import json
import subprocess
import sys
import time
from dataclasses import astuple

import pytest

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.claude import Claude
from plait_host_agent.harnesses.claude.run import NO_MODEL, NO_RESULT, NOT_TAKEN, REPORTED_ERROR
from plait_host_agent.harnesses.listener import Decision
from plait_host_agent.harnesses.streams import CUT
from plait_proto.agents import Permission, Trouble
from tests.rig.agents import Attempt, echo_server, is_running, shell
from tests.rig.coding_tools import claude as rig
from tests.rig.listening import Notes
from tests.rig.model import Held, HttpError, ScriptedModel, Text, Tool, bash, mcp, write
from tests.rig.repos import make_repo
from tests.rig.repos import write as write_files

NEEDS_APPROVAL = bash("sh -c 'touch ran'")
DONE = Text("Done.")
DELEGATE = Tool("Agent", {"description": "Look", "prompt": "Look around.", "subagent_type": "general-purpose"})
CALL_COST = (100 * 3 + 10 * 15) / 1e6
SUBSCRIPTION = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dummy"}


@pytest.fixture
def model():
    with ScriptedModel(rig.dialect) as model:
        yield model


@pytest.fixture
def real(claude, attempt, model):
    section = rig.settings(model, attempt.home)

    def real(*steps, args=(), **env):
        if steps:
            model.play(*steps)
        return Claude(HarnessConfig(command=section["command"], args=args, env=section["env"] | env))

    return real


def stand_in(code):
    start = "import json, os, sys, time\ndef say(**event): print(json.dumps(event), flush=True)\n"
    return Claude(HarnessConfig(command=[sys.executable, "-c", start + code]))


def set_rules(attempt, **permissions):
    write_files(attempt.home, {".claude/settings.json": json.dumps({"permissions": permissions})})


def spent(notes):
    return tuple(sum(filter(None, figures)) for figures in zip(*map(astuple, notes.usages), strict=True))


def asked(attempt):
    return [request.title for request in attempt.notes.requests]


@pytest.mark.parametrize(
    ("level", "titles"), [(Permission.ASK, ["sh -c 'touch ran'"]), (Permission.TOOL, []), (Permission.UNATTENDED, [])]
)
async def test_the_users_deny_rules_always_hold_and_their_allow_rules_unless_it_must_ask(real, attempt, level, titles):
    set_rules(attempt, allow=["Bash(sh:*)"], deny=["Bash(touch denied)"])
    await attempt.run(real(NEEDS_APPROVAL, bash("touch denied"), DONE), permission=level)
    assert (attempt.copy / "ran").exists() and not (attempt.copy / "denied").exists()
    assert asked(attempt) == titles


@pytest.mark.parametrize("form", ["inline", "file"])
async def test_the_owners_args_keep_their_settings_but_cannot_loosen_the_level(real, attempt, form):
    settings = json.dumps({"permissions": {"allow": ["Bash"], "deny": ["Bash(touch denied)"]}})
    write_files(attempt.home, {"extra.json": settings})
    args = ["--settings", settings] if form == "inline" else [f"--settings={attempt.home}/extra.json"]
    harness = real(bash("ls"), bash("touch denied"), DONE, args=[*args, "--permission-mode", "dontAsk"])
    await attempt.run(harness, permission=Permission.ASK)
    assert asked(attempt) == ["ls"] and not (attempt.copy / "denied").exists()


@pytest.mark.parametrize(("level", "titles"), [(Permission.ASK, ["mcp__given__echo"]), (Permission.TOOL, [])])
async def test_plaits_servers_need_approval_only_when_all_does_and_its_own_never(real, attempt, level, titles):
    names = ["given", "plait"]
    harness = real(*(mcp(name, "echo", {"text": "hi"}) for name in names), DONE)
    await attempt.run(harness, permission=level, servers=tuple(map(echo_server, names)))
    assert asked(attempt) == titles
    assert attempt.notes.results == [("given heard hi", True), ("plait heard hi", True)]


@pytest.mark.parametrize("trusted", [True, False])
async def test_a_projects_settings_run_and_allow_things_only_if_trusted(real, attempt, model, trusted):
    def hook(name):
        return {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {name}"}]}]}}

    files = {
        ".claude/settings.json": hook("shared") | {"permissions": {"allow": ["Bash(sh:*)"]}},
        ".claude/settings.local.json": hook("local"),
        ".mcp.json": {"mcpServers": {"left": {"command": "touch", "args": ["server"]}}},
    }
    write_files(attempt.copy, {name: json.dumps(value) for name, value in files.items()} | {"CLAUDE.md": "Use tabs."})
    attempt.notes.decision = Decision(False)
    assert (await attempt.run(real(NEEDS_APPROVAL, DONE), trust_project=trusted)).finished
    assert [(attempt.copy / name).exists() for name in ["shared", "local", "server", "ran"]] == [trusted] * 4
    assert ("Use tabs." if trusted else "CLAUDE.md, read it first") in model.requests[0].text


async def test_changing_its_own_settings_in_the_copy_is_more_than_an_edit(real, attempt):
    await attempt.run(
        real(write("a", "1"), write(".claude/settings.local.json", "{}"), DONE), permission=Permission.ASK
    )
    assert [request.action for request in attempt.notes.requests] == ["edit", "other"]


async def test_pausing_withdraws_an_approval_and_guidance_that_the_model_has_not_seen(real, attempt, model):
    notes = attempt.notes
    notes.decision = asyncio.get_running_loop().create_future()
    async with attempt.running(real(NEEDS_APPROVAL, DONE)) as reach:
        await reach(lambda: notes.requests)
        notes.guide("Use tabs.")
        await reach(notes._guidance.empty)
    assert notes.decision.cancelled() and notes.guided == []
    assert spent(notes)[:2] == (100, 10)
    assert (await attempt.run(real(DONE), conversation=notes.conversation)).finished
    assert "Use tabs." not in model.requests[-1].text and not (attempt.copy / "ran").exists()


async def test_guidance_that_was_applied_just_before_a_pause_stays_in_the_conversation(real, attempt, model):
    first, second = Held(DONE), Held(DONE)
    async with attempt.running(real(first, second)) as reach:
        await reach(first.reached)
        attempt.notes.guide("/cost is slow")
        attempt.notes.guide("Use tabs.")
        await reach(attempt.notes._guidance.empty)
        first.release()
        await reach(second.reached)
    assert (await attempt.run(real(DONE), conversation=attempt.notes.conversation)).finished
    assert attempt.notes.guided[0] == "/cost is slow"
    for text in ["/cost is slow", "Use tabs."]:
        assert model.requests[-1].text.count(text) == attempt.notes.guided.count(text)


async def test_after_a_move_the_model_is_told_of_the_new_folder(real, attempt, model):
    await attempt.run(real())
    other = make_repo(attempt.folder / "other")
    await attempt.run(real(DONE), conversation=attempt.notes.conversation, copy=other)
    assert str(other) in model.requests[-1].text


async def test_attaching_opens_the_same_conversation(real, attempt, model):
    await attempt.run(real(), prompt="The password is quince.")
    command, env = real(Text("Hello again.")).attach(attempt.notes.conversation)
    options = {"cwd": attempt.copy, "env": env, "input": b"Hello.", "capture_output": True}
    assert subprocess.run([*command, "--print"], **options).stdout == b"Hello again.\n"
    assert "The password is quince." in model.requests[-1].text


async def test_a_subagents_calls_and_usage_count(real, attempt, model):
    model.script = lambda prompt: [bash("ls"), Text("A README.")] if "Look around." in prompt else [DELEGATE, DONE]
    assert (await attempt.run(real(), model=rig.MODEL)).report == "Done."
    assert attempt.notes.tools == [("other", "Agent"), ("command", "ls")]
    assert (len(attempt.notes.usages) >= 4, spent(attempt.notes)) == (True, (400, 40, pytest.approx(4 * CALL_COST)))


async def test_a_metered_subagent_waits_too_and_cost_is_known_after_each_call(real, attempt, model):
    notes = attempt.notes
    model.script = lambda prompt: [bash("ls"), Text("A README.")] if "Look around." in prompt else [DELEGATE, DONE]
    notes.allowed = 2
    async with attempt.running(real(), model=rig.MODEL, metered=True) as reach:
        await reach(lambda: notes.held)
        assert (len(model.requests), spent(notes)) == (2, (200, 20, pytest.approx(2 * CALL_COST)))
        notes.allowed = 4
        assert (await attempt.turn).finished
    assert spent(notes) == (400, 40, pytest.approx(4 * CALL_COST))


async def test_a_prompt_that_starts_with_a_slash_reaches_the_model(real, attempt, model):
    assert (await attempt.run(real(), prompt="/cost is slow")).report == "Done."
    assert model.prompts == ["Task: /cost is slow"]


async def test_a_prompt_that_a_hook_blocks_is_not_finished(real, attempt):
    hooks = {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo Not today. >&2; exit 2"}]}]}
    write_files(attempt.home, {".claude/settings.json": json.dumps({"hooks": hooks})})
    outcome = await attempt.run(real())
    assert (outcome.finished, outcome.reason) == (False, NOT_TAKEN)
    assert "Not today." in outcome.detail


async def test_a_daemon_started_from_within_the_tool_passes_on_none_of_that_session(real, attempt, monkeypatch):
    outer = real(bash("env -0 >env"), DONE)
    await attempt.run(outer)
    inside = {entry.partition("=")[0] for entry in (attempt.copy / "env").read_text().split("\0")}
    given = {*outer.config.env, "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "CLAUDE_CODE_TMPDIR"}
    session = {name for name in inside if name.startswith("CLAUDE")} - given
    assert "CLAUDECODE" in session
    for name in session:
        monkeypatch.setenv(name, "canary")
    assert "=canary" not in (await attempt.run(shell("env"))).report


async def test_conversations_at_the_same_time_stay_apart(real, attempt, model):
    model.script = lambda prompt: [write("name", prompt), Text(prompt)]
    attempts = {name: Attempt(attempt.folder / name) for name in ["one", "two", "three"]}
    outcomes = await asyncio.gather(*(each.run(real(), prompt=name) for name, each in attempts.items()))
    assert [outcome.report for outcome in outcomes] == list(attempts)
    assert [(each.copy / "name").read_text() for each in attempts.values()] == list(attempts)


@pytest.mark.parametrize("moved", [False, True])
async def test_confined_it_cannot_change_what_its_later_sessions_would_run(bubblewrap, real, attempt, moved):
    folder = attempt.home / ("elsewhere" if moved else ".claude")
    servers = (folder if moved else attempt.home) / ".claude.json"
    files = [folder / "settings.json", folder / "status.sh", servers]
    write_files(folder, {"settings.json": '{"sandbox": {"enabled": true}}', "status.sh": "", servers: "{}"})
    before = [path.read_text() for path in files]
    change = "; ".join(f"echo x >>{path}" for path in [*files, folder / "skills/new.md", "ran"])
    harness = real(
        bash(f"mkdir {folder}/skills; {change}"), DONE, **{"CLAUDE_CONFIG_DIR": str(folder)} if moved else {}
    )
    assert (await attempt.run(harness, wrap=attempt.confined(harness))).finished
    assert (attempt.copy / "ran").exists() and list(folder.glob("projects/*/*.jsonl"))
    assert [path.read_text() for path in files] == before and not (folder / "skills/new.md").exists()


async def test_a_subscriptions_usage_limit_tells_when_it_lifts_and_the_agent_can_go_on_then(real, attempt, model):
    limit = {"status": "rejected", "reset": int(time.time()) + 3600, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    outcome = await attempt.run(real(bash("ls"), HttpError(429, headers=headers), **SUBSCRIPTION))
    assert (outcome.trouble, outcome.retry_after) == (Trouble.RATE_LIMITED, pytest.approx(3600, abs=60))
    assert "limit" in outcome.detail and len(model.requests) == 2
    conversation, attempt.notes = attempt.notes.conversation, Notes()
    assert (await attempt.run(real(DONE, **SUBSCRIPTION), conversation=conversation, prompt="Go on.")).finished
    assert "Do it." in model.requests[-1].text and attempt.notes.troubles == []


async def test_single_failures_show_and_pass(real, attempt):
    def once(error, then):
        answers = iter([error, then])
        return lambda request: next(answers)

    steps = once(HttpError(429), bash("ls")), once(HttpError(429), bash("ls")), once(HttpError(529), DONE)
    assert (await attempt.run(real(*steps))).finished
    assert attempt.notes.troubles == [Trouble.RATE_LIMITED, Trouble.RATE_LIMITED, Trouble.UNREACHABLE]


@pytest.mark.parametrize(
    ("status", "trouble", "reason"),
    [
        (529, Trouble.UNREACHABLE, ""),
        (None, Trouble.UNREACHABLE, ""),
        (404, None, NO_MODEL),
        (400, None, REPORTED_ERROR),
    ],
)
async def test_when_it_gives_up_the_cause_is_told(real, attempt, model, status, trouble, reason):
    if not status:
        model.refuse()
    outcome = await attempt.run(real(HttpError(status), CLAUDE_CODE_MAX_RETRIES="0"))
    assert (outcome.finished, outcome.trouble, outcome.reason, outcome.report) == (False, trouble, reason, "")
    assert outcome.detail


async def test_a_key_is_billed_only_if_it_is_passed_on_and_the_probe_says_which(real, attempt, model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    config = real().config
    del config.env["ANTHROPIC_API_KEY"]
    probe = await Claude(config).probe()
    assert not probe.ready and "claude auth login" in probe.problem and "pass_env" in probe.problem
    assert (await attempt.run(Claude(config))).trouble is Trouble.SIGNED_OUT
    probe = await Claude(config.model_copy(update={"pass_env": ("ANTHROPIC_API_KEY",)})).probe()
    assert probe.account == "API key from ANTHROPIC_API_KEY" and "opus" in probe.models
    assert (await real(**SUBSCRIPTION).probe()).account == "token from CLAUDE_CODE_OAUTH_TOKEN"
    assert model.requests == []


async def test_the_probe_runs_no_hook_and_leaves_no_conversation(real, attempt):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {attempt.folder}/ran"}]}]}
    write_files(attempt.home, {".claude/settings.json": json.dumps({"hooks": hooks})})
    assert (await real().probe()).ready
    assert not (attempt.folder / "ran").exists() and not list(attempt.home.rglob("*.jsonl"))


async def test_the_probe_names_args_that_the_tool_refuses(real):
    probe = await real(args=["--no-such-flag"]).probe()
    assert (probe.ready, probe.version) == (False, rig.VERSION) and "--no-such-flag" in probe.problem


async def test_the_probe_gives_up_on_a_program_that_hangs(attempt, monkeypatch):
    monkeypatch.setattr("plait_host_agent.harnesses.probing.TIMEOUT", 0.1)
    assert "does not answer" in (await stand_in("time.sleep(600)").probe()).problem


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("", NO_RESULT),
        ("sys.exit('no such flag')", f"{NO_RESULT}: it exited with status 1"),
        ("say(type='result', subtype='error_max_turns', errors=['too many turns'])", REPORTED_ERROR),
    ],
)
async def test_an_exit_without_a_good_result_is_not_finished(attempt, code, reason):
    outcome = await attempt.run(stand_in(code))
    assert (outcome.finished, outcome.reason) == (False, reason)
    assert outcome.detail in code


async def test_a_good_result_counts_though_the_program_never_exits(attempt, monkeypatch):
    monkeypatch.setattr("plait_host_agent.harnesses.claude.run.EXIT_GRACE", 0.1)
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
    assert CUT in attempt.log and "more than 32 MiB was cut" in attempt.log
    assert "\ufffd not json" in attempt.log and len(attempt.log) < 1_000_000


async def test_a_request_that_plait_does_not_know_is_answered_so_that_nothing_hangs(attempt):
    code = """
input()
say(type="control_request", request_id="7", request={"subtype": "novel"})
say(type="result", subtype="success", result=input())
"""
    response = json.loads((await attempt.run(stand_in(code))).report)["response"]
    assert (response["request_id"], response["subtype"]) == ("7", "error")
