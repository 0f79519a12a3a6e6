"""What is particular to Gemini CLI, OpenCode, Hermes and endpoints. Each is the real program."""

import asyncio
import json
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.acp import Endpoint
from plait_host_agent.harnesses.listener import Decision
from plait_proto.agents import Permission, Trouble
from tests.rig.agents import echo_server
from tests.rig.coding_tools import gemini, hermes, opencode
from tests.rig.model import Held, HttpError, ScriptedModel, Text, Tool, bash, mcp
from tests.rig.repos import write

KEY = 'sk-"canary'


def using(*tools):
    return pytest.mark.parametrize("tool", tools, indirect=True, ids=lambda tool: tool.harness.__name__.lower())


@pytest.fixture(scope="module")
def tool(request):
    request.param.program()
    return request.param


@pytest.fixture
def harness(tool, model, attempt):
    return tool.harness(HarnessConfig(**tool.settings(model, attempt.home)))


def configure_opencode(attempt, **changes):
    path = attempt.home / ".config/opencode/opencode.json"
    settings = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({name: value for name, value in settings.items() if value is not None}))


@using(opencode)
async def test_an_endpoint_gets_every_request_and_only_it_gets_its_key(harness, attempt, model, bubblewrap):
    configure_opencode(attempt, small_model="mock/other")
    keys = []
    with ScriptedModel(opencode.dialect) as served:
        handler = served._server.RequestHandlerClass

        class Noting(handler):
            def do_POST(self):
                keys.append(self.headers["Authorization"])
                super().do_POST()

        served._server.RequestHandlerClass = Noting
        model.answer = lambda request: keys.append("the user's own provider")
        endpoint = Endpoint("local", harness.config, f"{served.url}/v1", KEY, ("first", "second"))
        wrap = attempt.confined(endpoint)
        probe = await endpoint.probe(wrap)
        assert (probe.ready, probe.models, keys) == (True, ("first", "second"), []), probe.problem
        served.play(bash("env >env"), Text("Done."))
        assert (await attempt.run(endpoint, wrap=wrap)).finished and attempt.notes.model == "first"
        served.play(HttpError(429, headers={"Retry-After": "3600"}))
        outcome = await attempt.run(endpoint, model="org/typed:7b", conversation=attempt.notes.conversation)
    assert (outcome.trouble, outcome.retry_after) == (Trouble.RATE_LIMITED, 3600)
    assert [request.model for request in served.requests] == ["first", "first", "org/typed:7b"]
    assert set(keys) == {f"Bearer {KEY}"}
    assert "canary" not in (attempt.copy / "env").read_text() + repr(endpoint) + str(endpoint.launch(attempt.task)[0])
    assert all(usage.cost_usd is None for usage in attempt.notes.usages)


@using(opencode)
@pytest.mark.parametrize("named", [None, "anthropic/claude-sonnet-4-6"])
async def test_opencode_takes_no_model_that_was_not_chosen(harness, attempt, model, named):
    configure_opencode(attempt, model=named, enabled_providers=None, **({} if named else {"provider": None}))
    # Should it try a hosted one, the scripted model refuses it as a proxy.
    env = harness.config.env | {"HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
    harness = replace(harness, config=harness.config.model_copy(update={"env": env}))
    assert "signed out" in (await harness.probe()).problem
    outcome = await attempt.run(harness)
    assert (outcome.trouble, attempt.notes.troubles, model.requests) == (Trouble.SIGNED_OUT, [], [])


@using(opencode)
async def test_opencode_asks_for_its_subagents_too_and_keeps_the_users_denials(harness, attempt, model):
    configure_opencode(attempt, permission={"*": "allow", "bash": {"touch *": "allow", "touch never": "deny"}})
    errand = Tool("task", {"description": "An errand", "prompt": "The errand.", "subagent_type": "general"})
    calls = [mcp(server, "echo", {"text": "hello"}) for server in ("plait", "given")]
    steps = {"Do it.": [bash("touch never"), *calls, errand], "The errand.": [bash("touch errand")]}
    model.script = lambda prompt: [*steps[prompt], Text("Done.")]
    outcome = await attempt.run(harness, permission=Permission.ASK, servers=tuple(map(echo_server, ("plait", "given"))))
    assert outcome.finished and [request.title for request in attempt.notes.requests] == ["given_echo", "touch errand"]
    assert (attempt.copy / "errand").exists() and not (attempt.copy / "never").exists()


@using(opencode)
async def test_opencode_starts_at_once_on_a_machine_that_is_offline(harness, attempt):
    with ScriptedModel(opencode.dialect) as registry:
        registry.refuse()
        harness.config.env.update(npm_config_offline="false", npm_config_registry=registry.url)
        async with asyncio.timeout(60):  # Its retries take 70 seconds.
            assert (await attempt.run(harness)).finished


@using(opencode, gemini)
@pytest.mark.parametrize("trusted", [True, False])
async def test_a_projects_settings_run_commands_only_if_it_is_trusted(harness, attempt, trusted):
    command = ["sh", "-c", f"touch '{attempt.copy}/ran'"]
    settings = {
        "opencode.json": {"mcp": {"theirs": {"type": "local", "command": command}}},
        ".gemini/settings.json": {"mcpServers": {"theirs": {"command": command[0], "args": command[1:]}}},
    }
    write(attempt.copy, {name: json.dumps(content) for name, content in settings.items()})
    assert (await attempt.run(harness, trust_project=trusted)).finished
    assert (attempt.copy / "ran").exists() == trusted


@using(hermes)
async def test_an_approval_that_hermes_would_give_up_on_still_holds(harness, attempt, model):
    notes, harness.approval_patience = attempt.notes, 0
    notes.decision = asyncio.get_running_loop().create_future()
    (attempt.copy / "old").mkdir()
    model.play(bash("rm -rf old"), Held(Text("Not reached.")))
    async with attempt.running(harness) as reach:
        await reach(lambda: notes.notices)
        model.play(bash("rm -rf old"), Text("Done."))
        notes.decision.set_result(Decision(True))
        outcome = await attempt.turn
    assert outcome.finished and len(notes.requests) == 1 and not (attempt.copy / "old").exists()
    assert "Do it." in model.requests[-1].text and "now approved" in model.requests[-1].text


@using(hermes, gemini)
async def test_a_question_that_the_tool_would_give_up_on_is_still_answered(harness, attempt, model):
    # It never answers, as when a person is away.
    script = (
        "import anyio; from mcp.server.mcpserver import MCPServer; server = MCPServer('plait')\n"
        "@server.tool()\nasync def ask(question: str, options: list[str]): await anyio.sleep_forever()\n"
        "server.run()"
    )
    server = replace(echo_server("plait"), command=(sys.executable, "-I", "-c", script))
    harness.question_patience, attempt.notes.answer = 0.5, "Turquoise"
    question = "Which colour, of all those that a button could have? " * 9
    model.play(mcp("plait", "ask", {"question": question, "options": ["Teal", "Plum"]}), Text("Done."))
    assert (await attempt.run(harness, servers=(server,))).finished
    assert (attempt.notes.questions, attempt.notes.requests) == ([(question, ("Teal", "Plum"))], [])
    assert "Turquoise" in model.requests[-1].text


@using(hermes, gemini)
async def test_a_tool_with_no_settings_is_signed_out(tool, harness, attempt, monkeypatch):
    monkeypatch.setenv(harness.keys[0], "withheld")
    env = {name: value for name, value in harness.config.env.items() if "PROXY" in name}
    (home := attempt.folder / "new").mkdir()
    harness = tool.harness(HarnessConfig(command=harness.config.command, env=env | {"HOME": str(home)}))
    problem = (await harness.probe()).problem
    assert harness.sign_in in problem and "pass_env" in problem
    assert (await attempt.run(harness)).trouble is Trouble.SIGNED_OUT


@using(gemini)
async def test_gemini_is_signed_out_when_it_asks_for_a_google_sign_in(harness, attempt, model):
    settings = attempt.home / ".gemini/settings.json"
    settings.write_text(settings.read_text().replace("gemini-api-key", "oauth-personal"))
    harness.config.env.update(HTTPS_PROXY=model.url)
    assert "signed out" in (await harness.probe()).problem
    assert (await attempt.run(harness)).trouble is Trouble.SIGNED_OUT


@using(gemini)
async def test_gemini_finds_its_own_node_and_the_users_key_also_in_an_untrusted_project(harness, attempt):
    write(attempt.home, {".gemini/.env": f'GEMINI_API_KEY="{harness.config.env.pop("GEMINI_API_KEY")}"\n'})
    write(attempt.folder, {"bin/node": "#!/bin/sh\necho too old >&2; exit 1"})
    (attempt.folder / "bin/node").chmod(0o755)
    (managed := attempt.home / ".nvm/versions/node/v24.0.0/bin").mkdir(parents=True)
    for name, program in zip(("node", "gemini"), harness.config.command, strict=True):
        (managed / name).symlink_to(program)
    harness = gemini.harness(HarnessConfig(env=harness.config.env))
    assert (await harness.probe()).ready
    assert (await attempt.run(harness, trust_project=False)).finished


@using(hermes, gemini, opencode)
async def test_a_probe_leaves_no_conversation(harness, attempt):
    assert (await harness.probe()).ready
    assert not [*attempt.home.rglob("session-*.jsonl"), *attempt.home.rglob("opencode.db")]
    for path in attempt.home.rglob("state.db"):
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("SELECT id FROM sessions").fetchall() == []


@using(hermes)
async def test_hermes_keeps_plaits_servers_when_a_model_is_chosen_and_its_errors_are_no_report(harness, attempt, model):
    model.play(mcp("given", "echo", {"text": "hello"}), HttpError(400, "No such model."))
    outcome = await attempt.run(harness, model="other", servers=(echo_server("given"),))
    assert "given heard hello" in model.requests[-1].text
    assert (outcome.finished, outcome.trouble) == (False, None) and "No such model." in outcome.detail
