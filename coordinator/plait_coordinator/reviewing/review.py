"""Reviewing a work: its changes by agent, comments on lines, verdicts, approving and accepting."""

import asyncio
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from plait_coordinator.rules.hosts import checking
from plait_coordinator.rules.model.fleet import Fleet
from plait_coordinator.rules.model.item import Item
from plait_coordinator.rules.model.judgement import Look, Verdict
from plait_coordinator.rules.model.split import MAX_COMMENT
from plait_coordinator.rules.model.team import Role
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import approving, commands, fixing, queries, rights
from plait_coordinator.rules.rounds import opening
from plait_coordinator.rules.shown.shapes import Comment
from plait_coordinator.transactions import State, Transaction
from plait_coordinator.working.changing import Changing
from plait_coordinator.working.reading import Reader
from plait_proto.changes import Changes, FileChange
from plait_proto.documents import Document
from plait_proto.errors import PlaitError, refused
from plait_proto.ids import COMMIT, Commit, HostId, ItemId, new_id
from plait_proto.parts import INTEGRATION, Reference, Text
from plait_proto.project_file import FORMAT
from plait_proto.v1 import host_pb2 as pb

MAX_COMMENTS = 2000
Remark = Annotated[Text, Field(max_length=MAX_COMMENT)]
Exact = Annotated[Commit, Field(pattern=COMMIT)]


class Line(Document):
    path: str = Field(pattern=r"^[^\x00]{1,4096}$")
    line: int = Field(ge=1, lt=2**31)
    side: Literal["old", "new"] = "new"
    quote: str = Field(default="", max_length=2100, description="With its sign. It is refused if it reads otherwise.")


class NewComment(Document):
    text: Remark
    agent: Reference | None = Field(default=None, description="The agent that it is about; with `at`, whose diff.")
    at: Line | None = Field(default=None, description="A line of the diff. It then waits to be sent to its writer.")


class NewVerdict(Document):
    verdict: Literal["approve", "reject", "send_back"] = Field(
        description="The driver's `reject` leaves the agent out. `send_back` sends it your comments and the text."
    )
    text: Remark | None = None
    attempt: int | None = Field(default=None, description="The one that you mean. It is refused if there is a newer.")


class Looked(Document):
    agent: Reference | None = None
    start: Exact
    commit: Exact


class Review(Changing):
    def __init__(self, state: State, reader: Reader) -> None:
        super().__init__(state)
        self._reader = reader

    async def changes(self, id: str, agent: str | None, paths: list[str], hunks: bool, new_only: bool) -> Changes:
        work = await asyncio.to_thread(self.get, id)
        item, span = self._span(work, agent)
        look = work.looks.get(self._me.id, {}).get(_subject(work, agent))
        span.paths.extend(paths)
        span.hunks = hunks
        if new_only and look:
            span.earlier_start, span.earlier = look.start, look.commit
        files = TypeAdapter(list[FileChange]).validate_json(
            await self._reader.read(work, item.holders, pb.Query(changes=span))
        )
        seen = None if not look else "all" if (look.start, look.commit) == (span.old, span.new) else "earlier"
        return Changes.model_validate({"start": span.old, "commit": span.new, "seen": seen, "files": files})

    def looked(self, id: str, look: Looked) -> None:
        with self._state.transaction(Role.VIEWER) as transaction, transaction.changing(id) as (work, _):
            rights.require_code(self._me, work.project)
            work.looks.setdefault(self._me.id, {})[_subject(work, look.agent)] = Look(
                start=look.start, commit=look.commit
            )

    async def comments(self, id: str) -> list[Comment]:
        work, found = await asyncio.to_thread(self._comments, id)
        at_once = asyncio.Semaphore(8)

        async def fill(comment: Comment, item: Item) -> None:
            async with at_once:
                with suppress(PlaitError):
                    at = pb.Anchor.FromString(
                        await self._reader.read(work, item.holders, pb.Query(note=item.details or ""))
                    )
                    comment.path, comment.line, comment.side, comment.quote = at.path, at.line, at.side, at.quote

        await asyncio.gather(*(fill(comment, work.items[comment.anchor]) for comment in found if comment.anchor))
        return found

    async def comment(self, id: str, new: NewComment) -> Comment:
        """The line's path and text stay on the hosts, in a note."""
        work = await asyncio.to_thread(self.get, id)
        rights.require_role(self._me, Role.COMMENTER)
        anchored = None
        if new.at:
            item, span = self._span(work, new.agent)
            query = pb.Annotate(
                span=span, at=pb.Anchor(**new.at.model_dump()), text=new.text, item_id=f"{id}-{new_id('l')}"
            )
            anchored = pb.Made.FromString(await self._reader.read(work, item.holders, pb.Query(annotate=query)))
        return await asyncio.to_thread(self._add, id, new, anchored)

    def send(self, id: str, numbers: list[int] | None) -> Work:
        """Comments on lines, to the agents that wrote them: all that you have not sent, or those."""
        with self._state.transaction(Role.COMMENTER) as transaction, transaction.changing(id) as (work, fleet):
            queries.require_open(work)
            comments = self._unsent(transaction.records.comments(work.id), numbers)
            if not comments:
                raise refused("There is no such comment on a line that waits to be sent.", "See `plait comments`.")
            named = {comment.agent for comment in comments}
            if not (writers := [each.name for each in work.round.writers() if each.name in named and not each.person]):
                message = "Those lines are a person's or an earlier round's, or their agent is left out: none was sent."
                raise refused(message, "Tell another agent with `plait guide`, or `plait continue --text`.")
            for name in writers:
                self._tell(transaction, work, fleet, name, [each for each in comments if each.agent == name], None)
            return work

    def judge(self, id: str, name: str, new: NewVerdict) -> Work:
        with self._state.transaction(Role.EDITOR) as transaction, transaction.changing(id) as (work, fleet):
            queries.require_open(work)
            rights.require_code(self._me, work.project)
            attempt, agent, now = queries.attempt(work, name, None), work.round.agent(name), transaction.now
            if new.attempt not in (None, attempt.number):
                raise refused(f"{agent.name} has made a new attempt since you looked.", "Look at it again.")
            verdict = Verdict(by=self._me.name, verdict=new.verdict, attempt=attempt.number, at=now)
            agent.verdicts = [*(each for each in agent.verdicts if each.by != verdict.by), verdict]
            transaction.record(f"review.{new.verdict}", work, agent=agent.name, attempt=attempt.number)
            if new.verdict == "send_back":
                unsent = self._unsent(transaction.records.comments(work.id), None)
                if not (own := [comment for comment in unsent if comment.agent == agent.name]) and not new.text:
                    raise refused(f"Say what {agent.name} should change.", "Give a text, or comment on lines first.")
                self._tell(transaction, work, fleet, agent.name, own, new.text)
                return work
            if new.text:
                self._store(transaction, work, new.text, agent.name, None)
            if new.verdict == "reject" and rights.drives(self._me, work):
                commands.leave_out(work, agent.name, now)
            return work

    def fix(self, id: str, agent: str | None) -> Work:
        with self._command(id, "fix", agent=agent) as (work, fleet, now):
            fixing.fix(work, agent, self._me.name, fleet, now)
        return work

    def check_again(self, id: str) -> Work:
        with self._command(id, "check") as (work, _, _):
            commands.retry(work)
        return work

    def approve(self, id: str, commit: str | None) -> Work:
        """With no commit, it is withdrawn."""
        with self._change(id, "approve" if commit else "unapprove", commit=commit) as (work, _, now):
            rights.require_role(self._me, Role.EDITOR)
            rights.require_code(self._me, work.project)
            if commit:
                approving.approve(work, commit, self._me.person, now)
            else:
                approving.withdraw(work, self._me.person)
        return work

    def accept(self, id: str, commit: str, override: str | None) -> Work:
        with self._command(id, "accept", commit=commit, override=override) as (work, _, now):
            approving.accept(work, commit, override, self._me.person, now)
        return work

    def _span(self, work: Work, agent: str | None) -> tuple[Item, pb.Span]:
        rights.require_code(self._me, work.project)
        if _subject(work, agent) != INTEGRATION:
            attempt = queries.attempt(work, agent or "", None)
            item = self._reader.checkpoint(work, attempt)
            start, steps = work.commit(attempt.start), [(_subject(work, agent), item.commit)]
        else:
            item, combination = queries.result(work), checking.combined(work)
            assert combination
            named = [(agent.name, commit) for agent, commit in opening.parts(work, combination)]
            start, steps = work.base, [*named, (FORMAT, item.commit)]
        parts = [pb.Part(name=name, commit=commit or "") for name, commit in steps]
        return item, pb.Span(old=start or "", new=item.commit or "", parts=parts)

    def _comments(self, id: str) -> tuple[Work, list[Comment]]:
        with self._state.reading() as records:
            return (work := records.work(id)), records.comments(work.id)

    def _add(self, id: str, new: NewComment, anchored: pb.Made | None) -> Comment:
        with self._state.transaction(Role.COMMENTER) as transaction, transaction.changing(id) as (work, _):
            named = _subject(work, new.agent)
            agent = anchored and anchored.agent if named == INTEGRATION else named
            item = anchored and Item.reported(anchored.item, "a comment", [], HostId(anchored.host_id))
            if item:
                work.items[item.id] = item
            return self._store(transaction, work, new.text, agent or None, item.id if item else None)

    def _store(
        self, transaction: Transaction, work: Work, text: str, agent: str | None, anchor: ItemId | None
    ) -> Comment:
        if (number := transaction.records.count_comments(work.id) + 1) > MAX_COMMENTS:
            raise refused(f"This work has {MAX_COMMENTS:,} comments, which is the limit.")
        comment = Comment(number=number, by=self._me.name, at=transaction.now, agent=agent, text=text, anchor=anchor)
        transaction.records.save_comment(work.id, comment)
        transaction.record("comment.added", work, number=number, agent=agent)
        return comment

    def _unsent(self, comments: list[Comment], numbers: list[int] | None) -> list[Comment]:
        chosen = (each for each in comments if (each.number in numbers if numbers else each.by == self._me.name))
        return [comment for comment in chosen if comment.anchor and not comment.sent]

    def _tell(
        self, transaction: Transaction, work: Work, fleet: Fleet, name: str, comments: list[Comment], text: str | None
    ) -> None:
        # Their words are in the text too, so that a driver who is asked to accept them sees what for.
        words = "\n".join([*filter(None, [text]), *(f"- {comment.text}" for comment in comments)])
        notes = [comment.anchor for comment in comments if comment.anchor]
        self._say(work, name, words, notes, fleet, transaction.now)
        for comment in comments:
            transaction.records.save_comment(work.id, comment.model_copy(update={"sent": True}))
        transaction.record("comment.sent", work, agent=name, numbers=[comment.number for comment in comments])


def _subject(work: Work, agent: str | None) -> str:
    return INTEGRATION if not agent or queries.is_integration(work.id, agent) else work.round.agent(agent).name
