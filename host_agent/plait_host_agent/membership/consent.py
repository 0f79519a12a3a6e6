"""Whose work this host takes. Only its owner changes that, and no order can run anything past it."""

from plait_host_agent.folders import Folders
from plait_proto.consent import Consent, Grant
from plait_proto.errors import PlaitError
from plait_proto.files import read_state, write_private
from plait_proto.v1 import host_pb2 as pb

REFUSAL = "its host's owner has not agreed to run it"


def load(folders: Folders) -> Consent:
    return read_state(folders.consent, Consent, "Delete it, and give your consent again.") or Consent()


def given(folders: Folders, assignment: pb.Assignment, confined: bool = True) -> bool:
    guest = assignment.guest
    try:
        return not guest or load(folders).given(guest, assignment.project_id, assignment.work_id, confined)
    except PlaitError:  # the offer reports a broken file
        return False


def change(folders: Folders, change: pb.ConsentChange) -> None:
    before = load(folders)
    after = before.model_copy(deep=True)
    if change.HasField("remove"):
        after.grants = [grant for grant in after.grants if not _grant(change.remove).covers(grant)]
    if change.HasField("add") and _grant(change.add) not in after.grants:
        after.grants.append(_grant(change.add))
    if change.HasField("unconfined"):
        after.unconfined = change.unconfined
    if after != before:
        write_private(folders.consent, after.model_dump_json(indent=2).encode())


def _grant(message: pb.Grant) -> Grant:
    return Grant(member=message.member, project=message.project, work=message.work)
