"""Where a work's rounds stand, as people see it: its plan, its verifier and its rivals."""

from itertools import zip_longest

from plait_coordinator.rules.hosts import checking
from plait_coordinator.rules.model.attempt import LIVE, Status
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.rounds import planning, rivals, supervising
from plait_coordinator.rules.shown import shapes


def head(work: Work) -> shapes.RoundHead:
    own = {name: getattr(work.round, name) for name in ("kind", "text", "by", "attachments", "since")}
    return shapes.RoundHead(**own, number=len(work.rounds), at=work.round.at or work.created_at)


def contests(work: Work) -> list[shapes.Contest]:
    round, found = work.round, []
    for name in dict.fromkeys(agent.contest for agent in round.agents if agent.contest):
        members = round.rivals(name)
        judges = [
            a for a in round.agents if a.contest == name and a.duty == "judge" and a.current and a.last.conclusion
        ]
        said = judges[-1].last.conclusion if judges else None
        letters = rivals.letters(judges[-1]) if judges else []
        statuses = {agent.status for agent in members if not agent.left_out}
        holds_up = members[0].writer or any(round.downstream(agent) for agent in members)
        found.append(
            shapes.Contest(
                name=name,
                rivals=[agent.name for agent in members],
                winner=round.winners.get(name),
                ranking=said.picks if said else [],
                letters=dict(zip(letters, rivals.ranked(work, judges[-1], letters), strict=True)) if judges else {},
                awaited=name not in round.winners
                and holds_up
                and Status.FINISHED in statuses
                and statuses.isdisjoint([Status.WAITING, *LIVE]),
            )
        )
    return found


def of_planning(work: Work) -> shapes.Planning | None:
    if not work.planning:
        return None
    awaited, count = bool(planning.awaited(work)), len(work.planning.revisions)
    return shapes.Planning(stage=planning.stage(work), awaited=awaited, revisions=count)


def of_supervision(work: Work) -> shapes.Supervision | None:
    if not work.supervision:
        return None
    agent, criteria = supervising.verifier(work), supervising.criteria(work)
    said = agent.last.conclusion if agent and agent.status is Status.FINISHED and checking.result(work) else None
    pairs = zip_longest(criteria, said.met[: len(criteria)] if said else ())
    return shapes.Supervision(
        iteration=supervising.iterations(work),
        decision=said.decision if said else None,
        criteria=[shapes.Criterion(text=text, met=met) for text, met in pairs],
    )
