"""Planners and verifiers here are scripted: shell commands, or real tools on a scripted model."""

import json
import re
import sys

import pytest

from tests.rig.machines import SCRIPTED, agent, named
from tests.rig.model import Text

SPEC = {"goals": ["Greet"], "criteria": ["There is a greeting", "It is polite"]}
PLAN = {
    "agents": [
        {
            "name": "hello",
            "responsibility": "implement",
            "brief": "echo hello >> greeting",
            "allowed_paths": ["greeting"],
        },
        {"name": "docs", "responsibility": "docs", "brief": "echo docs >> notes.md", "allowed_paths": ["*.md"]},
    ]
}


def fenced(data):
    return f"Here it is.\n```json\n{json.dumps(data)}\n```"


def verdict(decision, *met, **more):
    return {"criteria": [{"met": each, "evidence": "seen"} for each in met], "decision": decision, **more}


def answering(machine, **answers):
    """Gives the machine a harness for each name, which prints the answers in turn, and the last one from then on."""
    config = SCRIPTED
    for name, texts in answers.items():
        code = f"import sys; t = {texts!r}; print(t[min(sys.stdin.read().count('was not valid'), len(t) - 1)])"
        config += f"[harnesses.{name}]\ncommand = {json.dumps([sys.executable, '-ISc', code])}\n"
    machine.configure(config)


@pytest.fixture
def alpha(alpha):
    yield alpha
    alpha.configure(SCRIPTED)


def test_a_plan_is_sent_back_edited_compared_and_only_then_run(alpha):
    # A word of its own, since people in other tests type and confirm plans on this coordinator.
    answering(alpha, planner=["Prose.", fenced(PLAN).replace("echo hello", "echo unconfirmed-word")])

    plan = alpha.json("plan", "Greet", "--planner", "planner", "--harness", "scripted")

    id = plan["id"]
    assert [a["name"] for a in plan["agents"]] == ["hello", "docs"]
    assert [a["name"] for a in alpha.json("wait", id, expect=3)["agents"]] == ["planner"]
    assert [entry["kind"] for entry in alpha.json("attention") if entry["work"] == id] == ["plan"]
    alpha.env["EDITOR"] = "true"
    assert alpha.json("revise", id)["number"] == 1
    del alpha.env["EDITOR"]
    assert "unconfirmed-word" in plan["agents"][0]["brief"]
    assert b"unconfirmed-word" not in b"".join(path.read_bytes() for path in alpha.home.path.glob("coordinator/*.db*"))
    edited = [agent("hello", "echo hi > greeting"), agent("docs", "echo docs > notes.md", allowed_paths=["*.md"])]
    revised = alpha.json("revise", id, "--file", alpha.team_file(edited))
    assert revised["overlaps"] == [{"agents": ["hello", "docs"], "patterns": [["**", "*.md"]]}]
    assert "+echo hi > greeting" in alpha("revisions", id, "--compare", "1", "2").stdout
    assert "--yes" in alpha("run", "--draft", id, expect=3).stderr

    work = alpha.json("run", "--draft", id, "--yes")

    assert alpha.files(work)["greeting"] == "hi"
    assert [(r["by"], bool(r["approved_by"])) for r in alpha.json("revisions", id)] == [
        ("planner", False),
        (work["driver"], True),
    ]


def test_a_planner_that_never_gives_a_valid_plan_starts_nothing(alpha):
    answering(alpha, planner=[fenced({"agents": [{**each, "harness": "scripted"} for each in PLAN["agents"]]})])

    work = alpha.json("plan", "Greet", "--harness", "planner", expect=1)

    (planner,) = work["agents"]
    assert planner["reason"] == "its answer was not valid, 3 times over"
    assert "unknown key 'harness'" in planner["error"]
    alpha("run", "--draft", work["id"], "--yes", expect=2)


def test_a_verifier_that_never_accepts_stops_at_the_limit_and_another_agent_can_go_on(alpha):
    answering(alpha, strict=[fenced(verdict("iterate", False, summary="Louder."))])

    work = alpha.run(agent("a", "echo a >> log"), flags=["--verifier", "strict", "--max-iterations", "2"], expect=3)

    assert (work["status"], work["supervision"]["iteration"], alpha.files(work)["log"]) == ("paused", 2, "a\na")
    assert "Louder." in alpha("report", f"{work['id']}/a", "--prompt").stdout
    (entry,) = (entry for entry in alpha.json("attention") if entry["work"] == work["id"])
    assert entry["command"] == f"plait limits {work['id']} --iterations N"
    answering(alpha, strict=[fenced(verdict("accept", True))])
    work = alpha.json("continue", work["id"], "--harness", "scripted", "--text", "echo b >> log")
    assert (work["supervision"]["decision"], alpha.files(work)["log"]) == ("accept", "a\na\nb")
    changes = alpha.api.get(f"/api/works/{work['id']}/changes")
    assert changes["files"][0]["agents"] == ["a", "continue"]


def test_a_hand_off_has_the_files_and_what_is_left_but_no_log(alpha):
    work = alpha.run(agent("a", "echo a > a"), agent("b", "echo half > b; echo NOI''SE; exit 1"), expect=1)

    work = alpha.json("continue", work["id"], "--harness", "scripted", "--text", "cat a b > both")

    assert alpha.files(work)["both"] == "a\nhalf"
    prompt = alpha("report", named(work, "continue")["id"], "--prompt").stdout
    assert "Left: b did not finish" in prompt
    assert "NOISE" not in prompt


@pytest.mark.parametrize(
    ("planner", "verifier"), [("claude", "codex"), pytest.param("codex", "claude", marks=pytest.mark.thorough)]
)
def test_real_tools_plan_and_verify_a_goal_that_passes_the_second_time_across_a_restart(
    equip, gate, tmp_path, planner, verifier
):
    held = gate()
    plan = json.loads(json.dumps(PLAN))
    plan["agents"][0]["brief"] = (
        f"if [ -e greeting ]; then {held}; echo please >> greeting; else echo hello > greeting; fi"
    )

    def script(prompt):
        if "You are planner" in prompt:
            return [Text(fenced(plan if "allowed_paths" in prompt else SPEC))]
        polite = bool(re.search(r"^\+please", prompt, re.MULTILINE))
        return [Text(fenced(verdict("accept" if polite else "iterate", True, polite, agents=["hello"])))]

    alpha, _ = equip("claude", "codex", script=script, outside=tmp_path)
    (alpha.cwd / "plait.toml").write_text('checks = ["test -e greeting -o -e notes.md"]\n')
    spec = alpha.json("plan", "Greet", "--spec", "--planner", planner, "--verifier", verifier, "--harness", "scripted")
    assert spec["spec"]["criteria"] == SPEC["criteria"]
    assert alpha.json("approve", spec["id"])["kind"] == "plan"
    alpha("run", "--draft", spec["id"], "--yes", "--detach")
    held.reached()
    alpha.kill("coordinator")
    held.open()

    work = alpha.json("wait", spec["id"])

    assert work["supervision"] == {
        "iteration": 2,
        "decision": "accept",
        "criteria": [{"text": text, "met": True} for text in SPEC["criteria"]],
    }
    assert [a["name"] for a in work["agents"] if a["harness"]] == ["hello", "verifier"]
    files = alpha.files(work)
    assert (files["greeting"], files["notes.md"]) == ("hello\nplease", "docs")
