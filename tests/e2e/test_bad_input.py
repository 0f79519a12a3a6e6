"""Wrong input exits 2, names the cause and creates nothing."""

import json

import pytest

from tests.rig.machines import agent, team_file
from tests.rig.repos import git

ONE = '[[agents]]\nname = "a"\nresponsibility = "implement"\nbrief = "touch a"\n'


@pytest.mark.parametrize(
    ("team", "cause"),
    [
        ([agent("a", "x", ["b"]), agent("b", "x", ["a"])], "cycle: a -> b -> a"),
        ([agent("a", "x", ["a"])], "cycle: a -> a"),
        ([agent("api", "x"), agent("b", "x", ["apo"])], "unknown dependency, 'apo'.\nDid you mean 'api'?"),
        ([agent("api", "x"), agent("API", "x")], "'api' and 'API' clash"),
        ([agent("../x", "x")], "'../x' is not a safe name"),
        ([agent("Integration", "x")], "reserved"),
        ([], "no agents"),
        ([agent(f"a{n}", "x") for n in range(9)], "9 agents"),
        ([agent("a", "x", harness="scriptd")], "Unknown harness 'scriptd'"),
        ([agent("a", "x", host="gamma")], "'gamma' has not linked"),
        ([agent("a", "x", aftr=["b"])], "agents #1: unknown key 'aftr'. Did you mean 'after'?"),
        ([agent("a", "x", responsibility="deploy")], "not 'deploy'"),
        ([agent("a", "x", persona="sage")], "no persona 'sage'"),
        ([agent("a", "x", permission="root")], "not 'root'"),
        ([agent("a", "x", permission="ask")], "cannot ask before every command"),
        ([agent("a", "x", model="--help")], "model"),
        ([agent("a", "x", mcp=["docs"])], "MCP servers, which scripted does not take"),
        ([agent("a", " ")], "brief: it is empty"),
        (ONE.replace("[[agents]]", "[[agent]]"), "unknown key 'agent'. Did you mean 'agents'?"),
        (ONE.replace('brief = "touch a"\n', ""), "brief: Field required"),
        (ONE + 'after = "b"\n', "after: Input should be a valid list"),
        (ONE + "host = 2027-01-01T00:00:00\n", "has not linked"),
        (ONE + "after = [nan]\n", "after #1"),
        ("[[agents]\n", "not valid TOML"),
        (ONE.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_wrong_team_file_is_refused(alpha, tmp_path, team, cause):
    path = tmp_path / "team.toml"
    if isinstance(team, list):
        team_file(path, team)
    else:
        path.write_bytes(team.encode() if isinstance(team, str) else team)
    done = alpha("run", "x", "--team", path, "--yes", "--json", expect=2)
    assert cause in done.stderr
    assert json.loads(done.stdout)["error"]["kind"] == "invalid"
    assert alpha.cwd.name not in [project["name"] for project in alpha.api.get("/api/projects")]


def test_a_team_file_as_windows_saves_it_works_like_a_clean_one(alpha, tmp_path):
    text = ONE.replace("name", "Name").replace("implement", "Implement") + "\n\n" + ONE.replace('"a"', '"b"')
    (path := tmp_path / "team.toml").write_bytes(
        (text + 'after = ["A"]\nharness = "Scripted"\n').replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert alpha.json("run", "x", "--team", path, "--yes")["result"]["combined"] == ["a", "b"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "x", "--team", "absent.toml"], "Cannot read absent.toml"),
        (["run", " ", "--yes"], "request: it is empty"),
        (["run", "x", "--preset", "duo"], "duo"),
        (["run", "x", "--harness", "kodex"], "Did you mean 'codex'?"),
        (["run", "x", "--harness", "claude"], "not ready"),
        (["status", "w0000000000"], "There is no work"),
        (["status", "../hosts"], "There is no work"),
        (["stop", "w0000000000/a"], "There is no work"),
        (["resolve", "--skip", "a", "--redo", "a"], "Choose one"),
        (["host", "join", "nonsense"], "not a join code"),
        (["link", "--project", "absent"], "no project 'absent'"),
        (["frobnicate"], "No such command"),
    ],
)
def test_a_wrong_call_is_refused(alpha, arguments, cause):
    done = alpha(*arguments, "--json", expect=2)
    assert cause in done.stderr
    assert json.loads(done.stdout)["error"]["message"]


def test_a_folder_that_is_no_repository_or_has_no_commits_gets_the_fix_before_anything_starts(machine):
    alpha = machine("alpha")
    assert "git init" in alpha("run", "x", "--yes", expect=2).stderr
    git(alpha.cwd, "init", "-q")
    assert "git commit" in alpha("run", "x", "--yes", expect=2).stderr
    assert not alpha.home.coordinator.exists()
