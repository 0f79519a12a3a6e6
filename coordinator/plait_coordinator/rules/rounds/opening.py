"""Ending a round and opening the next, which builds on it."""

from collections.abc import Collection
from datetime import datetime

from plait_coordinator.rules.hosts import checking, rolling
from plait_coordinator.rules.model.attempt import Attempt, Status
from plait_coordinator.rules.model.fleet import Fleet
from plait_coordinator.rules.model.round import Agent, Combination, Round, RoundKind
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import commands
from plait_coordinator.rules.rounds import history
from plait_proto.errors import refused
from plait_proto.ids import Commit, ItemId
from plait_proto.parts import Responsibility

MAX_ROUNDS = 500


def require_rest(work: Work) -> None:
    round = work.round
    busy = [a.name for a in round.agents if (a.current and a.current.live) or (a.ready and not a.blocked)]
    if busy or any(each.status == "combining" for each in round.combinations):
        stop = f", or stop it with `plait stop {work.id}/{busy[0]}`" if busy else ""
        raise refused(f"This round is still going on ({', '.join(busy) or 'combining'}).", f"Wait for it{stop}.")
    # The folder of a conflict that was settled in another way has nothing left to finish.
    if round.editing or (round.opened and (combination := round.integration()) and combination.conflict):
        raise refused(
            "A person has files of this round open.", f"Finish with them first: see `plait status {work.id}`."
        )


def open_round(
    work: Work,
    kind: RoundKind,
    text: str | None,
    by: str | None,
    now: datetime,
    source: int | None = None,
    fleet: Fleet | None = None,
) -> None:
    """It starts from the result of `source`, by default the last round. If that has none, from each writer's files.

    Round 0 is the base. With `fleet`, files that only a lost host has give way to the newest that got away.
    """
    if len(work.rounds) >= MAX_ROUNDS:
        raise refused(f"This work has {MAX_ROUNDS} rounds, which is the limit.", "Start another.")
    old, applied = work.round, work.applied
    if not old.agents and len(work.rounds) == 1:
        old.kind, old.text, old.by, old.at = kind, text, by, now
        return
    old.outcome = combination.id if (combination := checking.combined(work)) else None
    new = Round(base=old.base, uncommitted=old.uncommitted, kind=kind, text=text, by=by, at=now)
    if source != 0:
        _carry(work, work.as_of(source or len(work.rounds)), new, fleet)
    commands.stop_all(work, now)
    for _, attempt in old.attempts():
        attempt.attached = []
    old.heard, old.runs = [], [run for run in old.runs if run.ended]
    work.rounds.append(new)
    history.settle(work)
    work.applied_to = work.state_of_writers if applied and source is None else None


def _carry(work: Work, before: Work, new: Round, fleet: Fleet | None) -> None:
    round, number = before.round, len(before.rounds)
    new.agents = [agent.model_copy(deep=True) for agent in round.agents if agent.is_target and not agent.left_out]
    if not (combination := checking.combined(before)):
        for agent in round.writers():
            if not (agent.is_target or agent.stale) and agent.attempts and (id := _files(before, agent.last, fleet)):
                after = [each.name for each in new.agents if each.name in round.ancestors(agent)]
                attempt = agent.last.model_copy(update={"id": id})
                new.agents.append(_stand_in(work, agent.name, after, agent.carries or number, attempt))
        new.resolutions = list(round.resolutions)
    elif own := [agent for agent in round.writers() if not agent.is_target]:
        inputs, after = [each.last.id for each in new.agents], [each.name for each in new.agents]
        last = own[-1].last
        changes = {"id": combination.id, "start": before.base_item, "inputs": inputs, "files": combination.files}
        # A round that only talked passes on what it was given.
        carries = own[0].carries if last.id == combination.id and own[0].carries else number
        name = commands.free_name(before, f"round-{carries}") if carries == number else own[0].name
        new.agents.append(_stand_in(work, name, after, carries, last.model_copy(update=changes)))
        # It is that very commit, so no host has to make it, and its checks and approvals hold.
        writers = [*inputs, combination.id]
        steps = [commit for id in writers if (commit := work.commit(id))]
        made = {"writers": writers, "resolutions": [], "combined": [*after, name], "steps": steps}
        new.combinations = [combination.model_copy(update=made)]
        new.runs = [run for run in checking.of_result(before) if run.ended]


def _files(work: Work, attempt: Attempt, fleet: Fleet | None) -> ItemId | None:
    """One that left nothing of its own passes on what it was given."""
    newest = next((item.id for item in work.checkpoints_of(attempt)), None)
    return (rolling.saved(work, attempt, fleet) if fleet else newest) or attempt.resume


def make_way(work: Work, names: Collection[str]) -> None:
    """Free these names, in lower case, of the writers that were carried over: a team file can then be used again."""
    carried = [] if work.round.combinations else work.round.agents
    for agent in [agent for agent in carried if agent.carries and agent.name.lower() in names]:
        old, agent.name = agent.name, commands.free_name(work, f"{agent.name[:28]}-round-{agent.carries}", names)
        for other in carried:
            other.after = [agent.name if name == old else name for name in other.after]


def _stand_in(work: Work, name: str, after: list[str], carries: int, like: Attempt) -> Agent:
    person, kept = f"round {carries}", {"id", "host", "host_name", "inputs", "start", "files", "started_at", "ended_at"}
    attempt = Attempt(**like.model_dump(include=kept), number=1, person=person, status=Status.FINISHED, released=True)
    return Agent(
        id=work.new_id("a"),
        name=name,
        responsibility=Responsibility.IMPLEMENT,
        brief=f"Changes from round {carries}.",
        after=after,
        person=person,
        carries=carries,
        attempts=[attempt],
        next=None,
    )


def parts(work: Work, combination: Combination) -> list[tuple[Agent, Commit]]:
    """Its steps, with those of the earlier rounds in place of what stands for them."""
    found: list[tuple[Agent, Commit]] = []
    while True:
        steps = [(work.round.agent(name), commit) for name, commit in work.steps(combination)]
        first, commit = steps[0] if steps else (None, None)
        earlier = work.as_of(first.carries) if first and first.carries else None
        made = earlier and earlier.base == work.base and checking.combined(earlier)
        if not (earlier and made and work.commit(made.id) == commit):
            return steps + found
        found, work, combination = steps[1:] + found, earlier, made
