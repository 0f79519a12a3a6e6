"""Everything in a work that waits for a person."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from plait_coordinator.rules import views
from plait_coordinator.rules.work import Status
from plait_proto.ids import WorkId


class Attention(BaseModel):
    work: WorkId
    kind: Literal["conflict", "failed", "lost", "stopped", "stranded"]
    agent: str | None
    reason: str | None
    command: str


def attention(work: views.Work) -> Iterator[Attention]:
    if work.status == "discarded":
        return
    if conflict := work.result.conflict:
        command = f"plait resolve {work.id}"
        yield Attention(work=work.id, kind="conflict", agent=conflict.agent, reason=work.result.reason, command=command)
    for agent in work.agents:
        if agent.stranded:
            command = f"plait up  # on {agent.host or 'one of its hosts'}"
            yield Attention(work=work.id, kind="stranded", agent=agent.name, reason=agent.reason, command=command)
        blocks = agent.status is Status.STOPPED and work.result.status == "waiting"
        if (agent.status in (Status.FAILED, Status.LOST) or blocks) and not agent.left_out:
            command = f"plait start {work.id}/{agent.name}"
            yield Attention.model_validate(
                {"work": work.id, "kind": agent.status, "agent": agent.name, "reason": agent.reason, "command": command}
            )
