"""Steering the real Claude Code, on a scripted model, through the command."""

import json
import os
import pty
import re
import select
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.rig import coding_tools
from tests.rig.machines import PLAIT, agent, eventually, named, processes_in
from tests.rig.model import Held, HttpError, ScriptedModel, Text, Think, ask, bash, mcp, read, write
from tests.rig.repos import commit, git
from tests.rig.repos import write as save

tool = coding_tools.load("claude")


@pytest.fixture(scope="module")
def setup(make_machine, tmp_path_factory, claude):
    with (
        ScriptedModel(tool.dialect) as model,
        closing(make_machine(tmp_path_factory.mktemp("talk") / "alpha")) as alpha,
    ):
        alpha.use((tool, model))
        alpha("up", "--name", "alpha")
        yield alpha, model


@pytest.fixture
def alpha(setup):
    alpha, model = setup
    alpha.use((tool, model))
    alpha.project()
    return alpha


@pytest.fixture
def model(setup):
    setup[1].requests.clear()
    return setup[1]


def test_an_attempt_records_its_events_its_usage_and_what_it_ran_with(alpha, model):
    model.play(Think("Easy."), bash("echo 1 > made"), Text("Done."))
    alpha("persona", "add", "sage", "--harness", "claude", "--model", "other", "--instructions", "Be brief.")
    alpha("persona", "edit", "Sage", "--model", tool.MODEL, "--effort", "low")

    done = alpha("run", "x", "--preset", "solo", "--persona", "sage", "--yes")

    assert f"claude {tool.MODEL} low  unattended" in done.stderr
    assert "claude on alpha bills: " in done.stderr
    assert "Usage: 220 tokens, $" in done.stdout
    (attempt,) = alpha.json("status")["agents"][0]["attempts"]
    expected = {
        "version": tool.VERSION,
        "model": tool.MODEL,
        "effort": "low",
        "permission": "unattended",
        "confined": True,
    }
    assert attempt["setup"].items() >= expected.items()
    assert "dummy" not in str(attempt)
    assert (model.requests[0].model, "Be brief." in model.requests[0].prompt) == (tool.MODEL, True)
    events = alpha.json("logs", "implement")["events"]
    assert {"thinking", "tool", "result", "text", "usage", "report"} <= {event["kind"] for event in events}
    assert "> echo 1 > made" in alpha("logs", "implement").stdout
    alpha("persona", "remove", "sage")
    assert alpha.json("persona", "list") == []


def test_an_approval_waits_with_no_client_open_and_always_covers_the_like(alpha, model):
    model.play(bash("touch canary-one"), bash("touch two"), bash("mkdir three"), Text("Done."))
    work = alpha.run(agent("a", "x", permission="ask"), expect=3)
    assert (work["status"], named(work, "a")["asks"][0]["text"]) == ("needs_input", "touch canary-one")
    alpha.kill("coordinator")
    alpha("up")
    assert "a wants to run:\n    touch canary-one" in alpha("attention").stdout
    assert "plait allow" in alpha("answer", "a", "yes", expect=2).stderr

    alpha("allow", "a", "--always")

    assert named(alpha.json("wait", expect=3), "a")["asks"][0]["text"] == "mkdir three"
    alpha("deny", "a", "We use no folders.")
    work = alpha.json("wait")
    assert (alpha.files(work).keys(), named(work, "a")["refused"]) == ({"id", "canary-one", "two"}, 1)
    assert "We use no folders." in model.requests[-1].text
    assert alpha.json("permissions") == ["command touch …"]
    assert alpha.json("permissions", "--forget", "1") == []
    assert not any(b"canary" in path.read_bytes() for path in alpha.home.coordinator.glob("plait.db*"))


def test_a_writer_that_was_denied_and_changed_nothing_has_failed(alpha, model):
    model.play(bash("touch one"), Text("All done."))
    alpha.run(agent("a", "x", permission="ask"), agent("b", "true", ["a"], harness="scripted"), expect=3)
    alpha("deny", "a")
    a, b, _ = alpha.json("wait", expect=1)["agents"]
    assert (a["reason"], b["attempt"]) == ("it changed nothing, after being denied 1 tool call", 0)


def test_a_question_is_answered_from_attention(alpha, model):
    model.play(ask("Which store?", ["Redis", "Memory"]), Text("Done."))
    alpha.run(agent("a", "x"), expect=3)
    (entry,) = alpha.json("attention")
    assert (entry["kind"], entry["reason"], entry["ask"]["options"]) == (
        "question",
        "Which store?",
        ["Redis", "Memory"],
    )
    alpha("answer", "a", "Use Valkey")
    alpha("wait")
    assert "Use Valkey" in model.requests[-1].text


def test_the_owners_cap_and_a_lack_of_confinement_lower_the_level_and_are_shown(alpha, model):
    model.play(write("edited", "x"), bash("touch ran"), Text("Done."))
    alpha.use((tool, model), more="[confinement]\nenabled = false")
    preview = alpha("run", "x", "--dry-run").stdout
    assert ("NOT CONFINED on alpha" in preview, "claude   tool" in preview) == (True, True)
    assert "cannot confine" in alpha("hosts").stdout
    alpha.use((tool, model), more='[confinement]\nenabled = false\n[host]\nmax_permission = "ask"')

    work = alpha.run(agent("a", "x", permission="unattended"), expect=3)

    assert named(work, "a")["attempts"][0]["setup"]["permission"] == "ask"
    assert "not confined" in alpha("agents").stdout
    alpha("stop", "a")
    assert "edited" in alpha("diff", "--agent", "a").stdout


def test_guidance_is_applied_once_mid_turn_and_continues_a_finished_conversation(alpha, model, gate):
    hold = gate()
    until_guided = [lambda request: Text("First done.") if "Use tabs." in request.text else bash("sleep 0.1")] * 500
    model.play(bash(f"touch first; {hold}"), *until_guided)
    work = alpha.start(agent("a", "the first brief"))
    hold.reached()
    alpha("guide", "a", "Use tabs.")
    hold.open()
    assert [each["state"] for each in named(alpha.json("wait"), "a")["guidance"]] == ["applied"]

    model.play(bash("touch second"), Text("Second done."))
    alpha("guide", "a", "Add another.")
    work = alpha.json("wait")

    last = model.requests[-1].text
    assert [last.count(words) for words in ("the first brief", "Use tabs.", "First done.", "Add another.")] == [1] * 4
    assert (named(work, "a")["attempt"], alpha.files(work).keys()) == (2, {"id", "first", "second"})


def test_pause_ends_commands_and_keeps_the_conversation_and_a_persons_edits_carry_their_name(alpha, model, gate):
    git(alpha.cwd, "config", "user.name", "Test Member")
    hold = gate()
    model.play(bash(f"touch early; {hold}"), Text("unused"))
    work = alpha.start(agent("a", "x"))
    hold.reached()

    folder = Path(alpha.json("open", "a", expect=3)["path"])

    assert not processes_in(folder)
    assert alpha.json("wait", expect=3)["status"] == "paused"
    save(folder, {"mine": "by hand"})
    assert "--done" in alpha("resume", "a", expect=1).stderr
    assert "1 file, as Test Member" in alpha("open", "a", "--done").stdout
    (edit,) = named(alpha.work(work), "a")["edits"]
    assert git(alpha.home.host.store(work["project"]), "log", "-1", "--format=%an", edit["commit"]) == "Test Member"
    model.play(bash("cp mine late"), Text("Done."))
    alpha("guide", "a", "Sent while paused.")
    alpha("resume", "a")
    work = alpha.json("wait")
    assert (named(work, "a")["attempt"], alpha.files(work).keys()) == (1, {"id", "early", "mine", "late"})
    for words in ("touch early", "Test Member has edited", "Sent while paused."):
        assert model.requests[-1].text.count(words) == 1


def test_attach_opens_the_conversation_in_the_tool_itself(alpha, model):
    model.play(Text("Remember the walrus."))
    alpha.run(agent("a", "x"))
    assert "terminal" in alpha("attach", "a", expect=3).stderr
    trusted = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["dummy"]},
        "projects": {alpha.json("open", "a", expect=3)["path"]: {"hasTrustDialogAccepted": True}},
    }
    save(alpha.folder, {".claude.json": json.dumps(trusted)})
    screen = in_terminal(alpha, ["attach", "a"], [(b"walrus", b"/exit\r")])
    assert b"You changed nothing." in screen


def in_terminal(machine, arguments, dialogue):
    controller, terminal = pty.openpty()
    env, screen = machine.env | {"TERM": "xterm", "SHELL": "/bin/sh", "PS1": "ready>", "MY_TOKEN": "canary"}, b""
    with subprocess.Popen(
        [PLAIT, *arguments], cwd=machine.cwd, env=env, stdin=terminal, stdout=terminal, stderr=terminal
    ) as process:

        def shows(words):
            nonlocal screen
            while select.select([controller], [], [], 0)[0]:
                screen += os.read(controller, 1 << 16)
            return words in screen if words else process.poll() is not None

        try:
            for words, keys in dialogue:
                eventually(lambda words=words: shows(words))
                os.write(controller, keys)
            eventually(lambda: shows(None))
            shows(None)
        finally:
            print(screen.decode(errors="replace"))
            process.kill()
            os.close(controller)
            os.close(terminal)
    return screen


def test_the_result_can_be_edited_in_a_confined_shell_and_the_edit_outlasts_a_rerun(alpha):
    alpha.run(agent("a", "echo $PLAIT_ATTEMPT > version", harness="scripted"))
    keys = f"cp version mine$MY_TOKEN; touch '{alpha.cwd}/stray'; exit\n".encode()
    assert b"Checkpointed your edits to 1 file" in in_terminal(alpha, ["open", "integration"], [(b"ready>", keys)])
    assert not (alpha.cwd / "stray").exists()
    alpha("start", "a")
    work = alpha.json("wait")
    assert alpha.files(work).items() >= {"version": "2", "mine": "1"}.items()
    assert "runs no tool" in alpha("guide", work["agents"][1]["name"], "x", expect=1).stderr


def test_editing_a_finished_agents_files_reruns_what_was_built_on_it_but_only_looking_does_not(alpha):
    alpha.run(agent("a", "echo 1 > a"), agent("b", "cp a b", ["a"]), flags=["--harness", "scripted"])
    alpha("open", "a", expect=3)
    assert alpha.json("attention")[0]["kind"] == "open"
    assert alpha.json("open", "a", "--done")["files"] == 0
    assert named(alpha.json("wait"), "b")["attempt"] == 1
    save(Path(alpha.json("open", "a", expect=3)["path"]), {"a": "2"})
    alpha("open", "a", "--done")
    assert alpha.files(alpha.json("wait"))["b"] == "2"


def test_a_command_is_frozen_by_pause_and_takes_no_guidance_while_it_runs(alpha, gate):
    hold = gate()
    work = alpha.start(agent("a", f"cat > prompt; {hold}", harness="scripted"))
    hold.reached()
    alpha.until(work, "a", status="running")
    assert "Undelivered" in alpha("guide", "a", "too late", expect=1).stdout
    assert alpha.json("pause", "a")["status"] == "paused"
    assert {process.status() for process in processes_in(alpha.copies(work)[0])} == {"stopped"}
    hold.open()
    alpha("resume", "a")
    alpha("wait")
    alpha("guide", "a", "in time")
    prompt = alpha.files(alpha.json("wait"))["prompt"]
    assert ("in time" in prompt, "too late" in prompt) == (True, False)


@pytest.mark.parametrize(
    ("error", "trouble", "remedy"),
    [
        (HttpError(401), "signed_out", "signed out on alpha: run `claude auth login`"),
        (tool.OUT_OF_CREDIT, "out_of_credit", "add credit"),
    ],
)
def test_a_sign_out_or_no_credit_midway_keeps_the_work_and_another_harness_goes_on_from_a_summary(
    alpha, model, error, trouble, remedy
):
    model.play(bash("touch half # my plan"), error)
    (a,) = alpha.run(agent("a", "cat > prompt"), flags=["--model", tool.MODEL], expect=1)["agents"]
    assert (a["trouble"], remedy in a["reason"]) == (trouble, True)
    assert len(model.requests) <= 4

    alpha("start", "a", "--harness", "scripted")

    work = alpha.json("wait")
    files = alpha.files(work)
    assert ("half" in files, "> touch half # my plan" in files["prompt"], named(work, "a")["model"]) == (
        True,
        True,
        None,
    )


def test_after_a_usage_limit_the_agent_goes_on_by_itself(alpha, model):
    limited = [HttpError(429, headers={"retry-after": "2"})]
    model.play(bash("touch before"), lambda _: limited[0] if limited else bash("touch after"), Text("Done."))
    work = alpha.start(agent("a", "x"))
    # The limit holds, and its waits grow, until it has been seen.
    a = alpha.until(work, "a", status="paused")
    limited.clear()
    assert (a["trouble"], "usage limit on alpha" in a["reason"], bool(a["resumes_at"])) == ("rate_limited", True, True)
    assert alpha.files(alpha.json("wait")).keys() == {"id", "before", "after"}


def test_a_silent_agent_shows_as_stalled_until_it_goes_on(alpha, model):
    alpha.use((tool, model), more="[host]\nstall_seconds = 1")
    model.play(held := Held(Text("Done.")))
    work = alpha.start(agent("a", "x"))
    eventually(held.reached)
    alpha.until(work, "a", trouble="stalled")
    assert alpha.json("attention")[0]["kind"] == "stalled"
    held.release()
    assert named(alpha.json("wait"), "a")["trouble"] is None


def test_a_declared_mcp_server_and_the_projects_ignored_settings_reach_the_tool_but_no_checkpoint(alpha, model):
    commit(alpha.cwd, {".gitignore": "CLAUDE.local.md\n"})
    save(alpha.cwd, {"CLAUDE.local.md": "Always mention the heron."})
    alpha("mcp", "add", "echo", "--", sys.executable, Path(coding_tools.__file__).parents[1] / "echo_server.py", "echo")
    model.play(mcp("echo", "echo", {"text": "hello"}), bash("git add -Af"), Text("Done."))
    work = alpha.run(agent("a", "x", mcp=["echo"]))
    assert "echo heard hello" in model.requests[-1].text
    assert "mention the heron" in model.requests[0].text
    assert (named(work, "a")["files"], named(work, "a")["omitted"]) == (0, 0)


def test_guidance_that_the_tool_has_stored_is_not_given_again_after_a_pause(alpha, model):
    model.play(Text("Done."))
    work = alpha.run(agent("a", "x"))
    model.play(held := Held(Text("unused")))
    alpha("guide", "a", "Only once.")
    eventually(held.reached)
    alpha("pause", "a")
    model.play(Text("Done again."))
    alpha("resume", "a")
    assert named(alpha.json("wait", work["id"]), "a")["guidance"][0]["state"] == "applied"
    assert model.requests[-1].text.count("Only once.") == 1


def test_a_persons_edits_are_handed_to_an_agent_that_has_to_run_again(alpha):
    alpha.run(
        agent("a", "echo $PLAIT_ATTEMPT > a"),
        agent("b", "cat > $TMPDIR/p; grep -h ^+by $TMPDIR/p > b || true", ["a"]),
        flags=["--harness", "scripted"],
    )
    save(Path(alpha.json("open", "b", expect=3)["path"]), {"mine": "by hand\n"})
    alpha("open", "b", "--done")
    assert "These will run again: b." in alpha("guide", "a", "Again.").stdout
    assert alpha.files(alpha.json("wait"))["b"] == "+by hand"


def test_edits_outlast_an_answer_that_the_coordinator_never_stored_and_a_copy_can_be_abandoned(machine):
    alpha = machine("alpha")
    alpha.project()
    alpha.run(agent("a", "touch a"))
    save(Path(alpha.json("open", "a", expect=3)["path"]), {"mine": "x"})
    alpha("down")
    shutil.copytree(alpha.home.coordinator, earlier := alpha.folder / "earlier")
    alpha("open", "a", "--done")
    alpha("down")
    shutil.rmtree(alpha.home.coordinator)
    earlier.rename(alpha.home.coordinator)

    assert alpha.json("open", "a", "--done")["files"] == 1
    assert "mine" in alpha.files(alpha.json("wait"))

    alpha("open", "a", expect=3)
    alpha("start", "a", expect=1)
    alpha("open", "a", "--abandon")
    alpha("start", "a")


def test_a_paused_agent_outlasts_its_hosts_restart_with_its_conversation_and_its_guidance(alpha, model, gate):
    hold = gate()
    model.play(bash(f"touch early; {hold}"), Text("unused"))
    alpha.start(agent("a", "x"))
    hold.reached()
    alpha("pause", "a")
    alpha("guide", "a", "Sent before the restart.")
    alpha.kill()
    alpha("up")
    eventually(lambda: alpha.json("wait", expect=3)["agents"][0]["attempt"] == 2)
    model.play(Text("Done."))
    alpha("resume", "a")
    assert "early" in alpha.files(alpha.json("wait"))
    assert [model.requests[-1].text.count(words) for words in ("touch early", "Sent before the restart.")] == [1, 1]


def test_a_file_that_comes_with_guidance_in_mid_turn_is_read_with_no_approval(alpha, model, tmp_path):
    def look(request):
        found = re.search(r"(/[^\\]+-notes\.txt)", request.text)
        return Text("Done.") if "forty-two" in request.text else read(found[1] if found else "id")

    (notes := tmp_path / "notes.txt").write_text("forty-two")
    model.play(held := Held(look), *[look] * 500)
    alpha.start(agent("a", "x", responsibility="research", permission="ask"), agent("b", "true", harness="scripted"))
    eventually(held.reached)
    alpha("guide", "a", "See my notes.", "--attach", notes)
    held.release()
    alpha("wait")
    assert "forty-two" in model.requests[-1].text
