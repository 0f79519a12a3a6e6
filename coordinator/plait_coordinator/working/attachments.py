"""Adding attachments, and who gets to read them."""

from contextlib import suppress

from plait_coordinator.rules.model.attaching import MAX_OF_A_MEMBER, Attachment, check_size, image_type
from plait_coordinator.rules.model.team import Role
from plait_coordinator.rules.people import rights
from plait_coordinator.transactions import State
from plait_proto.errors import PlaitError, refused
from plait_proto.ids import HostId, new_id

_LEAST_COUNTED = 4 << 10  # so that the limit on bytes is one on number too


class Attachments:
    def __init__(self, state: State) -> None:
        self._state, self._me = state, state.caller

    def add(self, project: str, name: str, content: bytes) -> Attachment:
        new = Attachment(id=new_id("f"), name=name, size=len(content), image=bool(image_type(content)))
        with self._state.transaction(Role.COMMENTER) as transaction:
            records = transaction.records
            found = records.project(project)
            check_size(name, new.size)
            if records.bytes_attached_by(self._me, _LEAST_COUNTED) + new.size > MAX_OF_A_MEMBER:
                hint = "Close or discard works, or remove drafts, that have some. They are freed within a day."
                raise refused(f"Your attachments have reached {MAX_OF_A_MEMBER >> 30} GiB, which is the limit.", hint)
            records.add_attachment(new, content, found.id, self._me, transaction.now)
        return new

    def read(self, id: str) -> tuple[Attachment, bytes]:
        with self._state.reading() as records:
            attachment, project = records.attachment(id)
            rights.require_code(self._me, project)  # a screenshot is often of code
            return attachment, records.attachment_content(id)


def for_host(state: State, host: HostId, work_id: str, id: str) -> bytes:
    """Empty unless it was meant for an agent that the host was given."""
    with state.reading() as records, suppress(PlaitError):
        work = records.work(work_id)
        agents = [agent for agent, attempt in work.round.attempts() if attempt.host == host]
        meant = any(each.id == id for agent in agents for each in work.attachments_for(agent))
        return records.attachment_content(id) if meant else b""
    return b""
