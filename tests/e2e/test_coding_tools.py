"""Every real coding tool, on a scripted model, from discovery to a combined result."""

import re
from pathlib import Path

import pytest

from plait_host_agent.config import Config
from plait_host_agent.declared import Endpoint
from plait_host_agent.harnesses.registry import available
from tests.rig import coding_tools
from tests.rig.machines import SCRIPTED, agent, eventually, named
from tests.rig.model import HttpError, Text, bash, mcp
from tests.rig.repos import git
from tests.rig.repos import write as save


def role(prompt):
    return re.search(r"You are (\w+), one of", prompt)[1]


@pytest.mark.parametrize("name", coding_tools.NAMES)
def test_the_preset_runs_without_one_prompt_and_a_stray_write_to_the_checkout_fails(equip, name):
    def script(prompt):
        return [
            bash(f"ls > {role(prompt)}; rm -rf absent; touch '{alpha.cwd}/stray'"),
            Text(f"{role(prompt)} is done."),
        ]

    alpha, (model,) = equip(name, script=script)
    (found,) = (each for each in alpha.json("harnesses") if each["name"] == name)
    assert (found["ready"], found["version"], found["unconfined"]) == (True, coding_tools.load(name).VERSION, "")
    assert model.requests == []

    work = alpha.json("run", "Add rate limiting", "--yes")

    assert [(a["harness"], a["status"], a["confined"]) for a in work["agents"][:3]] == [(name, "finished", True)] * 3
    assert "Read-only file system" in model.requests[-1].text
    assert git(alpha.cwd, "status", "--porcelain") == ""
    files = alpha.files(work)
    assert (files.keys(), "implement" in files["test"]) == ({"id", "implement", "test"}, True)
    assert work["usage"]["input_tokens"] > 0


@pytest.mark.parametrize("name", ["codex", "gemini", "hermes"])
def test_guidance_outlasts_a_pause_and_a_long_usage_limit(equip, name):
    alpha, (model,) = equip(name, script=lambda _: [bash("touch waiting; sleep 1000")])
    work = alpha.start(agent("a", "x", harness=name))
    eventually(lambda: any((copy / "waiting").exists() for copy in alpha.copies(work)))
    alpha("guide", "a", "Before the pause.")
    alpha("pause", "a")
    model.play(HttpError(429, headers={"retry-after": "600"}))
    alpha("resume", "a")
    eventually(lambda: named(alpha.work(work), "a")["resumes_at"])
    assert alpha.json("attention")[0]["kind"] == "limit"
    model.play(Text("Done."))

    alpha("resume", "a")

    assert named(alpha.json("wait"), "a")["guidance"][0]["state"] == "applied"
    assert "Before the pause." in model.requests[-1].text


def test_one_work_mixes_three_tools_and_one_without_a_question_tool_can_still_ask(equip):
    def script(prompt):
        asking = [mcp("plait", "ask", {"question": "Which store?"})] * (role(prompt) == "two")
        return [*asking, bash(f"echo {role(prompt)} >> chain"), Text(f"Report of {role(prompt)}.")]

    alpha, models = equip("claude", "codex", "gemini", script=script)
    team = [
        agent("one", "x", harness="claude"),
        agent("two", "x", ["one"], harness="codex"),
        agent("three", "x", ["two"], harness="gemini"),
    ]
    assert named(alpha.run(*team, expect=3), "two")["asks"][0]["text"] == "Which store?"
    alpha("answer", "two", "Use Valkey")
    work = alpha.json("wait")
    assert alpha.files(work)["chain"] == "one\ntwo\nthree"
    assert "Use Valkey" in models[1].requests[-1].text
    assert "Report of one." in models[2].prompts[0]
    assert work["usage"]["partial"] == ["cost_usd"]


def test_a_declared_endpoint_is_a_harness_and_its_key_stays_on_the_host(equip):
    key = "endpoint-canary-7f3"
    alpha, (model,) = equip("opencode", script=lambda _: [bash("touch made"), Text(f"The key is {key}.")])
    alpha("endpoint", "add", "local", "--url", f"{model.url}/v1", "--model", "small", "--key-stdin", input=key)
    work = alpha.run(agent("a", "x", harness="local"))
    assert ("made" in alpha.files(work), model.requests[-1].model) == (True, "small")
    assert alpha("report", "a").stdout == "The key is [secret].\n"
    holding = [path for path in alpha.home.path.rglob("*") if path.is_file() and key.encode() in path.read_bytes()]
    assert [path.stat().st_mode & 0o777 for path in holding] == [0o600]


def test_an_inherited_key_is_passed_only_if_configured_and_a_nested_session_marker_never(machine, claude):
    alpha = machine("alpha")
    alpha.project()
    (alpha.folder / "bin/claude").symlink_to(claude)
    alpha.env |= {
        "ANTHROPIC_API_KEY": "inherited-canary",
        "CLAUDECODE": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    alpha.env |= {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}
    assert 'pass_env = ["ANTHROPIC_API_KEY"]' in alpha("run", "x", "--harness", "claude", "--dry-run", expect=2).stderr
    assert alpha("doctor", expect=1).stdout.count("fault") == 1
    assert "canary" not in alpha.files(alpha.run(agent("a", "env > seen")))["seen"]

    passed = 'pass_env = ["ANTHROPIC_API_KEY", "CLAUDECODE"]\n'
    alpha.configure(f"{SCRIPTED}{passed}[harnesses.claude]\n{passed}")

    assert re.search("claude on .* bills: .*ANTHROPIC_API_KEY", alpha("run", "x", "--dry-run").stdout)
    seen = alpha.files(alpha.run(agent("a", "env > seen", harness="scripted")))["seen"]
    assert ("inherited-canary" in seen, "CLAUDECODE" in seen) == (True, False)
    alpha("doctor")


def test_secrets_show_nowhere_and_plaits_own_are_out_of_an_agents_reach(machine):
    alpha = machine("alpha", config=SCRIPTED + 'env = { SERVICE_TOKEN = "split-canary-7f3" }\n')
    git(alpha.project(), "remote", "add", "origin", "https://me:remote-canary@forge.invalid/a.git")
    script = (
        'printf %s "${SERVICE_TOKEN%-*}"; echo between >&2; sleep 0.2; echo "-${SERVICE_TOKEN##*-}"; '
        f"git -C '{alpha.cwd}' remote -v >&2; echo $SERVICE_TOKEN >&2; "
        f"cat '{alpha.home.sign_in_file}' /proc/*/environ /proc/*/cmdline | "
        "tr '\\0' '\\n' | grep -v TOKEN= > seen; false"
    )
    work = alpha.run(agent("a", script), expect=1)
    shown = str(work) + alpha("logs", "a").stdout + alpha("report", "a").stdout
    assert (shown.count("[secret]") >= 6, "canary" in shown) == (True, False)
    assert alpha.home.sign_in.token not in alpha("diff", "--agent", "a").stdout
    files = [path for path in alpha.home.path.rglob("*") if path.is_file() and path != alpha.home.config]
    assert not [path for path in files if b"canary" in path.read_bytes()]


def test_a_key_in_a_harnesss_arguments_or_in_its_probes_words_does_not_reach_the_coordinator(machine):
    tool = '[harnesses.loud]\nprotocol = "acp"\ncommand = ["sh", "-c", "echo $MY_TOKEN >&2"]\n'
    tool += 'env = { MY_TOKEN = "canary-one" }\n'
    alpha = machine("alpha", config=f'{SCRIPTED}args = ["--api-key", "canary-two"]\n{tool}')
    alpha.project()
    assert "[secret]" in alpha("harnesses").stdout
    assert alpha.run(agent("a", "true"))["agents"][0]["attempts"][0]["setup"]["args"] == ["--api-key"]
    assert not any(b"canary" in path.read_bytes() for path in alpha.home.coordinator.glob("plait.db*"))


def test_a_tool_and_its_interpreter_are_found_under_a_version_manager_from_a_services_bare_path(machine):
    alpha = machine("alpha", config='[harnesses.mytool]\ncommand = ["mytool"]\n')
    alpha.project()
    alpha.env |= {"LANG": "C"}
    assert f"searched ({alpha.env['PATH']})" in alpha("run", "x", "--harness", "mytool", "--yes", expect=2).stderr
    folder = alpha.folder / ".nvm/versions/node/v22.1.0/bin"
    save(folder, {"mytool": "#!/usr/bin/env mynode\n", "mynode": "#!/bin/sh\necho é > made\n"})
    for program in folder.iterdir():
        program.chmod(0o755)
    assert alpha.files(alpha.json("run", "é", "--preset", "solo", "--yes"))["made"] == "é"


def test_the_docs_table_of_what_each_tool_supports_is_true():
    config = Config(harnesses={"declared": {"command": ["x"], "protocol": "acp"}, "command": {"command": ["x"]}})
    harnesses = available(config, [Endpoint("endpoint", "http://127.0.0.1:9/v1", "", ("m",))])
    docs = (Path(__file__).parents[2] / "docs/harnesses.md").read_text()
    header, _, *rows = (
        [cell.strip(" `") for cell in line.split("|")[1:-1]]
        for line in re.search(r"(?m)^\| Ability .*(\n\|.*)+", docs)[0].split("\n")
    )
    documented = {name: {row[0] for row in rows if row[column] == "yes"} for column, name in enumerate(header[1:], 1)}
    assert documented == {
        name: {key for key, has in vars(each.abilities).items() if has is True} for name, each in harnesses.items()
    }
