"""Over random graphs and random orders of events."""

from contextlib import suppress
from functools import partial

from hypothesis import given, settings
from hypothesis import strategies as st

from plait_coordinator.rules.hosts import moving
from plait_coordinator.rules.model.attempt import Status
from plait_coordinator.rules.model.fleet import Presence
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import commands, steering
from plait_coordinator.rules.people.staffing import Defaults
from plait_integration.combining.combine import Writer, combine
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb
from tests.rig.simulation import START, Simulation, spec
from tests.rig.stores import Project

FILES = [{}, {"checks": ["test"], "warnings": {"checks": True}}]


@st.composite
def graphs(draw):
    agents = []
    for number in range(draw(st.integers(2, 8))):
        after = [agent.name for agent in agents if draw(st.integers(0, 2)) == 0]
        responsibility = draw(st.sampled_from(["implement", "test", "review"]))
        host = draw(st.sampled_from([None, "alpha", "beta"]))
        agents.append(spec("abcdefgh"[number], *after, responsibility=responsibility, host=host))
    return draw(st.permutations(agents))


def run_out(run, random):
    while steps := [*run.chores(), *run.endings()]:
        random.choice(steps)()
    return run


def mishaps(run, random):
    name, host = random.choice(run.work.round.agents).name, random.choice(list(run.fleet))
    writers = run.work.round.writers()
    yield partial(run.command, commands.stop, name, START)
    yield partial(run.command, commands.start_again, name, random.random() < 0.5, START)
    yield partial(run.command, commands.leave_out, name, START)
    yield partial(run.presence, host, random.choice(list(Presence)))
    yield partial(run.command, commands.reorder, [a.name for a in random.sample(writers, len(writers))])
    yield partial(run.command, commands.add_agents, [spec("added", name)], Defaults(), run.fleet)
    yield partial(run.command, steering.guide, name, "x", "ann", run.fleet, START)
    yield partial(run.command, moving.begin, name, run.fleet[host])
    for id, (_, order) in run.running.items():
        yield partial(run.roll, order.launch.agent, attempt=id)
    for transfer in run.work.transfers[:1]:
        yield partial(run.report, transfer.receiver, transfer_failed=pb.TransferFailed(transfer_id=transfer.id))
    yield from run.endings(finished=False)
    if run.sent:
        yield partial(run.deliver, *random.choice(run.sent))


@settings(max_examples=40)
@given(graphs(), st.integers(1, 3), st.randoms(use_true_random=True))
def test_no_agent_starts_before_its_dependencies_have_finished_or_runs_twice_at_once(agents, slots, random):
    run = Simulation(*agents, slots=slots, hosts=("alpha", "beta", "gamma"), file=random.choice(FILES))
    lost = set()
    for _ in range(120):
        before = {attempt.id for _, attempt in run.work.round.attempts()}
        steps = [*run.chores(), *run.endings()]
        with suppress(PlaitError):
            random.choice(steps if steps and random.random() < 0.8 else list(mishaps(run, random)))()
        run.work = Work.model_validate_json(run.work.model_dump_json())
        round = run.work.round
        lost |= {a.id for _, a in round.attempts() if run.fleet[a.host].presence is Presence.LOST}
        for agent, attempt in round.attempts():
            if (
                attempt.live
                or attempt.id not in before
                or (attempt is agent.current and agent.status is Status.FINISHED)
            ):
                upstream = round.upstream(agent)
                assert all(other.status is Status.FINISHED for other in upstream) or agent.left_out
                assert set(attempt.inputs) == {o.attempts[-1].id for o in upstream if o.attempts} or agent.left_out
        # Only a host that was silent past its lease can still be running an attempt that has been replaced.
        names = [order.launch.agent for id, (_, order) in run.running.items() if id not in lost]
        assert len(names) == len(set(names))
        assert all(sum(host == each for host, _ in run.running.values()) <= slots for each in run.fleet)

    # Whatever happened, starting the agents again is enough to reach a result.
    for host in run.fleet:
        run.presence(host, Presence.ONLINE)
    run.command(commands.retry)
    for agent in run_out(run, random).work.round.in_order():
        if agent.status in (Status.FAILED, Status.STOPPED) and not agent.left_out:
            run.command(commands.start_again, agent.name, False, START)
    view = run_out(run, random).view
    assert view.status == "combined"
    assert view.result.commit == ("+".join(f"{w.name}{len(w.attempts)}" for w in run.work.round.writers()) or "base")
    assert all(set(item.holders) == set(run.fleet) for item in run.work.items.values() if item.kept)
    assert not run.work.transfers
    assert not any(agent.move and agent.move.state == "moving" for agent in view.agents)
    assert all(g.state != "pending" or a.left_out for a in view.agents for g in a.guidance)


class RealGit:
    """Each writer adds a file that lists what it saw, and edits one line of a shared file."""

    def __init__(self, folder, lines):
        self.project, self.lines = Project(folder, {"shared": "".join(f"{n}\n" for n in range(48))}), lines
        self.base = self.project.base

    def checkpoint(self, launch, fence):
        text = self.project.store.git.text("show", f"{launch.start}:shared").split("\n")
        text[self.lines[launch.agent] * 3] += launch.agent
        seen = self.project.store.git.text("ls-tree", "--name-only", launch.start)
        return self.project.writer(
            launch.agent, {launch.agent: seen, "shared": "\n".join(text) + "\n"}, launch.start
        ).commit

    def combine(self, order):
        writers = [Writer(writer.agent, writer.start, writer.item.commit) for writer in order.writers]
        done = combine(self.project.store, self.base, writers)
        report = pb.Combined(item={"id": order.combination_id, "commit": done.commit}, combined=done.combined)
        if done.conflict:
            report.conflict_agent, report.conflict_count = done.conflict.agent, len(done.conflict.files)
        return report


@settings(max_examples=15)
@given(graphs(), st.lists(st.integers(0, 15), min_size=8, max_size=8), st.randoms(use_true_random=True))
def test_the_combined_tree_or_the_conflict_does_not_depend_on_who_finished_first(
    tmp_path_factory, agents, lines, random
):
    git = RealGit(tmp_path_factory.mktemp("git"), dict(zip("abcdefgh", lines, strict=True)))
    first, second = (run_out(Simulation(*agents, git=git), random).view.result for _ in range(2))
    # A conflict's id counts the combinations before it.
    assert first.model_dump(exclude={"conflict": {"id"}}) == second.model_dump(exclude={"conflict": {"id"}})
    assert first.status in ("combined", "conflict")
