"""One task given to several agents, of which a person chooses one."""

import random
from datetime import datetime
from string import ascii_uppercase

from plait_coordinator.rules.model.attempt import LIVE, Status
from plait_coordinator.rules.model.fleet import Fleet
from plait_coordinator.rules.model.round import Agent, Duty, Round
from plait_coordinator.rules.model.split import AgentSpec
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import commands
from plait_coordinator.rules.people.staffing import Defaults
from plait_proto.documents import suggest
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.parts import MAX_AGENTS, Part, Responsibility


def contest(work: Work, name: str | None) -> str:
    """By its name, or that of one of its rivals. Default: the only one, or the first that is undecided."""
    round = work.round
    names = list(dict.fromkeys(agent.contest for agent in round.agents if agent.contest))
    if not names:
        raise refused("This round has no rivals.", "Give a step `rivals` in a team file, or use `plait ask --rivals`.")
    if name is None:
        return next((each for each in names if each not in round.winners), names[-1])
    if found := next((each for each in names if each.lower() == name.lower()), None):
        return found
    raise PlaitError(f"There are no rivals for {name[:80]!r}.", suggest(name, names), Kind.NOT_FOUND)


def choose(work: Work, name: str, now: datetime) -> None:
    agent = work.round.agent(name)
    if agent not in work.round.rivals(agent.contest):
        raise refused(f"{agent.name} has no rivals.")
    if agent.status is not Status.FINISHED:
        raise refused(f"{agent.name} has not finished: it is {agent.status}.")
    _win(work, agent, now)


def judge(work: Work, task: str, defaults: Defaults, fleet: Fleet) -> None:
    _weigher(work, task, "judge", defaults, fleet)


def merge(work: Work, task: str, defaults: Defaults, fleet: Fleet, now: datetime) -> None:
    """What it makes of them all is the winner."""
    rivals = {rival.name for rival in work.round.rivals(task)}
    agent = _weigher(work, task, "merge", defaults, fleet)
    for other in (other for other in work.round.agents if rivals.intersection(other.after)):
        other.after.append(agent.name)
    _win(work, agent, now)


def letters(agent: Agent) -> list[str]:
    return list(ascii_uppercase[: len(agent.weighs)])


def ranked(work: Work, judge: Agent, picks: list[str]) -> list[str]:
    """The names behind a judge's letters."""
    names = _behind(work.round, judge)
    return [names[letter] for letter in picks if letter in names]


def key(round: Round, judge: Agent) -> str:
    """Without it, a later round could make nothing of the ranking."""
    return ", ".join(f"{letter} is {name}" for letter, name in _behind(round, judge).items())


def _behind(round: Round, judge: Agent) -> dict[str, str]:
    names = {attempt.id: agent.name for agent, attempt in round.attempts()}
    return {letter: names[id] for letter, id in zip(letters(judge), judge.weighs, strict=True)}


def telltales(work: Work, judge: Agent) -> list[str]:
    found: list[str | None] = []
    for rival in work.round.rivals(judge.contest):
        setups = [word for a in rival.attempts if a.setup for word in (a.setup.tool, a.setup.model)]
        found += [rival.name, rival.persona, rival.harness, rival.model, *setups]
    return sorted(set(filter(None, found)))


def _weigher(work: Work, task: str, duty: Duty, defaults: Defaults, fleet: Fleet) -> Agent:
    rivals = work.round.rivals(task)
    if busy := [agent.name for agent in rivals if agent.status in (Status.WAITING, *LIVE)]:
        raise refused(f"Rivals are still at work: {', '.join(busy)}.", "Wait for them, or stop them.")
    # Before a choice, one that is left out was dropped by a person.
    finished = [a for a in rivals if a.status is Status.FINISHED and not (a.left_out and work.round.competes(a))]
    if len(finished) < 2:
        raise refused("Fewer than two rivals have finished.", "Start one again, or choose the one that has.")
    if sum(agent.contest == task for agent in work.round.agents) >= 2 * MAX_AGENTS:
        raise refused("These rivals have been judged or merged as often as they can be.", "Choose one.")
    part = finished[0].model_dump(include={*Part.model_fields, "limits"}) | {"name": commands.free_name(work, duty)}
    part |= {"responsibility": Responsibility.RESEARCH} if duty == "judge" else {}
    agent = commands.add_duty(work, duty, defaults.under(AgentSpec(**part)), fleet)
    # Seeded, as the rules are pure, by an id that nobody could have aimed at.
    agent.contest, agent.weighs = task, random.Random(agent.id).sample([a.last.id for a in finished], len(finished))
    return agent


def _win(work: Work, winner: Agent, now: datetime) -> None:
    round, task = work.round, winner.contest
    assert task
    for agent in round.agents:
        if (agent.duty, agent.contest) == ("judge", task) and agent.status is not Status.FINISHED:
            commands.stop(work, agent.name, now)
            agent.left_out = True
    if round.winners.get(task) == winner.name and not winner.left_out:
        return
    round.winners[task] = winner.name
    for agent in round.rivals(task):
        agent.left_out = agent is not winner
        if agent.left_out:
            commands.stop(work, agent.name, now)
    for agent in round.rivals(task):  # a writer that was redone builds on the last winner alone
        commands.outdate(round, agent, now)
