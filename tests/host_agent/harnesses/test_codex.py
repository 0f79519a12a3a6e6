"""What is particular to Codex, shown with the real program and a scripted model."""

import asyncio
import json
import time

import pytest

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.base import McpServer
from plait_host_agent.harnesses.listener import Decision, Usage
from plait_host_agent.harnesses.streams import json_line
from plait_proto.agents import Permission, Trouble
from tests.rig import model as steps
from tests.rig.agents import echo_server, until
from tests.rig.coding_tools import codex as rig
from tests.rig.listening import Notes
from tests.rig.model import INPUT_TOKENS, OUTPUT_TOKENS, Held, HttpError, ScriptedModel, Text, Tool, bash, mcp
from tests.rig.repos import git, write

DONE = Text("Done.")


@pytest.fixture(scope="module", autouse=True)
def program():
    return rig.program()


@pytest.fixture
def model():
    with ScriptedModel(rig.dialect) as model:
        yield model


@pytest.fixture
def codex(model, attempt):
    return rig.harness(HarnessConfig(**rig.settings(model, attempt.home)))


def configure(attempt, first="", provider=""):
    """Adds to the user's config.toml, at its top and in its provider's section."""
    path = attempt.home / ".codex/config.toml"
    path.write_text(f"{first}\n{path.read_text()}{provider}\n")
    return path


async def test_in_code_mode_calls_are_shown_and_approved_one_by_one_and_a_denial_is_explained(codex, model, attempt):
    def deny_from_now(request):
        attempt.notes.decision = Decision(False, "Not that one.")
        return bash("touch denied")

    model.play(
        steps.write("a.txt", "a\n"), bash("echo 'one two' >b"), mcp("docs", "echo", {"text": "x"}), deny_from_now, DONE
    )
    changes = {"permission": Permission.ASK, "servers": (echo_server("docs"),)}
    assert (await attempt.run(codex, model=rig.MODEL, **changes)).finished
    assert "additional_tools" in model.requests[0].text
    assert [(request.action, request.title, request.paths) for request in attempt.notes.requests] == [
        ("edit", "apply_patch", (str(attempt.copy / "a.txt"),)),
        ("command", "echo 'one two' >b", ()),
        ("other", "mcp__docs__echo", ()),
        ("command", "touch denied", ()),
    ]
    assert attempt.notes.results == [("", True), ("", True), ("docs heard x", True), ("declined", False)]
    assert git(attempt.copy, "status", "--porcelain").split() == ["??", "a.txt", "??", "b"]
    assert model.requests[-1].text.count("Not that one.") == 1


async def test_an_approval_says_when_a_command_would_run_outside_the_copy(codex, model, attempt):
    attempt.notes.decision = Decision(False)
    model.play(Tool("exec_command", {"cmd": "ls", "workdir": str(attempt.home)}), bash("ls"), DONE)
    await attempt.run(codex, permission=Permission.ASK)
    assert [request.detail for request in attempt.notes.requests] == [f"In {attempt.home}", ""]


@pytest.mark.parametrize("trusted", [True, False])
async def test_a_projects_settings_hold_only_if_trusted_and_no_trust_entry_is_written(codex, model, attempt, trusted):
    write(attempt.copy, {".codex/config.toml": 'developer_instructions = "Project rule."\n'})
    settings = configure(attempt, 'sandbox_mode = "workspace-write"')
    before = settings.read_text()
    (link := attempt.folder / 'a "link.é').symlink_to(attempt.copy)
    assert (await attempt.run(codex, trust_project=trusted, copy=link)).finished
    assert ("Project rule." in model.requests[0].text) == trusted
    assert settings.read_text() == before
    command, _ = codex.attach(attempt.notes.conversation)
    assert ('trust_level="trusted"' in " ".join(command)) == trusted


async def test_unattended_it_may_remove_and_commit_but_the_users_deny_rules_hold(codex, model, attempt):
    write(attempt.home, {".codex/rules/own.rules": 'prefix_rule(pattern=["touch"], decision="forbidden")\n'})
    write(attempt.copy, {"build/old": ""})
    model.play(bash("rm -rf build"), bash("git branch made"), bash("touch forbidden"), DONE)
    assert (await attempt.run(codex, permission=Permission.UNATTENDED)).finished
    assert git(attempt.copy, "branch", "--list", "made")
    assert git(attempt.copy, "status", "--porcelain") == ""


async def test_a_command_that_the_users_rules_allow_is_marked_when_every_one_should_ask(codex, model, attempt):
    write(attempt.home, {".codex/rules/own.rules": 'prefix_rule(pattern=["touch"], decision="allow")\n'})
    model.play(bash("touch allowed"), bash("ls"), DONE)
    await attempt.run(codex, permission=Permission.ASK)
    assert [request.title for request in attempt.notes.requests] == ["ls"]
    assert attempt.log.count("needed no approval") == 1


async def test_a_resumed_conversation_loses_the_freedom_of_its_last_run_and_counts_only_new_tokens(
    codex, model, attempt
):
    await attempt.run(codex, permission=Permission.UNATTENDED)
    conversation, attempt.notes = attempt.notes.conversation, Notes()
    attempt.notes.decision = Decision(False)
    model.play(bash("git branch made"), DONE)
    assert (await attempt.run(codex, conversation=conversation)).finished
    assert not git(attempt.copy, "branch", "--list", "made")
    assert attempt.notes.usages == [Usage(INPUT_TOKENS, OUTPUT_TOKENS)] * 2


async def test_a_user_who_lets_it_neither_write_nor_ask_still_gets_edits_in_the_copy(codex, model, attempt):
    configure(attempt, 'sandbox_mode = "read-only"\napproval_policy = "never"')
    model.play(steps.write("a.txt", "a\n"), DONE)
    await attempt.run(codex)
    assert (attempt.copy / "a.txt").read_text() == "a\n"


async def test_the_users_permission_profile_is_used(codex, model, attempt):
    configure(attempt, 'default_permissions = ":danger-full-access"')
    model.play(bash("git branch made"), DONE)
    await attempt.run(codex)
    assert git(attempt.copy, "branch", "--list", "made") and not attempt.notes.requests


async def test_a_pause_ends_a_command_in_the_background_and_clears_up_after_its_sandbox(codex, model, attempt):
    before = set(attempt.copy.iterdir())
    model.play(Tool("exec_command", {"cmd": "touch started; sleep 600", "yield_time_ms": 250}), held := Held(DONE))
    running = asyncio.create_task(attempt.run(codex))
    await until(lambda: held.reached() and (attempt.copy / "started").exists())
    running.cancel()
    await asyncio.wait([running])
    assert set(attempt.copy.iterdir()) - before == {attempt.copy / "started"}


async def test_guidance_that_a_pause_drops_is_not_called_applied(codex, model, attempt):
    model.play(bash("touch started; sleep 600"))
    running = asyncio.create_task(attempt.run(codex))
    await until((attempt.copy / "started").exists)
    attempt.notes.guide("Too late.")
    await until(attempt.notes._guidance.empty)
    running.cancel()
    await asyncio.wait([running])
    model.play(DONE)
    await attempt.run(codex, conversation=attempt.notes.conversation, prompt="Go on.")
    assert "Too late." not in model.requests[-1].text and not attempt.notes.guided


async def test_a_question_that_the_model_does_not_wait_for_is_answered_in_a_further_turn(codex, model, attempt):
    attempt.notes.answer = asyncio.Future()
    question = Tool("request_user_input_async", {"questions": [{"title": "Which?", "options": ["red", "blue"]}]})
    model.play(question, Text("Waiting."), DONE)
    running = asyncio.create_task(attempt.run(codex, model=rig.MODEL))
    await until(lambda: len(attempt.notes.usages) == 2)
    attempt.notes.answer.set_result("Neither: green.")
    assert (await running).report == "Done."
    assert attempt.notes.questions == [("Which?", ("red", "blue"))]
    assert model.requests[-1].text.count("Neither: green.") == 1


async def test_its_blocking_question_tool_works_for_a_user_who_has_turned_it_on(codex, model, attempt):
    configure(attempt, "features.default_mode_request_user_input = true")
    options = [{"label": label, "description": label} for label in ("red", "blue")]
    asked = {"id": "colour", "header": "Colour", "question": "Which?", "options": options}
    attempt.notes.answer = "Neither: green."
    model.play(Tool("message_user.request_user_input", {"questions": [asked]}), DONE)
    await attempt.run(codex)
    assert attempt.notes.questions == [("Which?", ("red", "blue"))]
    assert "Neither: green." in model.requests[-1].text


async def test_in_code_mode_the_model_waits_for_plaits_server_however_slow(codex, model, attempt):
    echo = echo_server("plait").command
    delay = 'case $line in *tools/call*|*initialize\\"*) sleep 1.5;; esac'
    slowly = f'while read -r line; do {delay}; printf "%s\\n" "$line"; done'
    server = McpServer("plait", ("sh", "-c", f'{slowly} | "$@"', "sh", *echo))
    source = '// @exec: {"yield_time_ms": 500}\ntext(await tools.mcp__plait__echo({text: "x"}))'
    answered = []

    def collect(request):
        answered.extend(attempt.notes.results)
        return Tool("wait", {"cell_id": "1"})

    model.play(Tool("exec", {"source": source}), collect, DONE)
    await attempt.run(codex, model=rig.MODEL, servers=(server,), permission=Permission.ASK)
    assert answered == [("plait heard x", True)]
    assert "plait heard x" in model.requests[-1].text and not attempt.notes.requests


async def test_a_sub_agents_turn_neither_ends_the_run_nor_is_the_report(codex, model, attempt):
    last = Held(DONE)
    scripts = {
        "Do it.": [Tool("multi_agent_v1.spawn_agent", {"message": "Help."}), last, DONE],
        "Help.": [bash("touch helped"), Text("Helped.")],
    }
    model.script = scripts.get
    running = asyncio.create_task(attempt.run(codex, permission=Permission.ASK))
    await until(lambda: len(attempt.notes.usages) == 3)
    last.release()
    assert (await running).report == "Done."
    assert [request.title for request in attempt.notes.requests] == ["touch helped"]
    assert attempt.notes.usages == [Usage(INPUT_TOKENS, OUTPUT_TOKENS)] * len(model.requests)


async def test_a_metered_sub_agent_waits_too(codex, model, attempt):
    notes, last = attempt.notes, Held(DONE)
    scripts = {
        "Do it.": [Tool("multi_agent_v1.spawn_agent", {"message": "Help."}), last, DONE],
        "Help.": [bash("true")] * 9,
    }
    model.script, notes.allowed = scripts.get, 3
    async with attempt.running(codex, permission=Permission.UNATTENDED, metered=True) as reach:
        await reach(lambda: notes.held)
    assert sum(request.prompt == "Help." for request in model.requests) == 2


async def test_with_its_hooks_off_it_does_not_run_under_a_budget(codex, model, attempt):
    configure(attempt, "features.hooks = false")
    assert (await attempt.run(codex, metered=True)).reason == "it cannot be held to a budget"
    assert not model.requests


async def test_a_plans_limit_says_when_it_lifts(codex, model, attempt):
    windows = {"primary": (100, 600), "secondary": (40, 90_000)}
    headers = {}
    for name, (used, seconds) in windows.items():
        headers |= {f"x-codex-{name}-used-percent": used, f"x-codex-{name}-reset-at": int(time.time()) + seconds}
    model.play(HttpError(429, code="usage_limit_reached", headers=headers))
    outcome = await attempt.run(codex)
    assert outcome.trouble is Trouble.RATE_LIMITED and 540 < outcome.retry_after <= 600


async def test_a_second_429_ends_its_retries(codex, model, attempt):
    model.play(HttpError(429, code="rate_limit_exceeded", headers={"Retry-After": 1}))
    assert (await attempt.run(codex)).trouble is Trouble.RATE_LIMITED
    assert len(model.requests) == 2


async def test_it_gives_up_on_a_provider_that_refuses_connections(codex, model, attempt):
    configure(attempt, provider="request_max_retries = 0\nstream_max_retries = 1")
    model.refuse()
    async with asyncio.timeout(30):
        assert (await attempt.run(codex)).trouble is Trouble.UNREACHABLE


async def test_a_providers_key_that_is_withheld_is_named_with_the_fix(codex, model, attempt, monkeypatch):
    monkeypatch.setenv("SCRIPTED_KEY", "dummy")
    config = codex.config.model_copy(update={"env": {"HOME": str(attempt.home)}})
    probe, outcome = await rig.harness(config).probe(), await attempt.run(rig.harness(config))
    assert not probe.ready and 'pass_env = ["SCRIPTED_KEY"]' in probe.problem
    assert (outcome.trouble, outcome.detail) == (Trouble.SIGNED_OUT, probe.problem)
    probe = await rig.harness(config.model_copy(update={"pass_env": ("SCRIPTED_KEY",)})).probe()
    assert probe.ready and "SCRIPTED_KEY" in probe.account
    assert not model.requests


async def test_without_a_login_it_is_signed_out_before_any_request(codex, model, attempt):
    settings = attempt.home / ".codex/config.toml"
    settings.write_text(settings.read_text().replace('env_key = "SCRIPTED_KEY"', "requires_openai_auth = true"))
    assert "codex login" in (await codex.probe()).problem
    assert (await attempt.run(codex)).trouble is Trouble.SIGNED_OUT and not model.requests
    write(attempt.home, {".codex/auth.json": json.dumps({"OPENAI_API_KEY": "dummy"})})
    assert (await codex.probe()).account == "API key from `codex login`"


async def test_broken_settings_are_quoted_and_are_no_forgotten_conversation(codex, attempt):
    await attempt.run(codex)
    configure(attempt, "not toml")
    probe, outcome = await codex.probe(), await attempt.run(codex, conversation=attempt.notes.conversation)
    assert not probe.ready and "config.toml" in probe.problem
    assert not outcome.finished and not outcome.forgot and "config.toml" in outcome.detail


@pytest.mark.parametrize("permission", list(Permission))
@pytest.mark.parametrize("name", ["", rig.MODEL])
async def test_confined_it_works_at_every_level_and_cannot_change_its_settings(
    bubblewrap, codex, model, attempt, monkeypatch, permission, name
):
    monkeypatch.setenv("PATH", f"{attempt.folder / 'bin'}:{bubblewrap.parent}")
    wrap, home = attempt.confined(codex), attempt.home / ".codex"
    before = (home / "config.toml").read_text()
    stray = f"echo >>{home}/config.toml; echo >{home}/rules/own.rules; echo >{attempt.folder}/stray"
    model.play(steps.write("a.txt", "a\n"), bash(f"{stray}; echo b >b"), DONE)
    assert (await codex.probe(wrap)).ready
    assert (await attempt.run(codex, wrap=wrap, permission=permission, model=name)).finished
    assert git(attempt.copy, "status", "--porcelain").split() == ["??", "a.txt", "??", "b"]
    assert (home / "config.toml").read_text() == before
    assert not (home / "rules/own.rules").exists() and not (attempt.folder / "stray").exists()
    if "own sandbox does not work" in attempt.log:
        assert [request.action for request in attempt.notes.requests] == ["edit", "command"]


def through(codex, script):
    """Codex, started by a shell script in which it is "$@"."""
    return rig.harness(codex.config.model_copy(update={"command": ("sh", "-c", script, "sh", *codex.config.command)}))


async def test_noise_around_its_messages_and_a_process_that_never_exits_do_not_lose_the_result(codex, attempt):
    odd = [{"method": "item/started", "params": {"item": 7}}, {"method": "new/event"}, {"id": [], "result": 1}]
    (attempt.folder / "noise").write_bytes(b"\xff\xfe\n" + b"".join(map(json_line, odd)))
    noisy = through(codex, 'cat ../../noise; yes | head -c 20000000 >&2; "$@"; sleep 600')
    async with asyncio.timeout(30):
        outcome = await attempt.run(noisy)
    assert (outcome.finished, outcome.report) == (True, "Done.")
    assert "unexpected shape: item/started" in attempt.log


@pytest.mark.parametrize(("status", "reason"), [(0, "ended without a result"), (3, "exited with status 3")])
async def test_an_exit_before_the_turn_ends_is_a_failure_with_its_last_words(codex, attempt, status, reason):
    outcome = await attempt.run(through(codex, f"echo Oh dear. >&2; exit {status}"))
    assert (outcome.finished, outcome.reason, outcome.detail) == (False, reason, "Oh dear.")


def test_its_footprint_follows_codex_home(attempt):
    write(attempt.folder, {"elsewhere/fast.config.toml": ""})
    home = attempt.folder / "elsewhere"
    footprint = rig.harness(HarnessConfig(env={"CODEX_HOME": str(home)})).footprint()
    assert footprint.writable == (home,)
    assert {home / "config.toml", home / "fast.config.toml", home / "rules"} <= set(footprint.read_only)
