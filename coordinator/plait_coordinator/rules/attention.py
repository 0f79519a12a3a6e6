"""Everything in a work that waits for a person."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal

from pydantic import BaseModel, Field

from plait_coordinator.rules import views
from plait_coordinator.rules.work import Status
from plait_proto.ids import WorkId
from plait_proto.words import counted

FORGOTTEN_AFTER = timedelta(days=1)
# The most urgent first.
AttentionKind = Literal[
    "approval", "question", "conflict", "failed", "lost", "stranded", "stalled", "unreachable", "limit",
    "undelivered", "open", "paused", "stopped", "forgotten",
]  # fmt: skip


class Attention(BaseModel):
    work: WorkId
    kind: AttentionKind
    agent: str | None
    reason: str | None
    command: str = Field(description="The command that settles it.")
    ask: views.Ask | None = None


def attention(work: views.Work, now: datetime) -> Iterator[Attention]:
    if work.status == "discarded":
        return
    if conflict := work.result.conflict:
        command = f"plait resolve {work.id}"
        yield Attention(work=work.id, kind="conflict", agent=conflict.agent, reason=work.result.reason, command=command)
    for agent in work.agents:
        if not agent.left_out:
            yield from _of_agent(work, agent)
    ends = [attempt.ended_at for agent in work.agents for attempt in agent.attempts if attempt.ended_at]
    if (
        work.status == "combined"
        and work.result.files
        and not work.result.applied
        and now - max(ends, default=now) > FORGOTTEN_AFTER
    ):
        reason = "its result has not been applied or discarded"
        yield Attention(work=work.id, kind="forgotten", agent=None, reason=reason, command=f"plait apply {work.id}")


def _of_agent(work: views.Work, agent: views.Agent) -> Iterator[Attention]:
    name = f"{work.id}/{agent.name}"

    def entry(kind: AttentionKind, command: str, reason: str | None = None, ask: views.Ask | None = None) -> Attention:
        return Attention(
            work=work.id, kind=kind, agent=agent.name, reason=reason or agent.reason, command=command, ask=ask
        )

    for ask in agent.asks:
        if ask.kind == "question":
            yield entry("question", f"plait answer {name} --id {ask.id} TEXT", ask.text, ask)
        else:
            yield entry("approval", f"plait allow {name} --id {ask.id}", ask.text, ask)
    if agent.open_on:
        yield entry("open", f"plait open {name} --done", f"a person has its files open on {agent.open_on}")
    elif agent.status is Status.FAILED:
        yield entry("failed", f"plait start {name}")
    elif agent.status is Status.LOST:
        yield entry("lost", f"plait start {name}")
    elif agent.status is Status.STOPPED and work.result.status == "waiting":
        yield entry("stopped", f"plait start {name}")
    elif agent.status is Status.PAUSED:
        yield entry("limit" if agent.resumes_at else "paused", f"plait resume {name}")
    elif agent.stranded:
        yield entry("stranded", f"plait up  # on {agent.host or 'one of its hosts'}")
    elif agent.status is Status.RUNNING and agent.trouble in ("stalled", "unreachable"):
        yield entry("stalled" if agent.trouble == "stalled" else "unreachable", f"plait stop {name}")
    latest = {guidance.text: guidance.state for guidance in agent.guidance}
    if (count := list(latest.values()).count("undelivered")) and not work.result.applied:
        yield entry(
            "undelivered", f"plait guide {name} TEXT", f"{counted(count, 'piece')} of guidance did not reach it"
        )
