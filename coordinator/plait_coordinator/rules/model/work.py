"""A work's whole state, and the questions that the rules ask of it."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, Self

from google.protobuf.message import Message
from pydantic import BaseModel

from plait_coordinator.rules.model.attaching import Attachment
from plait_coordinator.rules.model.judgement import Acceptance, Approval, Look, Publication, Run, Verdict
from plait_coordinator.rules.model.split import AgentSpec
from plait_coordinator.rules.model.team import Person
from plait_coordinator.rules.model.usage import Usage
from plait_proto.agents import Trouble, WarningKind
from plait_proto.documents import suggest
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import Commit, Digest, HostId, ItemId, ProjectId, TeamId, WorkId, work_of
from plait_proto.project_file import ProjectFile
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import BASE_ITEM

BASE = ItemId(BASE_ITEM)


class Status(StrEnum):
    WAITING = "waiting"
    STARTING = "starting"
    RUNNING = "running"
    PAUSED = "paused"
    NEEDS_INPUT = "needs_input"
    FINISHED = "finished"
    FAILED = "failed"
    STOPPED = "stopped"
    LOST = "lost"


LIVE = (Status.STARTING, Status.RUNNING, Status.PAUSED, Status.NEEDS_INPUT)


def fields_of(message: Message) -> dict[str, Any]:
    """Those that are set, as a model's keywords."""
    return {field.name: list(value) if field.is_repeated else value for field, value in message.ListFields()}


class Item(BaseModel):
    """Something that hosts hold. The coordinator knows only its commit id and its notes' digests."""

    id: ItemId
    title: str
    commit: Commit | None = None
    report: Digest | None = None
    transcript: Digest | None = None
    details: Digest | None = None
    rolling_of: ItemId | None = None  # the attempt, if this is a checkpoint from while it was under way
    kept: bool = True  # by every keeper, rather than only sent where it is needed
    built_on: list[ItemId] = []
    holders: list[HostId] = []
    faults: dict[HostId, list[str]] = {}

    @classmethod
    def reported(cls, message: pb.Item, title: str, built_on: list[ItemId], holder: HostId) -> Self:
        return cls(**fields_of(message), title=title, built_on=built_on, holders=[holder])

    def message(self) -> pb.Item:
        return pb.Item(**self.model_dump(include=set(pb.Item.DESCRIPTOR.fields_by_name)))


class Setup(BaseModel):
    """What an attempt ran with."""

    tool: str = ""
    version: str = ""
    model: str = ""
    effort: str = ""
    permission: str = ""
    confined: bool = False
    account: str = ""
    servers: list[str] = []
    args: list[str] = []
    variables: list[str] = []


class Ask(BaseModel):
    id: str
    kind: str
    note: Digest


class Reply(BaseModel):
    allow: bool | None = None  # None answers a question
    always: bool = False
    text: str = ""


class Guidance(BaseModel):
    id: str
    text: str
    by: str
    at: datetime
    state: Literal["pending", "applied", "undelivered"] = "pending"
    attempt: ItemId | None = None  # None until the agent has one
    attached: list[ItemId] = []  # whose reports go with it
    attachments: list[Attachment] = []


class Proposal(BaseModel):
    """Guidance from someone who does not drive the work. No agent sees it unless the driver accepts it."""

    id: str
    text: str
    by: str
    at: datetime
    state: Literal["proposed", "accepted", "edited", "declined"] = "proposed"
    decided_by: str | None = None
    reason: str | None = None
    guidance: str | None = None  # the id of what it became
    attached: list[ItemId] = []
    attachments: list[Attachment] = []


class Party(BaseModel):
    """An agent that a warning is about. It may be another work's."""

    id: str
    name: str

    @property
    def work(self) -> WorkId:
        return work_of(self.id)

    def label(self, seen_from: WorkId) -> str:
        return self.name if self.work == seen_from else f"{self.work}/{self.name}"


class WorkWarning(BaseModel):
    kind: WarningKind
    agents: list[Party]
    count: int
    since: datetime
    note: Digest | None = None  # the observer's notice, if it is one for that
    tell: str | None = None  # and the id of the agent that it is for

    @property
    def key(self) -> str:
        return warning_key(self.kind, (party.id for party in self.agents))


def warning_key(kind: str, agents: Iterable[str]) -> str:
    """The same in each of the works that it is about."""
    return " ".join([kind, *sorted(agents)])


class Watch(BaseModel):
    host: HostId | None = None  # the keeper that compares; none once the work is no longer open
    warnings: list[WorkWarning] = []
    last_host: HostId | None = None  # which has their paths
    term: int = 0
    receipt: str = ""
    retired: bool = False  # the project has too many newer open works
    awaited: bool = False
    blind: bool = False  # no keeper is online to compare


class Notice(BaseModel):
    """What the observer has told an agent."""

    id: ItemId
    warning: str
    kind: WarningKind
    about: str | None
    count: int
    attempt: ItemId
    at: datetime
    applied: bool = False


class Asked(BaseModel):
    """A host that could run an agent, and whose account would pay."""

    host: str
    owner: str
    account: str | None
    confined: bool


class Move(BaseModel):
    source: ItemId
    to: HostId
    to_name: str
    was_paused: bool
    stage: Literal["preparing", "packing", "leaving", "moved", "failed"] = "preparing"
    packed: ItemId | None = None
    between: bool = False  # it has left one host, and has no attempt on the next yet
    arrival: ItemId | None = None
    reason: str | None = None

    @property
    def under_way(self) -> bool:
        return self.stage not in ("moved", "failed")

    def fail(self, reason: str, between: bool = False) -> None:
        self.stage, self.reason, self.between = "failed", reason, between


class Edit(BaseModel):
    """What a person changed."""

    person: str
    files: int
    commit: Commit | None
    at: datetime


class Editing(BaseModel):
    """A copy that a person has open."""

    host: HostId
    host_name: str
    copy_id: ItemId
    item: ItemId  # the id that their edits will have
    start: ItemId
    source: ItemId | None = None  # the attempt whose files it has; none for the result
    inputs: list[ItemId] = []


class Attempt(BaseModel):
    id: ItemId
    number: int
    host: HostId
    host_name: str
    harness: str | None = None
    person: str | None = None
    status: Status = Status.STARTING
    inputs: list[ItemId]  # the attempts that it builds on
    start: ItemId
    resume: ItemId | None = None
    redo: ItemId | None = None
    missed: str | None = None  # the absent host that has a newer checkpoint than the one it goes on from
    attached: list[ItemId] = []  # to the guidance that it starts with
    verdict: Literal["approve", "changes"] | None = None
    ran: bool = False
    released: bool = False  # its host has confirmed that no process of it is left
    written_off: bool = False  # by a restore: its host is to stop it, or to say again how it ended
    reason: str | None = None
    last_action: str | None = None
    files: int | None = None
    omitted: int = 0
    refused: int = 0
    copy_kept: bool = False
    started_at: datetime
    ended_at: datetime | None = None
    setup: Setup | None = None
    usage: Usage = Usage()
    pause: bool = False
    steer: int = 0  # counts each Pause and Resume
    steered: int = 0  # the last of them that has taken effect
    trouble: Trouble | None = None
    remedy: str | None = None
    resumes_at: datetime | None = None
    asks: list[Ask] = []
    replies: dict[str, Reply] = {}
    approver: str | None = None  # its host's owner, where approvals are not for the driver
    rolling: list[ItemId] = []  # oldest first
    rolled: int = 0  # the number of the last
    checkpointed_at: datetime | None = None

    @property
    def live(self) -> bool:
        return self.status in LIVE

    @property
    def pausing(self) -> bool:
        return self.pause and self.steered < self.steer

    @property
    def open_asks(self) -> list[Ask]:
        return [ask for ask in self.asks if self.live and ask.id not in self.replies]

    @property
    def waits_for_person(self) -> bool:
        return self.status is Status.NEEDS_INPUT or (self.status is Status.PAUSED and self.pause)

    def end(self, status: Status, reason: str | None, now: datetime) -> None:
        self.status, self.reason, self.ended_at = status, reason, now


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


class Transfer(BaseModel):
    id: str
    item: ItemId
    sender: HostId
    receiver: HostId
    key: str | None = None  # a serialised OneTimeKey, in hex; None while the receiver has none left
    uploaded_at: datetime | None = None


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

    def new_id(self, kind: str) -> ItemId:
        self.serial += 1
        return ItemId(f"{self.id}-{kind}{self.serial}{self.era}")

    def attachments_for(self, agent: Agent) -> list[Attachment]:
        given = [*self.attachments, *(each for guidance in agent.guidance for each in guidance.attachments)]
        return list({each.id: each for each in given}.values())

    @property
    def attachments_in_use(self) -> list[Attachment]:
        proposed = [each for agent in self.round.agents for p in agent.proposals for each in p.attachments]
        given = [each for agent in self.round.agents for each in self.attachments_for(agent)]
        return [] if self.discarded else [*given, *proposed]

    def commit(self, item: ItemId) -> Commit | None:
        return self.items[item].commit if item in self.items else None

    @property
    def base_item(self) -> ItemId:
        """The commit that it began from or, once it is brought up to date, the target's."""
        return next(
            (agent.attempts[-1].id for agent in self.round.agents if agent.is_target and not agent.left_out), BASE
        )

    @property
    def base(self) -> Commit:
        return self.commit(self.base_item) or self.round.base

    @property
    def state_of_writers(self) -> list[ItemId]:
        return [
            *(agent.current.id if agent.current else BASE for agent in self.round.writers()),
            *self.round.resolutions,
        ]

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
