"""What people say to each other about a work. No agent sees it."""

from typing import Annotated

from pydantic import Field

from plait_coordinator.rules.split import MAX_COMMENT, Reference, Text
from plait_coordinator.rules.team import Role
from plait_coordinator.rules.views import Comment
from plait_coordinator.transactions import State
from plait_proto.documents import Document
from plait_proto.errors import refused

MAX_COMMENTS = 2000


class NewComment(Document):
    text: Annotated[Text, Field(max_length=MAX_COMMENT)]
    agent: Reference | None = Field(default=None, description="The agent that it is about.")


class Comments:
    def __init__(self, state: State) -> None:
        self._state = state

    def of(self, id: str) -> list[Comment]:
        with self._state.reading() as records:
            return records.comments(records.work(id).id)

    def add(self, id: str, new: NewComment) -> Comment:
        with self._state.transaction(Role.COMMENTER) as transaction:
            work = transaction.records.work(id)
            if (number := transaction.records.count_comments(work.id) + 1) > MAX_COMMENTS:
                raise refused(f"This work has {MAX_COMMENTS:,} comments, which is the limit.")
            agent = work.round.agent(new.agent).name if new.agent else None
            comment = Comment(number=number, by=self._state.caller.name, at=transaction.now, agent=agent, text=new.text)
            transaction.records.add_comment(work.id, comment)
            transaction.record("comment.added", work, number=number, agent=agent)
            transaction.wake.add(work.id)
            return comment
