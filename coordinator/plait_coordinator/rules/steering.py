"""What people say to an agent that is under way: guidance, Pause and Resume, and replies to what it asks."""

from datetime import datetime

from plait_coordinator.rules import commands, queries
from plait_coordinator.rules.fleet import Fleet
from plait_coordinator.rules.work import Agent, Attempt, Guidance, Reply, Status, Work
from plait_proto.errors import invalid, refused

MAX_GUIDANCE = 200


def guide(work: Work, name: str, text: str, fleet: Fleet, now: datetime) -> None:
    """An agent that has ended goes on in a new attempt. One that has not started finds it in its prompt."""
    agent = queries.tool_agent(work, name)
    if agent.left_out:
        raise refused(f"{agent.name} is left out.", f"Bring it back first: plait start {work.id}/{agent.name}")
    if len(agent.guidance) >= MAX_GUIDANCE:
        raise refused(f"{agent.name} has been guided {MAX_GUIDANCE} times, which is the limit.", "Add a new agent.")
    guidance = Guidance(id=work.new_id("g"), text=text, at=now)
    if (attempt := agent.current) and attempt.live:
        guidance.attempt = attempt.id
        harness = fleet[attempt.host].harness(attempt.harness)
        if attempt.ran and harness and not {"guidance", "conversation"} & set(harness.abilities):
            guidance.state = "undelivered"
    elif agent.status is not Status.WAITING:
        commands.start_again(work, name, False, now)
    agent.guidance.append(guidance)


def pause(work: Work, name: str) -> None:
    _, attempt = _live(work, name, "pause")
    if not attempt.pause:
        attempt.pause, attempt.steer = True, attempt.steer + 1


def resume(work: Work, name: str) -> None:
    """It also cuts short the wait for a usage limit."""
    agent, attempt = _live(work, name, "resume")
    queries.require_not_open(work, agent)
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
    if not (agent.current and agent.current.live):
        other = "stop" if agent.status is Status.WAITING else "start"
        raise refused(
            f"There is nothing to {verb}: {agent.name} is {agent.status}.",
            f"You may want: plait {other} {work.id}/{agent.name}",
        )
    return agent, agent.current
