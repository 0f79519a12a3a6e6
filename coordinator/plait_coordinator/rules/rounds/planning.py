"""From a goal to a split: a planner proposes, and nothing writes until a person has approved."""

from collections.abc import Sequence
from datetime import datetime

from plait_coordinator.rules.model.attempt import LIVE, Status
from plait_coordinator.rules.model.fleet import Fleet
from plait_coordinator.rules.model.planning import Planning, Revision, Stage
from plait_coordinator.rules.model.split import AgentSpec
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import commands
from plait_coordinator.rules.people.staffing import Defaults
from plait_coordinator.rules.rounds import opening, supervising
from plait_proto.answers import MAX_CRITERIA, Spec, part_in_words
from plait_proto.errors import invalid, refused
from plait_proto.parts import Part, Responsibility, validated
from plait_proto.v1 import host_pb2 as pb

PLANNER = "planner"
MAX_REVISIONS = 100
_BRIEFS = {
    "spec": "Study the repository, and write a spec for the request.",
    "plan": "Study the repository, and split the request among agents.",
}


def begin(work: Work, stage: Stage, fleet: Fleet, now: datetime) -> None:
    opening.open_round(work, stage, None, None, now)
    spec = AgentSpec(name=PLANNER, responsibility=Responsibility.RESEARCH, brief=_BRIEFS[stage])
    commands.add_duty(work, stage, Defaults(require(work).planner).under(spec), fleet)


def require(work: Work) -> Planning:
    if not work.planning:
        raise refused(f"The work {work.id} has no plan.", 'Have one proposed with `plait plan "REQUEST"`.')
    return work.planning


def stage(work: Work) -> Stage | None:
    return work.round.kind if work.round.kind in ("spec", "plan") and not work.discarded else None


def awaited(work: Work) -> Revision | None:
    """The one that a person can approve now."""
    if not (work.planning and work.planning.revisions and (kind := stage(work))):
        return None
    latest, status = work.planning.revisions[-1], work.round.agent(PLANNER).status
    return latest if latest.kind == kind and status not in (Status.WAITING, *LIVE) else None


def duty(work: Work) -> pb.Duty:
    """A planner that is asked again has to know what a person made of its proposal, or it would undo that."""
    asked = pb.Duty(kind=work.round.kind)
    for latest in require(work).revisions[-1:]:
        if latest.kind == asked.kind and not latest.note:
            text = latest.spec.words() if latest.spec else "".join(map(part_in_words, latest.agents or ()))
            asked.findings.add(heading=f"A person has edited the {latest.kind}. Go on from this", text=text)
    return asked


def with_settings(work: Work, number: int, parts: Sequence[Part]) -> list[AgentSpec]:
    """A planner's revision, with all that it has no say in as a person last set it for agents of these names."""
    edits = [each.agents for each in require(work).revisions[: number - 1] if each.agents and not each.note]
    given = {agent.name.lower(): dict(agent) for edit in edits[-1:] for agent in edit}
    return [AgentSpec(**given.get(part.name.lower(), {}) | dict(part)) for part in parts]


def advance(work: Work, now: datetime) -> None:
    if work.planning and (kind := stage(work)) and (agent := work.round.agent(PLANNER)).status is Status.FINISHED:
        revisions = work.planning.revisions
        if all(each.note != agent.last.id for each in revisions):
            revisions.append(Revision(number=len(revisions) + 1, kind=kind, by=PLANNER, at=now, note=agent.last.id))


def revise(
    work: Work, seen: int, spec: Spec | None, agents: Sequence[AgentSpec] | None, by: str, now: datetime
) -> None:
    kind, revisions = _current(work, seen), require(work).revisions
    if (spec is None, agents is None) != (kind == "plan", kind == "spec"):
        raise invalid(f"It is the {kind} that waits for approval.", f"Give `{'spec' if kind == 'spec' else 'agents'}`.")
    if len(revisions) >= MAX_REVISIONS:
        raise refused(f"This work has {MAX_REVISIONS} revisions, which is the limit.")
    split = None if agents is None else validated(agents)
    revisions.append(Revision(number=len(revisions) + 1, kind=kind, by=by, at=now, spec=spec, agents=split))


def approve(work: Work, shown: Revision, defaults: Defaults, by: str, fleet: Fleet, now: datetime) -> None:
    """`shown` has its content, wherever that was held."""
    kind = _current(work, shown.number)
    if shown.kind != kind:
        raise refused(f"There is no {kind} to approve yet.", f"See `plait status {work.id}`.")
    require(work).revisions[-1] = shown.model_copy(update={"approved_by": by, "approved_at": now})
    if kind == "spec":
        if (count := len(supervising.criteria(work))) > MAX_CRITERIA:
            message = f"With those that were given, that makes {count} criteria, and the limit is {MAX_CRITERIA}."
            raise refused(message, f"Take some out with `plait revise {work.id}`.")
        return begin(work, "plan", fleet, now)
    opening.open_round(work, "split", None, by, now)
    return supervising.staff(work, shown.agents or (), defaults, fleet)


def _current(work: Work, seen: int) -> Stage:
    revisions = require(work).revisions
    if not (kind := stage(work)):
        raise refused("Its plan has been approved already.", f"See `plait status {work.id}`.")
    opening.require_rest(work)
    if seen != len(revisions):
        raise refused(f"The {kind} has changed since you looked.", f"See `plait revisions {work.id}`.")
    return kind
