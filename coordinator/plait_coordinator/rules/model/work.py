"""A work's whole state, and the questions that the rules ask of it."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from plait_coordinator.rules.model.attaching import Attachment
from plait_coordinator.rules.model.attempt import (
    Attempt,
)
from plait_coordinator.rules.model.item import BASE, Item, Transfer
from plait_coordinator.rules.model.judgement import Acceptance, Approval, Look, Publication
from plait_coordinator.rules.model.limits import NO_TERMS, Budget, Reached, Spent, Terms
from plait_coordinator.rules.model.planning import Planning, Supervision
from plait_coordinator.rules.model.room import Room
from plait_coordinator.rules.model.round import Agent, Combination, Round
from plait_coordinator.rules.model.team import Person
from plait_coordinator.rules.model.warning import Watch
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import Commit, HostId, ItemId, ProjectId, TeamId, WorkId
from plait_proto.project_file import ProjectFile


class Work(BaseModel):
    id: WorkId
    team: TeamId
    project: ProjectId
    request: str
    attachments: list[Attachment] = []
    created_at: datetime
    began_on: str | None = None  # a branch
    branch: str | None = None
    fixes_itself: bool = False
    planning: Planning | None = None
    supervision: Supervision | None = None
    room: Room | None = None
    budget: Budget = Budget()
    terms: Terms = Field(default_factory=lambda: NO_TERMS, exclude=True)  # its project's, known only in a transaction
    charged: Spent = Spent()  # to the project so far
    reached: list[Reached] = []
    deadline: datetime | None = None  # the nearest
    approvals: list[Approval] = []
    acceptance: Acceptance | None = None
    publication: Publication | None = None
    looks: dict[str, dict[str, Look]] = {}  # by member, then by agent
    closed: bool = False  # discarded, with its result safe elsewhere
    project_file: ProjectFile = ProjectFile()
    observed: bool = True
    watch: Watch = Watch()
    author: Person
    driver: Person
    offered_to: Person | None = None
    origin: HostId
    origin_name: str
    needs_origin: Literal["keeper", "agents", "sending"] | None = "keeper"
    keepers: dict[HostId, str] = {}  # with their names
    declined: list[HostId] = []
    turn: float = 0  # when it last got a slot
    rounds: list[Round]
    items: dict[ItemId, Item]
    transfers: list[Transfer] = []
    short: dict[HostId, bool] = {}  # hosts that lack something, and whether the base is among it
    deliveries: dict[HostId, list[ItemId]] = {}  # what people asked to have on a host
    lacks_base: dict[HostId, list[Commit]] = {}  # hosts that looked for it, and what they have instead
    applied_to: list[ItemId] | None = None  # the state of the writers whose result the driver has applied
    applied_as: str | None = None  # a branch, if that is all that became of it
    discarded: bool = False
    to_drop: list[HostId] = []
    raised: list[str] = []  # what waits in Attention, as far as the ledger has said so
    retries: int = 0
    serial: int = 0
    era: str = ""  # ends the ids that are made after a restore

    @property
    def round(self) -> Round:
        return self.rounds[-1]

    def as_of(self, number: int) -> "Work":
        """As it was when that round ended. It shares its parts with this one."""
        if not 0 < number <= len(self.rounds):
            raise PlaitError(f"There is no round {number}: the latest is {len(self.rounds)}.", kind=Kind.NOT_FOUND)
        return self if number == len(self.rounds) else self.model_copy(update={"rounds": self.rounds[:number]})

    def around(self, id: str) -> "Work":
        """As of the round of the agent with that id, or of whose attempt it is."""
        for number in range(len(self.rounds), 0, -1):
            if any(f"{id}-".startswith(f"{agent.id}-") for agent in self.rounds[number - 1].agents):
                return self.as_of(number)
        return self

    def agent(self, id: str) -> Agent:
        """Of whichever round."""
        return self.around(id).round.agent(id)

    def attempts(self) -> Iterator[tuple[Agent, Attempt]]:
        """Of every round, but for those that only stand for an earlier one."""
        return ((agent, each) for round in self.rounds for agent, each in round.attempts() if not agent.carries)

    def new_id(self, kind: str) -> ItemId:
        self.serial += 1
        return ItemId(f"{self.id}-{kind}{self.serial}{self.era}")

    def attachments_for(self, agent: Agent) -> list[Attachment]:
        given = [
            *self.attachments,
            *self.round.attachments,
            *(each for guidance in agent.guidance for each in guidance.attachments),
        ]
        return list({each.id: each for each in given}.values())

    @property
    def attachments_in_use(self) -> list[Attachment]:
        proposed = [each for agent in self.round.agents for p in agent.proposals for each in p.attachments]
        given = [each for agent in self.round.agents for each in self.attachments_for(agent)]
        return [] if self.discarded else [*self.attachments, *given, *proposed]

    def commit(self, item: ItemId) -> Commit | None:
        return self.items[item].commit if item in self.items else None

    @property
    def base_item(self) -> ItemId:
        """The commit that it began from or, once it is brought up to date, the target's."""
        return next((agent.last.id for agent in self.round.agents if agent.is_target and not agent.left_out), BASE)

    @property
    def base(self) -> Commit:
        return self.commit(self.base_item) or self.round.base

    @property
    def state_of_writers(self) -> list[ItemId]:
        return [
            *(agent.current.id if agent.current else BASE for agent in self.round.writers()),
            *self.round.resolutions,
        ]

    @property
    def applied(self) -> bool:
        """The driver has applied the result as it is now."""
        return self.applied_to == self.state_of_writers

    def steps(self, combination: Combination) -> list[tuple[str, Commit]]:
        """From the base on, each writer that changes something, with the commit after it."""
        before, found = self.base, []
        for name, commit in zip(combination.combined, combination.steps, strict=False):
            if commit != before:
                found.append((name, before := commit))
        return found

    def checkpoints_of(self, attempt: Attempt) -> list[Item]:
        """Newest first. Once it has its last, the rolling ones say nothing of it."""
        ids = [attempt.id] if self.commit(attempt.id) else reversed(attempt.rolling)
        return [self.items[id] for id in ids if self.commit(id)]

    @property
    def waits_for_a_host(self) -> bool:
        return any(agent.ready for agent in self.round.agents) or not all(run.ended for run in self.round.runs)

    @property
    def active(self) -> bool:
        """Something runs, or is about to, with no person needed."""
        live = [attempt for _, attempt in self.round.attempts() if attempt.live]
        queued = any(agent.ready and not agent.blocked for agent in self.round.agents)
        # An agent that waits for a person keeps its slot, so one that is queued behind it waits for them too.
        return (
            (queued and not live)
            or self.watch.awaited
            or any(not (run.ended or run.blocked) and (run.host or not live) for run in self.round.runs)
            or not all(attempt.waits_for_person for attempt in live)
            or any(each.status == "combining" and not each.blocked for each in self.round.combinations)
        )
