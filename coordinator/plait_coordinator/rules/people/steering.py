"""What people say to an agent that is under way: guidance, Pause and Resume, and replies to what it asks."""

from collections.abc import Sequence
from datetime import datetime

from plait_coordinator.rules.model.attaching import Attachment
from plait_coordinator.rules.model.attempt import Attempt, Guidance, Proposal, Reply, Status
from plait_coordinator.rules.model.fleet import Fleet
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.split import MAX_COMMENT
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import commands, queries
from plait_proto.errors import Kind, PlaitError, invalid, refused
from plait_proto.ids import ItemId

MAX_GUIDANCE = 200
MAX_PROPOSALS = 20  # of one member in a work, that wait for the driver


def guide(
    work: Work,
    name: str,
    text: str,
    by: str,
    fleet: Fleet,
    now: datetime,
    attached: Sequence[ItemId] = (),
    files: Sequence[Attachment] = (),
) -> Guidance:
    """An agent that has ended goes on in a new attempt. One that has not started finds it in its prompt."""
    agent = queries.tool_agent(work, name)
    if agent.left_out:
        raise refused(f"{agent.name} is left out.", f"Bring it back first: plait start {work.id}/{agent.name}")
    if len(agent.guidance) >= MAX_GUIDANCE:
        raise refused(f"{agent.name} has been guided {MAX_GUIDANCE} times, which is the limit.", "Add a new agent.")
    guidance = Guidance(id=work.new_id("g"), text=text, by=by, at=now, attached=list(attached), attachments=list(files))
    if (attempt := agent.current) and attempt.live:
        guidance.attempt = attempt.id
        harness = fleet[attempt.host].harness(attempt.harness)
        if attempt.ran and harness and not {"guidance", "conversation"} & set(harness.abilities):
            guidance.state = "undelivered"
    elif agent.status is not Status.WAITING:
        commands.start_again(work, name, False, now)
    agent.guidance.append(guidance)
    return guidance


def propose(
    work: Work,
    name: str,
    text: str,
    by: str,
    now: datetime,
    attached: Sequence[ItemId] = (),
    files: Sequence[Attachment] = (),
) -> None:
    agent = queries.tool_agent(work, name)
    if sum((p.by, p.state) == (by, "proposed") for each in work.round.agents for p in each.proposals) >= MAX_PROPOSALS:
        raise refused(f"{MAX_PROPOSALS} proposals of yours wait for {work.driver.name} already, which is the limit.")
    if len(text) > MAX_COMMENT:
        raise invalid(f"A proposal has at most {MAX_COMMENT:,} characters.")
    id = work.new_id("p")
    agent.proposals.append(Proposal(id=id, text=text, by=by, at=now, attached=list(attached), attachments=list(files)))


def accept(work: Work, id: str, text: str | None, by: str, fleet: Fleet, now: datetime) -> None:
    """With `text`, the agent gets that in its place."""
    agent, proposal = _undecided(work, id)
    words = text or proposal.text
    proposal.guidance = guide(work, agent.name, words, by, fleet, now, proposal.attached, proposal.attachments).id
    proposal.state, proposal.decided_by = "accepted" if text in (None, proposal.text) else "edited", by


def decline(work: Work, id: str, reason: str | None, by: str) -> None:
    _, proposal = _undecided(work, id)
    proposal.state, proposal.decided_by, proposal.reason = "declined", by, reason or None


def _undecided(work: Work, id: str) -> tuple[Agent, Proposal]:
    for agent in work.round.agents:
        for proposal in agent.proposals:
            if proposal.id == id and proposal.state != "proposed":
                raise refused(f"{proposal.decided_by} has {proposal.state} that proposal already.")
            if proposal.id == id:
                return agent, proposal
    raise PlaitError(f"There is no proposal {id[:80]!r}.", "See `plait attention`.", Kind.NOT_FOUND)


def pause(work: Work, name: str) -> None:
    _, attempt = _live(work, name, "pause")
    attempt.limited = False
    if not attempt.pause:
        attempt.pause, attempt.steer = True, attempt.steer + 1


def resume(work: Work, name: str) -> None:
    """It also cuts short the wait for a usage limit."""
    agent, attempt = _live(work, name, "resume")
    queries.require_not_open(work, agent)
    if attempt.limited:
        raise refused(f"{agent.name} cannot go on: {attempt.reason}.", f"See `plait limits {work.id}`.")
    if attempt.pause or attempt.resumes_at:
        attempt.pause, attempt.steer, attempt.resumes_at = False, attempt.steer + 1, None


def reply(work: Work, name: str, ask_id: str | None, reply: Reply) -> None:
    agent = queries.tool_agent(work, name)
    asks = [ask for ask in (agent.current.open_asks if agent.current else ()) if ask_id in (None, ask.id)]
    if not agent.current or not asks:
        raise refused(f"{agent.name} is not waiting for that: it is {agent.status}.", "See `plait attention`.")
    if len(asks) > 1:
        raise invalid(f"{agent.name} is asking several things.", f"Name one: --id {', --id '.join(a.id for a in asks)}")
    if (asks[0].kind == "question") != (reply.allow is None):
        how = "plait answer" if asks[0].kind == "question" else "plait allow` or `plait deny"
        raise invalid(f"That is not the kind of reply that {agent.name} waits for.", f"Use `{how}`.")
    agent.current.replies[asks[0].id] = reply


def _live(work: Work, name: str, verb: str) -> tuple[Agent, Attempt]:
    agent = queries.tool_agent(work, name)
    queries.require_not_moving(agent)
    if not (agent.current and agent.current.live):
        other = "stop" if agent.status is Status.WAITING else "start"
        raise refused(
            f"There is nothing to {verb}: {agent.name} is {agent.status}.",
            f"You may want: plait {other} {work.id}/{agent.name}",
        )
    return agent, agent.current
