import asyncio
import tracemalloc

import psutil
import pytest

from plait_host_agent.harnesses.base import DETAIL_LIMIT, REPORT_LIMIT
from plait_host_agent.harnesses.listener import Usage
from plait_host_agent.harnesses.streams import CUT
from tests.rig.agents import command, is_running, shell, until
from tests.rig.repos import git, make_repo


async def test_stdout_is_the_report_and_both_streams_are_in_the_transcript(attempt):
    outcome = await attempt.run(shell("cat /dev/stdin >/dev/stdout; echo aside >/dev/stderr"))
    assert (outcome.finished, outcome.report) == (True, "Do it.")
    assert "Do it." in attempt.log and "aside" in attempt.log


@pytest.mark.parametrize("script", ["true", "exec <&-; sleep 0.1", "head -c 1 >/dev/null"])
async def test_a_command_need_not_read_its_prompt_or_print_anything(attempt, script):
    outcome = await attempt.run(shell(script), prompt="x" * 300_000)
    assert (outcome.finished, outcome.report) == (True, "")


@pytest.mark.parametrize(
    ("end", "reason"), [("exit 3", "exited with status 3"), ("kill -9 $$", "was ended by signal 9")]
)
async def test_a_failure_keeps_the_commands_words_apart_from_the_reason(attempt, end, reason):
    outcome = await attempt.run(shell(f"echo so far; echo cannot open a.py >&2; {end}"))
    assert (outcome.finished, outcome.reason) == (False, reason)
    assert (outcome.detail, outcome.report) == ("cannot open a.py", "so far")


async def test_a_command_tells_its_usage_and_waits_to_be_cleared(attempt):
    lines = '{"input_tokens": 7}', '{"output_tokens": 1.5}', '{"cost_usd": 0.5, "last": true}'
    script = '; read -r _ <"$PLAIT_CLEARED"; touch on; '.join(f"echo '{line}' >\"$PLAIT_USAGE\"" for line in lines)
    notes = attempt.notes
    notes.allowed = 1
    async with attempt.running(shell(script)) as reach:
        await reach(lambda: notes.held)
        assert not (attempt.copy / "on").exists()
        notes.allowed = 2
        assert (await attempt.turn).finished
    assert notes.usages == [Usage(input_tokens=7), Usage(cost_usd=0.5)]
    assert "Passed over a line of usage" in attempt.log


async def test_a_child_that_holds_the_pipes_does_not_hold_up_the_result(attempt):
    outcome = await attempt.run(shell("sleep 600 & echo $! >child; echo done"))
    assert (outcome.finished, outcome.report) == (True, "done")
    assert not is_running(*attempt.lines("child"))


async def test_output_that_a_filter_passes_on_after_the_exit_is_kept(attempt, monkeypatch):
    monkeypatch.setattr("plait_host_agent.processes.PIPE_GRACE", 30)
    tool = command("bash", "-c", "exec > >(sleep 0.1; cat); echo late")
    assert (await attempt.run(tool)).report == "late"


async def test_floods_and_invalid_text_take_bounded_memory_and_keep_the_end(attempt):
    flood = r"head -c 40000000 /dev/zero | tr '\0' x"
    attempt.notes.stream = lambda kind, text: None
    tracemalloc.start()
    try:
        outcome = await attempt.run(shell(rf"{flood} >&2; {flood}; printf '\377 the end'; exit 1", LC_ALL="C"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 16 << 20
    assert outcome.report.startswith(CUT) and outcome.report.endswith("x\ufffd the end")
    assert outcome.detail == CUT + "x" * DETAIL_LIMIT


async def test_a_script_of_the_project_is_taken_from_the_copy(attempt):
    (attempt.copy / "agent").write_text('#!/bin/sh\necho "$@"')
    (attempt.copy / "agent").chmod(0o755)
    tool = command("./agent", "$(a)", "b  c")
    assert (await tool.probe()).ready
    assert (await attempt.run(tool)).report == "$(a) b  c"


async def test_a_stopped_agent_may_tidy_up_and_its_last_words_are_kept(attempt):
    tool = shell("trap 'echo bye; exit' TERM; touch started; while :; do sleep 1; done")
    running = asyncio.create_task(attempt.run(tool))
    await until((attempt.copy / "started").exists)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert "bye" in attempt.log


async def test_many_agents_run_at_once_and_leave_no_open_files(attempt):
    before = psutil.Process().num_fds()
    tool = shell('touch "in-$PLAIT_AGENT"; until set -- in-*; [ $# = 12 ]; do sleep 0.05; done; cat')
    names = [str(number) for number in range(12)]
    runs = (attempt.run(tool, agent=name, prompt=name, marker=attempt.task.marker + name) for name in names)
    assert [outcome.report for outcome in await asyncio.gather(*runs)] == names
    assert psutil.Process().num_fds() <= before


async def test_a_long_prompt_arrives_exactly_and_a_long_report_keeps_its_end(attempt):
    prompt = "--help " + "'a' \"b\" $(touch run) é\n" * 15_000 + "end"
    outcome = await attempt.run(shell("cat >prompt; cat prompt"), prompt=prompt)
    assert (attempt.copy / "prompt").read_text() == prompt
    assert outcome.report == CUT + prompt[-REPORT_LIMIT:]


async def test_it_is_told_who_it_is_and_nothing_that_leads_back_to_the_daemon(attempt, monkeypatch):
    withheld = ["OLDPWD", "GIT_DIR", "PLAIT_HOME", "PLAIT_TOKEN", "GRPC_TRACE", "CLAUDECODE", "OPENAI_API_KEY"]
    for name in withheld:
        monkeypatch.setenv(name, "/canary")
    monkeypatch.setenv("EDITOR", "ed")
    report = (await attempt.run(shell("env", CONFIGURED="yes"), model="large", effort="low")).report
    assert "/canary" not in report
    task = attempt.task
    expected = {"PWD": task.copy, "TMPDIR": task.temp, "PLAIT_BRIEF_FILE": task.brief_file, "PLAIT_RUN": task.marker}
    expected |= {"PLAIT_AGENT": "api", "PLAIT_ATTEMPT": 2, "PLAIT_MODEL": "large", "PLAIT_EFFORT": "low"}
    expected |= {"EDITOR": "ed", "CONFIGURED": "yes"}
    assert {f"{name}={value}" for name, value in expected.items()} <= set(report.splitlines())


async def test_git_finds_no_repository_above_a_copy_that_lost_its_own(attempt):
    make_repo(attempt.folder / "outer").joinpath(".git").rename(attempt.folder / ".git")
    (attempt.copy / ".git").rename(attempt.folder / "removed")
    await attempt.run(shell("git branch leaked"))
    assert "not a git repository" in attempt.log
    assert git(attempt.folder, "branch", "--list", "leaked") == ""


async def test_a_missing_copy_fails_and_nothing_runs_elsewhere(attempt):
    outcome = await attempt.run(shell(f"touch {attempt.folder}/ran"), copy=attempt.folder / "gone")
    assert (outcome.finished, outcome.reason) == (False, "its working folder is gone")
    assert not (attempt.folder / "ran").exists()


async def test_a_missing_program_is_named_with_the_path_searched(attempt):
    tool = command("no-such-tool")
    probe, outcome = await tool.probe(), await attempt.run(tool)
    assert not probe.ready and "Install it" in probe.problem
    assert (outcome.finished, outcome.reason) == (False, "its program was not found")
    for words in (probe.problem, outcome.detail, attempt.log):
        assert "no-such-tool" in words and str(attempt.folder / "bin") in words
