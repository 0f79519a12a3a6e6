"""A graph of agents, and their combined result."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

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
from plait_coordinator.rules.model.split import AgentSpec
from plait_coordinator.rules.model.warning import Notice
from plait_proto.documents import suggest
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import Commit, HostId, ItemId


class Agent(AgentSpec):
    id: str
    attempts: list[Attempt] = []
    # What follows the last attempt: a new one, made in one of three ways; or none until a person asks.
    next: Literal["afresh", "resume", "redo", "held"] | None = "afresh"
    stale: bool = False
    left_out: bool = False
    person: str | None = None  # whose edits to the result it stands for; then it has no harness, and never runs
    is_target: bool = False  # it stands for what the target branch has gained, and comes first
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
            return self.attempts[-1].status
        return Status.STOPPED if self.next == "held" else Status.WAITING

    @property
    def current(self) -> Attempt | None:
        """The one attempt whose reports can change this agent's state."""
        return self.attempts[-1] if self.next is None else None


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

    def agent(self, name: str) -> Agent:
        for agent in self.agents:
            if name.lower() in (agent.name.lower(), agent.id):
                return agent
        hint = suggest(name, (agent.name for agent in self.agents))
        raise PlaitError(f"This work has no agent {name[:80]!r}.", hint, Kind.NOT_FOUND)

    def in_order(self) -> list[Agent]:
        """Dependencies first; otherwise as a person ordered them, or as listed."""
        left = [self.agent(name) for name in self.order] + [a for a in self.agents if a.name not in self.order]
        left.sort(key=lambda agent: not agent.is_target)
        done: dict[str, Agent] = {}
        while left:
            # A reader takes no turn in the order, so it must not hold back a writer that comes after it.
            free = [agent for agent in left if done.keys() >= set(agent.after)]
            agent = next((a for a in free if not a.writer or a.left_out), free[0])
            done[agent.name] = agent
            left = [other for other in left if other is not agent]
        return list(done.values())

    def writers(self) -> list[Agent]:
        return [agent for agent in self.in_order() if agent.writer and not agent.left_out]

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
        if any(agent.status is not Status.FINISHED for agent in agents):
            return None
        writers = checkpoints(agents)
        return next((c for c in self.combinations if (c.writers, c.resolutions) == (writers, self.resolutions)), None)

    def wanted(self) -> list[Combination]:
        """The combinations that something waits for, the result's first."""
        groups = [self.writers(), *(self.upstream(a) for a in self.agents if a.status is Status.WAITING)]
        return [combination for group in groups if (combination := self.combination(group))]

    def integration(self) -> Combination | None:
        """Where the round stands: trouble in any combination that is wanted, or else the result's."""
        troubled = (combination for combination in self.wanted() if combination.status in ("conflict", "failed"))
        return next(troubled, None) or self.combination(self.writers())

    def attempts(self) -> Iterator[tuple[Agent, Attempt]]:
        return ((agent, attempt) for agent in self.agents for attempt in agent.attempts)

    def attempt(self, id: str) -> tuple[Agent, Attempt] | None:
        return next((pair for pair in self.attempts() if pair[1].id == id), None)


def checkpoints(finished: list[Agent]) -> list[ItemId]:
    return [agent.attempts[-1].id for agent in finished if agent.writer]
