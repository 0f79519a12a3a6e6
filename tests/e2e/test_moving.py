"""An agent goes to another host, and hosts share out their slots."""

from contextlib import ExitStack

import pytest

from tests.rig import coding_tools
from tests.rig.machines import SCRIPTED, agent, eventually, named
from tests.rig.model import ScriptedModel, Text, bash


@pytest.mark.parametrize(("name", "remembers"), [("claude", True), ("codex", True), ("hermes", False)])
def test_a_real_tool_moves_mid_run_with_its_files_and_its_conversation_or_a_summary(machine, name, remembers):
    tool = coding_tools.fetched(name)
    before = [bash("echo $((6 * 7))nd-answer; echo half > made"), bash("touch waiting; sleep 1000")]
    with ExitStack() as stack:
        first = stack.enter_context(ScriptedModel(tool.dialect, lambda _: before))
        second = stack.enter_context(ScriptedModel(tool.dialect, lambda _: [bash("echo rest >> made"), Text("Done.")]))
        alpha, beta = machine("alpha"), machine("beta")
        alpha.use((tool, first))
        beta.use((tool, second))
        alpha("up", "--name", "alpha")
        beta.join(alpha)
        beta.clone(alpha.project())
        work = alpha.start(agent("a", "x", harness=name))
        eventually(lambda: any((copy / "waiting").exists() for copy in alpha.copies(work)))

        assert "Moved a to beta" in alpha("move", "a", "beta").stdout

        work = alpha.json("wait")
    assert alpha.files(work)["made"] == "half\nrest"
    arrived = second.requests[0]
    assert (not arrived.fresh, "42nd-answer" in arrived.text) == (remembers, remembers)
    assert ("What it said and did last" in arrived.text) != remembers
    assert not any(b"42nd-answer" in path.read_bytes() for path in alpha.home.coordinator.glob("plait.db*"))


def test_a_moved_command_runs_again_on_the_moved_files(alpha, beta, gate):
    work = alpha.start(agent("a", f"echo $PLAIT_ATTEMPT >> a; [ $PLAIT_ATTEMPT = 2 ] || {{ {(held := gate())}; }}"))
    held.reached()
    assert "is on alpha already" in alpha("move", "a", "alpha", expect=2).stderr
    assert "+1" in eventually(lambda: beta("diff", "--agent", "a", expect=None).stdout)

    moved = alpha.json("move", "a", "Beta")

    assert (moved["host"], moved["attempts"][0]["reason"]) == ("beta", "it moved to beta")
    assert alpha.files(alpha.json("wait", work["id"]))["a"] == "1\n2"
    assert "nothing to move" in alpha("move", "a", "alpha", expect=1).stderr


def test_an_agent_whose_edits_cannot_travel_goes_on_where_it_was(alpha, beta, gate):
    script = f"truncate -s 3G app.txt; echo 1 > a; {(held := gate())}; rm app.txt; echo 2 >> a"
    work = alpha.start(agent("a", script))
    held.reached()
    alpha.until(work, "a", status="running")

    assert "a did not move: 1 edit cannot travel" in alpha("move", "a", "beta", expect=1).stderr

    held.open()
    work = alpha.json("wait")
    assert (named(work, "a")["attempt"], alpha.files(work)["a"]) == (1, "1\n2")


def test_eight_servers_on_a_host_for_three_take_turns_each_with_its_own_ports_and_temporary_folder(machine, gate):
    alpha = machine("alpha", config=SCRIPTED + "[host]\nmax_agents = 3\n")
    alpha.project()
    serve = "perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => $ENV{PORT}, Listen => 1) or die;"
    gates = [gate() for _ in range(8)]
    work = alpha.start(
        *(
            agent(f"a{n}", f'echo $PLAIT_PORTS $TMPDIR > a{n}; {serve} system @ARGV\' sh -c "{held}"')
            for n, held in enumerate(gates)
        )
    )
    for held in gates[:3]:
        held.reached()
    assert [each["reason"] for each in alpha.work(work)["agents"][3:8]] == [
        f"queued: no free slot on {work['origin']}"
    ] * 5
    for held in gates:
        held.open()

    work = alpha.json("wait")

    given = [alpha.files(work)[f"a{n}"].split() for n in range(3)]
    ports = [
        port for span, _ in given for first, last in [map(int, span.split("-"))] for port in range(first, last + 1)
    ]
    assert (len(set(ports)), len({temp for _, temp in given})) == (30, 3)
    spans = [(each["attempts"][0]["started_at"], each["attempts"][0]["ended_at"]) for each in work["agents"][:8]]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) == 3
