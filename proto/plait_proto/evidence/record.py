"""What evidence records. People store it, so these shapes are its own: a change that is more than a new optional key
needs a new `file.FORMAT`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any

from pydantic import AwareDatetime, BaseModel, Field

from plait_proto.ids import COMMIT, Commit

# Checked, since they become git's arguments.
ObjectId = Annotated[Commit, Field(pattern=COMMIT)]


class Note(BaseModel):
    """The coordinator knows its digest, and the signer adds its text if it holds that."""

    digest: str
    text: str | None = None


class Tool(BaseModel):
    tool: str = ""
    version: str = ""
    model: str = ""
    effort: str = ""
    permission: str = ""
    confined: bool = False


class Usage(BaseModel):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


class Conclusion(BaseModel):
    decision: str | None = None
    met: list[bool] = []
    picks: list[str] = []


class Attempt(BaseModel):
    number: int
    status: str
    reason: str | None = None
    host: str
    harness: str | None = None
    person: str | None = None
    tool: Tool | None = None
    started_at: AwareDatetime
    ended_at: AwareDatetime | None = None
    start: ObjectId | None = None
    commit: ObjectId | None = None
    files: int | None = None
    usage: Usage = Usage()
    verdict: str | None = None
    conclusion: Conclusion | None = None
    prompt: Note | None = None
    report: Note | None = None
    answer: Note | None = None  # to a duty, as JSON


class Guidance(BaseModel):
    by: str
    at: datetime
    state: str
    text: str


class Agent(BaseModel):
    name: str
    responsibility: str
    brief: str
    after: list[str] = []
    duty: str | None = None
    left_out: bool = False
    guidance: list[Guidance] = []
    attempts: list[Attempt] = []


class Check(BaseModel):
    name: str
    state: str
    reason: str = ""
    seconds: float = 0
    commit: ObjectId | None = None
    host: str | None = None


class Writer(BaseModel):
    name: str
    start: ObjectId
    commit: ObjectId


class Result(BaseModel):
    """How it was made. `commit` is `combined`, or the formatter's commit on top of that."""

    writers: list[Writer]
    resolutions: list[ObjectId] = []
    combined: ObjectId
    commit: ObjectId
    tree: ObjectId | None = None  # of `commit`, from the signer
    files: int | None = None

    def inputs(self) -> set[Commit]:
        changes = (commit for writer in self.writers for commit in (writer.start, writer.commit))
        return {*changes, *self.resolutions, self.combined, self.commit}


class Round(BaseModel):
    number: int
    kind: str
    text: str | None = None
    by: str | None = None
    at: datetime | None = None
    agents: list[Agent] = []
    checks: list[Check] = []
    result: Result | None = None


class Revision(BaseModel):
    number: int
    kind: str
    by: str
    at: datetime
    approved_by: str | None = None
    approved_at: datetime | None = None
    content: Note  # as JSON. What a person wrote or approved has no digest


class Decision(BaseModel):
    by: str
    at: datetime
    kind: str
    data: dict[str, Any] = {}


class Approval(BaseModel):
    by: str
    at: datetime
    commit: ObjectId
    outdated: bool = False
    override: str | None = None
    overridden: list[str] = []


class Subject(BaseModel):
    id: str
    request: str
    author: str
    driver: str
    created_at: datetime
    recorded_at: datetime
    under_way: bool = False
    base: ObjectId
    uncommitted: bool = False  # the base is a snapshot, on top of `Changes.needs`
    scratch: bool = False  # it began with no repository, so no checkout has its base
    criteria: list[str] = []
    approvals: list[Approval] = []
    acceptance: Approval | None = None
    pull_request: str | None = None
    signed_on: str = ""


class Changes(BaseModel):
    """A git bundle of every result's inputs, which are the parents of `tip`."""

    needs: ObjectId | None = None  # with none, it has the base too
    tip: ObjectId
    bundle: str  # in base64


class Record(BaseModel):
    work: Subject
    revisions: list[Revision] = []
    rounds: list[Round] = Field(min_length=1)
    decisions: list[Decision] = []
    changes: Changes | None = None

    @property
    def result(self) -> Result | None:
        return self.rounds[-1].result

    def results(self) -> dict[int, Result]:
        return {each.number: each.result for each in self.rounds if each.result}

    def lineage(self) -> Iterator[Result]:
        """The last round's result, and those that it was made from. A restore passes over some."""
        wanted = {self.result.combined} if self.result else set()
        for result in reversed(self.results().values()):
            if result.combined in wanted:
                wanted |= {writer.commit for writer in result.writers}
                yield result

    def attempts(self) -> Iterator[tuple[Agent, Attempt]]:
        return ((agent, attempt) for each in self.rounds for agent in each.agents for attempt in agent.attempts)
