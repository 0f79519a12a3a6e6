"""Attachments' bytes, and which works and drafts refer to them."""

from collections.abc import Iterable
from datetime import datetime

import sqlalchemy as sa

from plait_coordinator.rules.model.attaching import Attachment
from plait_coordinator.rules.model.team import Member
from plait_coordinator.store.scope import Scope
from plait_coordinator.store.tables import attachment_uses as uses
from plait_coordinator.store.tables import attachments
from plait_proto.errors import Kind, PlaitError, invalid
from plait_proto.ids import ProjectId


class AttachmentRecords(Scope):
    def add_attachment(self, new: Attachment, content: bytes, project: ProjectId, by: Member, now: datetime) -> None:
        row = {"id": new.id, "team": by.team, "project": project, "author": by.id, "size": new.size}
        self._insert(attachments, [{**row, "at": now.timestamp(), "state": new.model_dump_json(), "content": content}])

    def attachment(self, id: str) -> tuple[Attachment, ProjectId]:
        if row := self._run(self._select(attachments.c.state, attachments.c.project).filter_by(id=id)).first():
            return Attachment.model_validate_json(row.state), row.project
        hint = "One is deleted when no draft or open work has it. Attach the file again."
        raise PlaitError(f"There is no attachment {id!r}.", hint, Kind.NOT_FOUND)

    def attachments(self, project: str, ids: Iterable[str]) -> list[Attachment]:
        found = list(map(self.attachment, dict.fromkeys(ids)))
        for attachment, own in found:
            if own != project:
                raise invalid(f"{attachment.name} was attached in another project.", "Attach it again in this one.")
        return [attachment for attachment, _ in found]

    def attachment_content(self, id: str) -> bytes:
        return bytes(self._run(self._select(attachments.c.content).filter_by(id=id)).scalar() or b"")

    def bytes_attached_by(self, member: Member, least_each: int) -> int:
        size = sa.case((attachments.c.size < least_each, least_each), else_=attachments.c.size)
        return self._run(sa.select(sa.func.sum(size)).where(attachments.c.author == member.id)).scalar() or 0

    def refer(self, holder: str, to: Iterable[Attachment]) -> None:
        """From now on the work or draft refers to exactly these."""
        self._run(uses.delete().filter_by(holder=holder))
        self._insert(uses, [{"attachment": id, "holder": holder} for id in {each.id for each in to}])

    def drop_unused_attachments(self, added_by: datetime) -> None:
        used = sa.exists().where(uses.c.attachment == attachments.c.id)
        self._run(attachments.delete().where(attachments.c.at <= added_by.timestamp(), ~used))
