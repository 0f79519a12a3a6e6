"""A graph of agents, and their combined result."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import Literal

from pydantic import BaseModel

from plait_coordinator.rules.model.attaching import Attachment
from plait_coordinator.rules.model.attempt import (
    Asked,
    Attempt,
    Edit,
    Editing,
    Guidance,
    Move,
    Proposal,
    Status,
)
from plait_coordinator.rules.model.item import Item
from plait_coordinator.rules.model.judgement import Run, Verdict
from plait_coordinator.rules.model.split import AgentSpec, Persona
from plait_coordinator.rules.model.warning import Notice
from plait_proto.documents import suggest
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import Commit, HostId, ItemId

Duty = Literal["spec", "plan", "verify", "judge", "merge"]
RoundKind = Literal["split", "spec", "plan", "hand_off", "talk", "edit", "restore"]


class Agent(AgentSpec):
    id: str
    attempts: list[Attempt] = []
    # What follows the last attempt: a new one, made in one of three ways; or none until a person asks.
    next: Literal["afresh", "resume", "redo", "held"] | None = "afresh"
    stale: bool = False
    left_out: bool = False
    person: str | None = None  # whose edits to the result it stands for; then it has no harness, and never runs
    is_target: bool = False  # it stands for what the target branch has gained, and comes first
    carries: int | None = None  # the number of the round whose changes it stands for
    duty: Duty | None = None
    contest: str | None = None  # the task that it competes for, or judges
    weighs: list[ItemId] = []  # the rivals' attempts, shuffled
    unheard: bool = False  # a person has dropped its answer, though its changes are in a version
    counts: int | None = None  # the number of the attempt that a person chose over later ones
    fallbacks: list[Persona] = []
    routed: str | None = None  # why it has the harness that it has
    must_confine: bool = False
    starts_paused: bool = False
    guidance: list[Guidance] = []
    proposals: list[Proposal] = []
    notices: list[Notice] = []
    verdicts: list[Verdict] = []
    edits: list[Edit] = []
    move: Move | None = None  # the latest
    # Written by the scheduler.
    waiting_on: list[str] = []
    reason: str | None = None
    ready: bool = False  # waits for nothing but a host
    stranded: bool = False  # and each one that could take it is past its lease
    blocked: bool = False  # or none will take it unless a person acts
    asked: list[Asked] = []  # for their consent
    queued_for: list[HostId] = []

    @property
    def status(self) -> Status:
        if self.next is None:
            return self.last.status
        return Status.STOPPED if self.next == "held" else Status.WAITING

    @property
    def current(self) -> Attempt | None:
        """The one attempt whose reports can change this agent's state."""
        return self.last if self.next is None else None

    @property
    def last(self) -> Attempt:
        """Or the one that a person chose."""
        return self.attempts[(self.counts or 0) - 1]


class Conflict(BaseModel):
    agent: str
    against: list[str]
    count: int
    in_lock_files: bool = False


class Combination(BaseModel):
    """Writers combined in order: an agent's start commit, or the round's result."""

    id: ItemId
    writers: list[ItemId]
    resolutions: list[ItemId]
    host: HostId | None = None
    status: Literal["combining", "combined", "conflict", "failed"] = "combining"
    combined: list[str] = []
    steps: list[Commit] = []  # the commit after each of those
    files: int | None = None
    conflict: Conflict | None = None
    blocked: bool = False  # a person has to confirm a host's identity key first
    reason: str | None = None


class Round(BaseModel):
    kind: RoundKind = "split"
    text: str | None = None  # what a person began it with, if that is not the work's request
    by: str | None = None
    at: datetime | None = None
    attachments: list[Attachment] = []
    heard: list[ItemId] = []  # the earlier answers that its agents are given
    since: int = 1  # the first round that they hear of
    winners: dict[str, str] = {}  # by contest
    outcome: ItemId | None = None  # the combination that it ended with
    base: Commit
    uncommitted: bool = False  # the base is a snapshot of uncommitted edits, on top of the checkout's HEAD
    agents: list[Agent] = []
    order: list[str] = []
    resolutions: list[ItemId] = []
    combinations: list[Combination] = []
    runs: list[Run] = []
    regenerating: ItemId | None = None  # the conflict that a person has chosen the project's command for
    trial_log: Item | None = None
    opened: dict[HostId, ItemId] = {}  # conflicts that a person is resolving by hand
    editing: dict[str, Editing] = {}  # by agent
    shows_integration: bool = False  # a lone writer has no integration agent, unless combining has failed

    @property
    def plans(self) -> bool:
        return self.kind in ("spec", "plan")

    def agent(self, name: str) -> Agent:
        for agent in self.agents:
            if name.lower() in (agent.name.lower(), agent.id):
                return agent
        hint = suggest(name, (agent.name for agent in self.agents))
        raise PlaitError(f"This work has no agent {name[:80]!r}.", hint, Kind.NOT_FOUND)

    def in_order(self) -> list[Agent]:
        """Dependencies first; otherwise as a person ordered them, or as listed."""
        graph = tuple((a.name, tuple(a.after), a.writer and not a.left_out, a.is_target) for a in self.agents)
        return [self.agents[index] for index in _ordered(graph, tuple(self.order))]

    def writers(self) -> list[Agent]:
        """Those whose changes count, which a rival's do only once it is chosen."""
        return [agent for agent in self.in_order() if agent.writer and not (agent.left_out or self.competes(agent))]

    def competes(self, agent: Agent) -> bool:
        return bool(agent.contest) and agent.contest not in self.winners and agent.duty != "judge"

    def contenders(self) -> list[Agent]:
        """The rival writers that the result waits for a choice among."""
        return [agent for agent in self.agents if agent.writer and not agent.left_out and self.competes(agent)]

    def rivals(self, contest: str | None) -> list[Agent]:
        return [agent for agent in self.agents if contest and agent.contest == contest and agent.duty != "judge"]

    def ancestors(self, agent: Agent) -> set[str]:
        names: set[str] = set()
        todo = list(agent.after)
        while todo:
            if (name := todo.pop()) not in names:
                names.add(name)
                todo += self.agent(name).after
        return names

    def upstream(self, agent: Agent) -> list[Agent]:
        """All that it builds on, directly or not, in order."""
        names = self.ancestors(agent)
        return [other for other in self.in_order() if other.name in names and not other.left_out]

    def downstream(self, agent: Agent) -> list[Agent]:
        return [other for other in self.agents if agent.name in self.ancestors(other)]

    def combination(self, agents: list[Agent]) -> Combination | None:
        """The combination of these agents as they stand now, if one was ordered."""
        if any(agent.status is not Status.FINISHED or self.competes(agent) for agent in agents):
            return None
        writers = checkpoints(agents)
        return next((c for c in self.combinations if (c.writers, c.resolutions) == (writers, self.resolutions)), None)

    def wanted(self) -> list[Combination]:
        """The combinations that something waits for, the result's first."""
        if not self.combinations:
            return []
        groups = [
            [*self.writers(), *self.contenders()],
            *(self.upstream(a) for a in self.agents if a.status is Status.WAITING),
        ]
        return [combination for group in groups if (combination := self.combination(group))]

    def integration(self) -> Combination | None:
        """Where the round stands: trouble in any combination that is wanted, or else the result's."""
        troubled = [each for each in self.combinations if each.status in ("conflict", "failed")]
        if troubled and (first := next((each for each in self.wanted() if each in troubled), None)):
            return first
        return self.combination(self.writers()) if self.combinations and not self.contenders() else None

    def attempts(self) -> Iterator[tuple[Agent, Attempt]]:
        return ((agent, attempt) for agent in self.agents for attempt in agent.attempts)

    def attempt(self, id: str) -> tuple[Agent, Attempt] | None:
        return next((pair for pair in self.attempts() if pair[1].id == id), None)


@lru_cache(1024)
def _ordered(graph: tuple[tuple[str, tuple[str, ...], bool, bool], ...], order: tuple[str, ...]) -> list[int]:
    """Remembered, since the rules ask dozens of times in each transaction."""
    names, after, writes, is_target = zip(*graph, strict=True) if graph else ((),) * 4
    left = [names.index(name) for name in order] + [index for index, name in enumerate(names) if name not in order]
    left.sort(key=lambda index: not is_target[index])
    done: dict[str, int] = {}
    while left:
        # A reader takes no turn in the order, so it must not hold back a writer that comes after it.
        free = [index for index in left if done.keys() >= set(after[index])]
        left.remove(index := next((index for index in free if not writes[index]), free[0]))
        done[names[index]] = index
    return list(done.values())


def checkpoints(finished: list[Agent]) -> list[ItemId]:
    return [agent.last.id for agent in finished if agent.writer]
