"""A person's turn in a copy: handing it over, and checkpointing what they did under their name."""

from plait_host_agent.holdings import notes
from plait_host_agent.site import Site
from plait_proto.errors import refused
from plait_proto.files import write_private
from plait_proto.ids import Commit, checked, commit_id, ref_name
from plait_proto.v1 import host_pb2 as pb


def open_copy(site: Site, project_id: str, work: str, edit: pb.Edit) -> pb.Opened:
    project, id = site.projects[project_id], checked(edit.copy_id)
    files = commit_id(edit.source.commit) if edit.source.commit else None
    copy = project.copies.find(id) or project.copies.take(id, commit_id(edit.start), files, asked=edit.local_files)
    if copy.setting_up:
        raise refused("Its copy is still being set up.", "Try again when the agent has started.")
    if not (baseline := site.folders.baseline(work, id)).exists():
        project.store.keep(ref_name(work, f"{id}-baseline"), commit := copy.snapshot().commit)
        write_private(baseline, commit.encode())
    return pb.Opened(path=str(copy.path), conversation=_conversation(site, work, edit))


async def close_copy(site: Site, project_id: str, work: str, edit: pb.Edit) -> pb.Edited:
    project, baseline = site.projects[project_id], site.folders.baseline(work, edit.copy_id)
    copy = project.copies.find(edit.copy_id)
    answer = baseline.with_name(checked(edit.item_id))
    if not copy or not baseline.exists():
        # It is here already if the coordinator went away between this host's answer and its own transaction.
        return pb.Edited.FromString(answer.read_bytes() if answer.exists() else b"")
    snapshot = await site.projects.run(copy.snapshot, edit.person)
    if stuck := [*snapshot.unmerged, *(f"{o.path} ({o.why})" for o in snapshot.omissions if o.blocking)]:
        raise refused(f"These cannot be checkpointed: {'; '.join(stuck[:20])}.", "Settle or undo them, and try again.")
    await site.projects.run(project.store.keep, ref_name(work, edit.item_id), snapshot.commit)
    touched = await site.projects.run(project.store.touched, Commit(baseline.read_text()), snapshot.commit)
    omissions = [pb.Omission(path=omission.path, why=omission.why) for omission in snapshot.omissions]
    details = pb.Details(omissions=omissions, conversation=_conversation(site, work, edit))
    item = pb.Item(id=edit.item_id, commit=snapshot.commit, report=edit.source.report)
    item.details = notes.put(site.folders, work, details.SerializeToString())
    site.journal.hold(work, item)
    edited = pb.Edited(item=item, edited=len(touched), files=snapshot.files, omitted=len(omissions))
    write_private(answer, edited.SerializeToString())
    baseline.unlink()
    # A live attempt's copy is for the attempt to release.
    if not (edit.keep_copy or omissions) and site.journal.state(edit.copy_id) in (None, "ended"):
        await site.projects.run(project.copies.release, edit.copy_id, site.folders.history(work, edit.item_id))
        site.projects.needs_tidying(project)
    return edited


def _conversation(site: Site, work: str, edit: pb.Edit) -> pb.Conversation | None:
    if (live := site.folders.conversation(work, edit.copy_id)).exists():
        return pb.Conversation.FromString(live.read_bytes())
    details = pb.Details.FromString(notes.get(site.folders, work, edit.source.details))
    return details.conversation if details.HasField("conversation") else None
