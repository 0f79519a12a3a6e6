"""What a round's agents are told of the rounds before it. It is bounded, and holds no transcript."""

from collections.abc import Iterator

from plait_coordinator.rules.hosts import checking
from plait_coordinator.rules.model.attempt import Status
from plait_coordinator.rules.model.round import Agent, Round
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.rounds import rivals
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import MAX_PASSAGE
from plait_proto.words import counted

MAX_BYTES = 300_000
MAX_ROUNDS = 50


def settle(work: Work) -> None:
    """Once, as the round opens, so that all its agents hear the same. The oldest rounds are cut first."""
    round, left = work.round, MAX_BYTES
    round.since = len(work.rounds)
    for earlier in reversed(work.rounds[-MAX_ROUNDS - 1 : -1]):
        answers = [agent.last for agent in speakers(earlier)]
        sizes = [len((earlier.text or "").encode()), *(attempt.size for attempt in answers)]
        left -= sum(min(size, MAX_PASSAGE) for size in sizes)
        if left < 0 and round.since < len(work.rounds):
            return
        round.since -= 1
        round.heard += [attempt.id for attempt in answers]


def passages(work: Work) -> Iterator[pb.Passage]:
    round, heard = work.round, set(work.round.heard)
    if spec := work.planning and work.planning.spec:
        yield pb.Passage(heading="The spec, which a person has approved", text=spec.words())
    if round.since > 1:
        yield pb.Passage(heading=f"[{counted(round.since - 1, 'round')} left out here, to keep this short]")
    for number, earlier in enumerate(work.rounds[round.since - 1 : -1], round.since):
        if earlier.text:
            yield pb.Passage(heading=f"Round {number}: {earlier.by}", text=earlier.text[: MAX_PASSAGE + 1])
        for agent, attempt in earlier.attempts():
            if attempt.id in heard and not agent.carries:
                key = f" ({rivals.key(earlier, agent)})" if agent.duty == "judge" else ""
                yield pb.Passage(heading=f"Round {number}: {agent.name}{key}", note=work.items[attempt.id].report or "")
        if facts := "" if work.room else "\n".join(_facts(work.as_of(number))):
            yield pb.Passage(
                heading=f"Round {number}: decisions, commits and what was left", text=facts[: MAX_PASSAGE + 1]
            )


def speakers(round: Round) -> list[Agent]:
    """A planner is not among them: what counts is what a person made of its proposal."""
    finished = (
        agent for agent in round.agents if agent.status is Status.FINISHED and not (agent.left_out or agent.unheard)
    )
    return [agent for agent in finished if not agent.person and agent.duty not in ("spec", "plan")]


def _facts(work: Work) -> Iterator[str]:
    for run in checking.of_result(work):
        yield from (f"- Left: the check `{step.name}` fails." for step in run.failures)
    for agent in (agent for agent in work.round.agents if not agent.carries and agent.duty not in ("spec", "plan")):
        if agent.left_out:
            yield f"- A person left {agent.name} out."
            continue
        if agent.attempts and (items := work.checkpoints_of(agent.last)):
            yield f"- {agent.name} changed {counted(agent.last.files or 0, 'file')}, in commit {items[0].commit}."
        if agent.status is not Status.FINISHED and not agent.duty:
            yield f"- Left: {agent.name} did not finish. Its brief: {agent.brief[:2000]}"
        yield from (f"- {each.by} told {agent.name}: {each.text[:2000]}" for each in agent.guidance[-10:])
