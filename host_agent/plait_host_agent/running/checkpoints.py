"""What an ended attempt leaves behind: its checkpoint, its notes, and the verdict on both."""

import asyncio
import os
from contextlib import suppress
from dataclasses import replace

from plait_host_agent.harnesses.base import Outcome
from plait_host_agent.holdings import notes
from plait_host_agent.journal import Begun
from plait_host_agent.running import prompt
from plait_host_agent.site import Site
from plait_integration.snapshots.snapshot import Snapshot
from plait_proto.errors import PlaitError
from plait_proto.ids import ref_name, rolling_id
from plait_proto.v1 import host_pb2 as pb
from plait_proto.words import counted

_TAIL = 32 << 10


class NoSpace(Exception):
    """The checkpoint can be taken once there is room."""


def record(site: Site, attempt: Begun, outcome: Outcome, last: pb.Running) -> pb.Ended:
    ended = pb.Ended(attempt_id=attempt.id, fence=attempt.fence, last=last, conclusion=outcome.conclusion)
    details = pb.Details(error=outcome.detail.encode(errors="replace").decode(), conversation=_talk(site, attempt))
    details.answer = outcome.answer
    fault, transcript = "", site.folders.attempt(attempt.work, attempt.id) / "transcript"
    if attempt.writer:
        try:
            if snapshot := _snapshot(site, attempt, attempt.id, outcome.finished):
                # Ignored files are mostly build output. But they may be all that an agent has to show.
                if not (outcome.finished and snapshot.files):
                    snapshot = replace(snapshot, omissions=snapshot.omissions + snapshot.ignored)
                omitted = snapshot.omissions + snapshot.provided
                ended.item.commit, ended.files, ended.omitted = snapshot.commit, snapshot.files, len(omitted)
                details.omissions.extend(pb.Omission(path=o.path, why=o.why) for o in omitted)
                ended.copy_kept = bool(snapshot.omissions or snapshot.unmerged)
                fault = _fault(snapshot, last.refused, details)
        except (PlaitError, OSError) as error:
            if site.space.explains(error) and site.projects[attempt.project].copies.find(attempt.id):
                raise NoSpace(error) from error
            fault, ended.copy_kept = "its files could not be checkpointed", True
            details.error = f"{error}\n{details.error}".encode(errors="replace").decode().strip()
    # A person is still in it.
    ended.copy_kept |= site.folders.baseline(attempt.work, attempt.id).exists()
    ended.finished = outcome.finished and not fault
    ended.reason = fault if outcome.finished else outcome.reason
    ended.verdict = "" if attempt.writer else prompt.verdict(outcome.report)
    ended.item.id = attempt.id
    ended.size = len(report := outcome.report.encode(errors="replace"))
    ended.item.report = notes.put(site.folders, attempt.work, report)
    if (asked := site.folders.prompt(attempt.work, attempt.id)).exists():
        ended.item.prompt = notes.put(site.folders, attempt.work, asked.read_bytes())
    ended.item.details = notes.put(site.folders, attempt.work, details.SerializeToString())
    ended.item.transcript = notes.put(
        site.folders, attempt.work, transcript.read_bytes() if transcript.exists() else b""
    )
    return ended


async def supersede(site: Site, project: str, work: str, item: pb.Item) -> None:
    """With an attempt's last checkpoint here, the objects of its rolling ones can go at the store's next collection."""
    if item.commit and site.journal.holds_like(work, f"{item.id}-r%"):
        with suppress(PlaitError, OSError):
            await asyncio.to_thread(site.projects[project].store.drop, ref_name(work, rolling_id(item.id, 1)))


def rolled(site: Site, attempt: Begun, number: int, snapshot: Snapshot, tail: str) -> pb.Rolled:
    id = rolling_id(attempt.id, number)
    site.projects[attempt.project].store.keep(ref_name(attempt.work, id), snapshot.commit)
    return _under_way(site, attempt, id, snapshot, pb.Details(), tail)


def packed(site: Site, attempt: Begun, number: int, conversation: str) -> pb.Rolled:
    """For a move. Unlike a rolling checkpoint, it is refused unless it has every edit."""
    id, details = rolling_id(attempt.id, number), pb.Details(conversation=_talk(site, attempt))
    if conversation:
        details.conversation.packed = conversation
    if snapshot := _snapshot(site, attempt, id, must_exist=True) if attempt.writer else None:
        if fault := _stuck(snapshot):
            return pb.Rolled(fault=fault)
        snapshot = replace(snapshot, omissions=snapshot.omissions + snapshot.ignored)
    return _under_way(site, attempt, id, snapshot, details, "")


def _under_way(
    site: Site, attempt: Begun, id: str, snapshot: Snapshot | None, details: pb.Details, tail: str
) -> pb.Rolled:
    """With the end of the transcript, for another host's hand-off summary. `tail` is one that is recent enough."""
    report = pb.Rolled(item=pb.Item(id=id))
    if snapshot:
        report.item.commit, report.files = snapshot.commit, snapshot.files
        details.unmerged.extend(snapshot.unmerged)
        details.omissions.extend(pb.Omission(path=o.path, why=o.why) for o in snapshot.omissions)
    with (site.folders.attempt(attempt.work, attempt.id) / "transcript").open("rb") as transcript:
        start = transcript.seek(max(0, transcript.seek(0, os.SEEK_END) - _TAIL))
        lines = transcript.readlines()[bool(start) :]
    report.item.transcript = tail or notes.put(site.folders, attempt.work, b"".join(lines))
    report.item.details = notes.put(site.folders, attempt.work, details.SerializeToString())
    return report


def _talk(site: Site, attempt: Begun) -> pb.Conversation | None:
    path = site.folders.conversation(attempt.work, attempt.id)
    return pb.Conversation.FromString(path.read_bytes()) if path.exists() else None


def _snapshot(site: Site, attempt: Begun, id: str, must_exist: bool) -> Snapshot | None:
    project = site.projects[attempt.project]
    copy = project.copies.find(attempt.id)
    if not copy:
        if must_exist:
            raise PlaitError("Its copy was deleted while it ran.", "Start it again.")
        return None
    snapshot = copy.snapshot()
    project.store.keep(ref_name(attempt.work, id), snapshot.commit)
    # A resumed copy has the markers of an unfinished merge, but git no longer knows of them.
    inherited = site.folders.inherited(attempt.work, attempt.id)
    if paths := pb.Details.FromString(inherited.read_bytes()).unmerged if inherited.exists() else None:
        return replace(snapshot, unmerged=sorted({*snapshot.unmerged, *project.store.marked(snapshot.commit, paths)}))
    return snapshot


def _fault(snapshot: Snapshot, refused: int, details: pb.Details) -> str:
    """Why these files are no success, whatever the tool said."""
    if snapshot.unmerged:
        details.unmerged.extend(snapshot.unmerged)
        details.error = "Unmerged: " + ", ".join(snapshot.unmerged[:100])
        return f"it ended in the middle of a merge, with {counted(len(snapshot.unmerged), 'unmerged file')}"
    if stuck := _stuck(snapshot):
        return stuck
    if refused and not snapshot.files:
        return f"it changed nothing, after being denied {counted(refused, 'tool call')}"
    return ""


def _stuck(snapshot: Snapshot) -> str:
    count = sum(omission.blocking for omission in snapshot.omissions)
    return f"{counted(count, 'edit')} cannot travel in a checkpoint" if count else ""
