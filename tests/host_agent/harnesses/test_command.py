import asyncio
import tracemalloc

import psutil
import pytest

from plait_host_agent.harnesses.base import DETAIL_LIMIT
from plait_host_agent.running.transcript import CUT, LIMIT
from tests.rig.agents import harness, is_running, shell, until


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


async def test_a_child_that_holds_the_pipes_does_not_hold_up_the_result(attempt):
    outcome = await attempt.run(shell("sleep 600 & echo $! >child; echo done"))
    assert (outcome.finished, outcome.report) == (True, "done")
    assert not is_running(*attempt.lines("child"))


async def test_output_that_a_filter_passes_on_after_the_exit_is_kept(attempt, monkeypatch):
    monkeypatch.setattr("plait_host_agent.running.processes.PIPE_GRACE", 30)
    tool = harness("tool", command=["bash", "-c", "exec > >(sleep 0.1; cat); echo late"])
    assert (await attempt.run(tool)).report == "late"


async def test_floods_and_invalid_text_take_bounded_memory_and_keep_the_end(attempt):
    flood = r"head -c 40000000 /dev/zero | tr '\0' x"
    tracemalloc.start()
    try:
        outcome = await attempt.run(shell(rf"{flood} >&2; {flood}; printf '\377 the end'; exit 1", LC_ALL="C"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * LIMIT
    assert outcome.report.startswith(CUT) and outcome.report.endswith("x\ufffd the end")
    assert outcome.detail == CUT + "x" * DETAIL_LIMIT
    assert attempt.log.startswith(CUT) and attempt.log.endswith("the end")


async def test_a_script_of_the_project_is_taken_from_the_copy(attempt):
    (attempt.copy / "agent").write_text('#!/bin/sh\necho "$@"')
    (attempt.copy / "agent").chmod(0o755)
    tool = harness("tool", command=["./agent", "$(a)", "b  c"])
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
