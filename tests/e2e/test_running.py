"""From `plait run` to `plait apply`, on one host."""

import json
import os
import pty
import select
import subprocess
import sys

import pytest

from plait.daemons import Daemon
from tests.rig.machines import PLAIT, SCRIPTED, agent, named, team_file
from tests.rig.repos import commit, git, make_repo, write


def test_the_preset_implements_tests_and_reviews_in_turn_and_applies_as_one_commit(machine):
    script = "seen=$(ls *.made); echo $seen > $PLAIT_AGENT.made; echo $PLAIT_AGENT done"
    alpha = machine("alpha", config=f"[harnesses.mytool]\ncommand = {json.dumps(['sh', '-c', script])}\n")
    project = alpha.project()
    base = git(project, "rev-parse", "HEAD")

    done = alpha("run", "Add rate limiting", "--yes")

    assert "Report of review:\n  review done" in done.stdout
    work = alpha.json("status")
    assert [(a["name"], a["status"]) for a in work["agents"]] == [
        (name, "finished") for name in ("implement", "test", "review", "integration")
    ]
    assert (work["base"], work["result"]["status"], work["result"]["combined"]) == (
        base,
        "combined",
        ["implement", "test"],
    )
    assert "+implement.made" in alpha("diff").stdout
    alpha("apply")
    assert sorted(path.name for path in project.glob("*.made")) == ["implement.made", "test.made"]
    assert git(project, "log", "--format=%s") == "Add rate limiting\nstart"
    assert git(project, "status", "--porcelain") == ""
    assert alpha.json("apply")["files"] == 0


def test_one_agent_alone_takes_the_same_path_and_more_can_join_its_work(alpha):
    work = alpha.run(agent("first", "echo 1 > first"))
    assert [a["name"] for a in work["agents"]] == ["first"]
    assert work["result"]["combined"] == ["first"]

    alpha("add", work["id"], "--name", "second", "--brief", "cp first second", "--after", "first")
    work = alpha.json("wait", work["id"])

    assert [(a["name"], a["attempt"]) for a in work["agents"]] == [("first", 1), ("second", 1), ("integration", 1)]
    assert alpha.files(work)["second"] == "1"
    assert "clash" in alpha("add", work["id"], "--name", "FIRST", "--brief", "true", expect=2).stderr


def test_the_solo_preset_is_one_writer(alpha):
    preview = alpha.json("run", "x", "--preset", "solo", "--dry-run")
    assert [(a["name"], a["harness"]) for a in preview["agents"]] == [("implement", "scripted")]


def test_nothing_is_created_without_a_confirmation(alpha):
    assert "--yes" in alpha("run", "Add rate limiting", expect=3).stderr
    assert "review" in alpha("run", "Add rate limiting", "--dry-run").stdout
    assert alpha.json("works") == []


@pytest.mark.parametrize(("answer", "status"), [("y", 0), ("n", 1)])
def test_a_terminal_is_asked_and_then_shown_a_live_table(alpha, answer, status):
    team = team_file(alpha.folder / "asked.toml", [agent("api", "touch api")])
    controller, terminal = pty.openpty()
    command = [PLAIT, "run", "x", "--team", team]
    env = alpha.env | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=alpha.cwd, env=env, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        screen = b""
        while b"[y/N]" not in screen:
            screen += os.read(controller, 4096)
        assert alpha.json("works") == []
        os.write(controller, f"{answer}\n".encode())
        while process.poll() is None or select.select([controller], [], [], 0)[0]:
            screen += os.read(controller, 4096) if select.select([controller], [], [], 0.05)[0] else b""
    os.close(controller)
    os.close(terminal)
    assert process.returncode == status
    assert len(alpha.json("works")) == (answer == "y")
    assert (b"\x1b[2K" in screen and b"Combined api" in screen) == (answer == "y")


def test_a_dependents_prompt_holds_the_request_its_brief_and_what_it_builds_on(alpha):
    work = alpha.run(
        agent("api", "echo limit=5 > limits.txt; echo I chose five"),
        agent("notes", "echo the old limiter is dead", responsibility="research"),
        agent("tests", "cat > prompt # my brief", after=["api", "notes"]),
        request="Add rate limiting",
    )
    prompt = alpha.files(work)["prompt"]
    for expected in (
        "Add rate limiting",
        "# my brief",
        "I chose five",
        "the old limiter is dead",
        "limits.txt",
        "+limit=5",
    ):
        assert expected in prompt
    assert str(alpha.cwd) not in prompt


def test_a_writer_that_changes_nothing_says_so_and_a_readers_edits_are_dropped(alpha, beta):
    work = alpha.run(
        agent("idle", "true"),
        agent("review", "touch stray; echo looks fine", ["idle"], "review", host="beta"),
    )
    assert (named(work, "idle")["status"], named(work, "idle")["last_action"]) == ("finished", "no changes")
    assert alpha("report", "review").stdout == "looks fine\n"
    assert (work["result"]["commit"], alpha("diff").stdout) == (work["base"], "")
    head = git(alpha.cwd, "rev-parse", "HEAD")
    assert "no changes" in alpha("apply").stdout
    assert git(alpha.cwd, "rev-parse", "HEAD") == head


def test_a_huge_brief_full_of_shell_reaches_the_agent_exactly(machine, tmp_path):
    copying = ["sh", "-c", 'cat > prompt; cp "$PLAIT_BRIEF_FILE" brief']
    alpha = machine("alpha", config=f"[harnesses.copying]\ncommand = {json.dumps(copying)}\n")
    alpha.project()
    brief = f"-rf 'single' \"double\" $(touch {tmp_path}/run) `id` é\r\n" * 5000 + "end"
    assert len(brief) > 300_000
    files = alpha.files(alpha.run(agent("a", brief)))
    assert files["brief"] == brief
    assert brief in files["prompt"]
    assert not (tmp_path / "run").exists()


def test_a_flood_of_output_is_cut_and_escapes_stay_inert(alpha):
    flood = "head -c 20000000 /dev/zero | tr '\\0' x; head -c 5000000 /dev/urandom >&2; touch made"
    work = alpha.run(agent("loud", f"{flood}; printf '\\n\\033[2J\\377 the end'"))
    log = alpha("logs", f"{work['id']}/loud").stdout
    assert log.startswith("[plait] Earlier output was cut.")
    assert "\x1b" not in log
    assert alpha("report", "loud").stdout.endswith("\\x1b[2J\ufffd the end\n")


def test_logs_can_be_followed_while_the_agent_runs(alpha, gate):
    hold = gate()
    alpha.start(agent("api", f"echo early; {hold}; echo late"))
    hold.reached()
    with subprocess.Popen([PLAIT, "logs", "api", "-f"], cwd=alpha.cwd, env=alpha.env, stdout=subprocess.PIPE) as logs:
        assert logs.stdout.readline() == b"early\n"
        hold.open()
        assert logs.stdout.read() == b"late\n"
    assert logs.returncode == 0


def test_a_child_that_holds_the_output_open_does_not_hold_the_work(alpha):
    work = alpha.run(agent("api", "touch made; echo result; sleep 1000 &"))
    assert alpha.json("report", f"{work['id']}/api")["text"] == "result"


def test_uncommitted_edits_are_left_out_and_the_user_is_told(alpha):
    write(alpha.cwd, {"app.txt": "edited\n", "new.txt": "new\n"})
    team = team_file(alpha.folder / "dirty.toml", [agent("a", "cp app.txt seen; test ! -e new.txt")])
    assert "left out. To include them, pass --include-uncommitted" in alpha("run", "x", "--team", team, "-y").stderr
    alpha("apply")
    assert (alpha.cwd / "seen").read_text() == "one\ntwo\nthree\n"
    assert (alpha.cwd / "app.txt").read_text() == "edited\n"


def test_uncommitted_edits_can_be_included_even_on_another_host(alpha, beta):
    write(alpha.cwd, {"app.txt": "edited\n", "new.txt": "new\n"})
    head = git(alpha.cwd, "rev-parse", "HEAD")
    work = alpha.run(agent("a", "cat new.txt >> app.txt", host="beta"), flags=["--include-uncommitted"])
    assert "+edited" not in alpha("diff").stdout
    alpha("apply", work["id"])
    assert (alpha.cwd / "app.txt").read_text() == "edited\nnew\n"
    assert git(alpha.cwd, "rev-parse", "HEAD") == head


def test_it_runs_from_a_subfolder_of_a_linked_worktree_with_spaces_and_no_remote(shared):
    alpha = shared[0]
    project = alpha.project({"sub/file": "x"}, branch="trunk")
    tree = alpha.folder / f"a tree of {project.name}"
    git(project, "worktree", "add", "-q", "-b", "side", tree)
    base = commit(tree, {"side": "y"})
    alpha.cwd = tree / "sub"
    assert alpha.run(agent("a", "cp side copied"))["base"] == base
    alpha("apply")
    assert (tree / "copied").read_text() == "y"
    assert not (project / "copied").exists()
    assert len(alpha.json("works", cwd=project)) == 1


def test_a_work_can_be_named_from_any_directory(alpha):
    work = alpha.run(agent("a", "touch a"))
    assert alpha.json("status", work["id"], cwd=alpha.folder)["id"] == work["id"]
    assert alpha.json("logs", named(work, "a")["id"], cwd=alpha.folder)["text"] == ""
    alpha.project()
    assert "no work here" in alpha("status", expect=2).stderr
    assert "another project's" in alpha("apply", work["id"], expect=2).stderr


def test_a_harness_can_be_declared_and_used_without_a_restart(machine):
    alpha = machine("alpha", config="")
    alpha.project()
    refusal = alpha("run", "x", "--yes", expect=2).stderr
    assert "No coding tool is ready" in refusal
    assert "npm install" in refusal
    assert "[harnesses.NAME]" in refusal

    alpha.configure(SCRIPTED + "comand = 1\n")
    assert "Did you mean 'command'?" in alpha("run", "x", "--yes", expect=2).stderr
    assert alpha.json("works") == []

    alpha.configure(SCRIPTED)
    assert alpha.run(agent("a", "touch a"))["result"]["files"] == 1


def test_agents_beyond_a_hosts_limit_queue_and_say_so(machine, gate):
    alpha = machine("alpha", config="[host]\nmax_agents = 1\n" + SCRIPTED)
    alpha.project()
    hold = gate()
    first = alpha.start(agent("slow", f"{hold}"))
    second = alpha.start(agent("next", "touch next"))
    assert named(second, "next")["reason"].startswith("queued: no free slot")
    hold.open()
    assert [alpha.json("wait", work["id"])["status"] for work in (second, first)] == ["combined"] * 2


def test_shell_completion_offers_commands_and_works(alpha):
    work = alpha.run(agent("api", "true"))

    def complete(line):
        words = {"_PLAIT_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        lines = subprocess.check_output([PLAIT], cwd=alpha.cwd, env=alpha.env | words, text=True).split()
        return [line.removeprefix("plain,") for line in lines]

    assert "_PLAIT_COMPLETE" in alpha("completion", "zsh").stdout
    assert complete("plait reso") == ["resolve"]
    assert complete("plait status w") == [work["id"]]
    assert complete("plait logs w") == [f"{work['id']}/api"]


def test_looking_at_help_loads_no_server_code():
    code = "import sys, plait.main; print([m for m in ('grpc', 'pydantic', 'rich', 'sqlalchemy') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("flags", [[], ["--include-uncommitted"]])
def test_applying_again_brings_in_what_has_changed_since(alpha, flags):
    write(alpha.cwd, {"app.txt": "edited\n"})
    alpha.run(agent("first", "echo 1 > kept; touch dropped"), flags=flags)
    alpha("apply")
    alpha("add", "--name", "second", "--brief", "echo 2 > kept; rm dropped", "--after", "first")
    alpha("wait")
    assert alpha.json("apply")["files"] == 2
    assert ((alpha.cwd / "kept").read_text(), (alpha.cwd / "dropped").exists()) == ("2\n", False)


def test_a_result_that_was_reverted_can_be_applied_again(alpha):
    alpha.run(agent("first", "touch made"))
    alpha("apply")
    git(alpha.cwd, "revert", "--no-edit", "HEAD")
    assert alpha.json("apply")["files"] == 1


@pytest.mark.parametrize("flags", [[], ["--branch", "result"]])
def test_the_members_clean_filter_sees_what_an_agent_wrote_before_it_is_committed(alpha, flags):
    for key in ("clean", "smudge"):
        git(alpha.cwd, "config", f"filter.hide.{key}", "tr a-z n-za-m")
    commit(alpha.cwd, {".gitattributes": "*.hidden filter=hide\n"})
    alpha.run(agent("a", "echo plain > new.hidden"))
    assert git(alpha.cwd, "show", f"{alpha.json('apply', *flags)['commit']}:new.hidden") == "cynva"
    assert git(alpha.cwd, "status", "--porcelain") == ""


def test_a_work_gets_submodules_and_history_from_the_checkout_that_it_was_started_in(alpha):
    full, library = alpha.cwd, make_repo(alpha.cwd.with_suffix(".library"), {"code": "x"})
    git(full, "-c", "protocol.file.allow=always", "submodule", "add", library, "library")
    commit(full, {})
    alpha.clone(full, "--depth=1")
    alpha.run(agent("a", "true"))
    for _ in range(2):
        alpha.run(agent("a", "test -s library/code; test $(git rev-list --count HEAD) = 2"), cwd=full)
        assert alpha.run(agent("a", "true"))["status"] == "combined"


def test_a_damaged_file_of_state_is_named_with_its_fix(machine):
    alpha = machine("alpha")
    alpha("up")
    alpha("down")
    write(alpha.home.path, {"coordinator/settings.json": '{"x'})
    assert "settings.json is damaged" in alpha("up", expect=1).stderr
    assert Daemon(alpha.home, "host").state() is None
    write(alpha.home.path, {"sign-in.json": "{"})
    assert "sign-in.json is damaged" in alpha("works", expect=1).stderr
