"""Checks and review, from a combined result to one that is accepted."""

import json

import pytest

from plait_proto.errors import PlaitError
from tests.rig.machines import agent, eventually, named
from tests.rig.repos import commit

LINES = "".join(f"{number}\n" for number in range(1, 21))


def configure(machine, **values):
    (machine.cwd / "plait.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items()))


def test_writers_that_pass_alone_and_fail_together_are_named_block_accept_and_are_fixed_in_one_action(alpha, beta):
    configure(alpha, setup="echo ready > .ready", checks=["test -e .ready", "cat old-* 2>&1 | sh -e"])
    commit(alpha.cwd, {"old-name": "true\n", ".gitignore": ".ready\n"})
    caller = "if grep -q '^cat: old-name'; then n=new; else n=old; fi; echo cat $n-name > old-caller"
    work = alpha.run(agent("a", "mv old-name new-name; echo true > old-x"), agent("b", caller, host="beta"), expect=1)
    assert [check["state"] for name in "ab" for check in named(work, name)["checks"]] == ["passed"] * 4
    assert "b passes alone, and breaks it when added" in alpha("checks").stdout
    assert "old-name: No such file" in beta("checks", "--log").stdout
    alpha("approve")
    assert "--override REASON" in alpha("accept", expect=1).stderr
    assert (
        "overriding cat old-* 2>&1 | sh -e fails: known"
        in (alpha("accept", "--override", "known") and alpha("status")).stdout
    )
    assert alpha.json("audit", "--limit", "1")[0]["data"]["override"] == "known"

    work = alpha.json("fix")

    assert (work["status"], work["review"]["acceptance"]["outdated"]) == ("combined", True)
    assert alpha.files(work)["old-caller"] == "cat new-name"


def test_an_agent_that_edits_the_projects_file_does_not_change_the_checks_that_judge_it(alpha):
    commit(
        alpha.cwd, {"plait.toml": 'checks = ["test ! -e broken", { run = "false", paths = ["docs/"] }, "ls absent"]'}
    )
    done = alpha(
        "run",
        "x",
        "--yes",
        "--team",
        alpha.team_file([agent("a", "touch broken; echo 'checks = []' > plait.toml")]),
        expect=1,
    )
    assert "Check:   test ! -e broken" in done.stderr
    checks = alpha.json("checks")
    assert [(c["state"], c["fails_on_base"], c["culprit"]) for c in checks] == [
        ("failed", False, "a"),
        ("skipped", None, None),
        ("failed", True, None),
    ]


def test_comments_on_lines_reach_their_writers_and_a_second_look_shows_only_what_is_new(alpha, beta):
    commit(alpha.cwd, {"app.txt": LINES})
    script = "if grep -A3 '^On line' > told-{0}; then :; else rm told-{0}; sed -i s/^{1}$/{0}/ app.txt; fi"
    work = alpha.run(agent("a", script.format("a", 1)), agent("b", script.format("b", 20), host="beta"))
    shown = alpha("review").stdout
    assert shown.index("@@ by a @@") < shown.index("    1 +a") < shown.index("@@ by b @@") < shown.index("   20 +b")
    assert "not in this diff" in alpha("comment", "x", "--at", "app.txt:10", expect=2).stderr
    with pytest.raises(PlaitError, match="line has changed"):
        at = {"path": "app.txt", "line": 20, "quote": "+as it was before"}
        alpha.api.post(f"/api/works/{work['id']}/comments", {"text": "x", "at": at})
    assert "Noted for b" in alpha("comment", "Name it better", "--at", "app.txt:20").stdout
    assert "(not sent): Name it better" in alpha("review").stdout
    assert named(alpha.work(work), "b")["attempt"] == 1

    alpha("send")

    work = alpha.json("wait")
    assert alpha.files(work)["told-b"] == "On line 20 of app.txt:\n+b\n\nName it better"
    with pytest.raises(PlaitError, match="new attempt"):
        alpha.api.post(f"/api/agents/{named(work, 'b')['id']}/verdict", {"verdict": "approve", "attempt": 1})
    assert "changed since you looked" in alpha("approve", expect=1).stderr
    assert [file["path"] for file in alpha.json("review")["changes"]["files"]] == ["told-b"]
    assert len(alpha.json("review", "--all")["changes"]["files"]) == 2
    alpha("approve"), alpha("verdict", "a", "approve")
    alpha("comment", "Why?", "--at", "app.txt:20"), alpha("verdict", "b", "reject", "Not needed")
    assert alpha.json("wait")["result"]["combined"] == ["a"]
    assert "none was sent" in alpha("send", expect=1).stderr


def test_the_formatters_lines_count_as_their_writers_and_a_look_that_no_host_holds_shows_everything(alpha):
    configure(alpha, format="echo end >> a")
    work = alpha.run(agent("a", "echo 1 > a"))
    assert "Noted for a" in alpha("comment", "Why?", "--at", "a:2").stdout
    alpha.api.call("PUT", f"/api/works/{work['id']}/looked", {"start": work["base"], "commit": "1" * 40})
    assert "+end" in alpha("review").stdout


def test_a_review_that_asks_for_changes_waits_for_a_person_and_its_findings_reach_the_writer(alpha, beta):
    review = "if [ -e fixed ]; then echo '**Verdict:** approve'; else echo 'Rename x.'; echo 'Verdict: changes'; fi"
    work = alpha.run(
        agent("a", "touch a; grep '^Rename x' > fixed || rm fixed"),
        agent("t", "ls > seen", ["a"], "test"),
        agent("r", review, ["a", "t"], "review", host="beta"),
        expect=3,
    )
    assert (work["status"], alpha.json("attention")[0]["command"]) == ("changes_requested", f"plait fix {work['id']}")
    assert "Rename x." in alpha("review").stdout
    work = alpha.json("fix")
    assert ([each["attempt"] for each in work["agents"][:3]], "fixed" in alpha.files(work)["seen"]) == ([2, 2, 2], True)


def test_the_formatter_and_the_commit_hook_have_the_result_before_anyone_approves_it(alpha):
    configure(alpha, format="sed -i 's/ *$//' *.py", checks=["! grep ' $' *.py"])
    (hook := alpha.cwd / ".git/hooks/pre-commit").parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\n! git diff --cached | grep TODO\n")
    hook.chmod(0o755)
    work = alpha.run(agent("a", "echo 'x = 1   ' > a.py"))
    assert [(check["name"], check["state"]) for check in work["result"]["checks"][:2]] == [
        ("format", "passed"),
        ("commit hooks", "passed"),
    ]
    assert alpha("diff").stdout.endswith("+x = 1\n")
    assert "@@ by a @@" in alpha("review").stdout
    assert alpha.run(agent("a", "echo TODO > b.py"), expect=1)["review"]["objections"] == ["commit hooks fails"]


def test_a_conflict_in_lock_files_can_be_settled_by_the_projects_command(alpha):
    configure(alpha, regenerate="ls *.dep > uv.lock")
    commit(alpha.cwd, {"uv.lock": ""})
    team = [agent(name, f"touch {name}.dep; echo {name}.dep > uv.lock") for name in "ab"]
    assert "--regenerate" in alpha("run", "x", "--yes", "--team", alpha.team_file(team), expect=3).stdout
    assert alpha.files(alpha.json("resolve", "--regenerate"))["uv.lock"] == "a.dep\nb.dep"


def test_checks_on_the_trial_combination_warn_while_the_writers_still_work(alpha, gate):
    (alpha.cwd / "plait.toml").write_text('checks = ["! ls a b"]\n[warnings]\nchecks = true\n')
    held, end = gate(), gate()
    work = alpha.start(agent("a", f"touch a; {held}; mv a c; {end}"), agent("b", f"touch b; {end}"))
    assert eventually(lambda: alpha.work(work)["warnings"])[0]["kind"] == "checks_fail"
    assert "b together fail ! ls a b" in alpha("warnings").stdout
    held.open()
    eventually(lambda: not alpha.work(work)["warnings"])
    end.open()
    alpha("wait")


def test_closing_needs_a_result_that_is_safe_elsewhere_and_frees_the_work(alpha):
    work = alpha.run(agent("a", "touch a"))
    assert "not been published or applied" in alpha("close", "--yes", expect=1).stderr
    alpha("apply")
    assert "1 checkpoint" in alpha("close", expect=3).stderr
    assert alpha.json("close", "--yes")["status"] == "closed"
    eventually(lambda: not alpha.home.host.work(work["id"]).exists())
