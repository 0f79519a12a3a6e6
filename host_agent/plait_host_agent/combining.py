"""The integration agent's work on a host: combining writers, and taking a person's resolution of a conflict."""

import json
import os
from pathlib import Path

from plait_host_agent.holdings import notes
from plait_host_agent.site import Site
from plait_integration.combining import resolutions
from plait_integration.combining.combine import Writer, combine
from plait_integration.comparing import layouts
from plait_integration.store import Store
from plait_proto.errors import PlaitError, refused
from plait_proto.ids import checked, commit_id, ref_name
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import BASE_ITEM

MAX_LISTED = 1000


async def run(site: Site, assignment: pb.Assignment, order: pb.CombineOrder) -> None:
    if order.starts_agent:
        site.projects.anticipate(assignment.project_id)
    await site.journal.until_held(assignment.work_id, [BASE_ITEM, *order.needs])
    combined = await site.projects.run(_combine, site, assignment, order)
    site.journal.report(pb.Report(work_id=assignment.work_id, combined=combined), holding=combined.item)


def _combine(site: Site, assignment: pb.Assignment, order: pb.CombineOrder) -> pb.Combined:
    report = pb.Combined(item=pb.Item(id=checked(order.combination_id)))
    details = pb.Details()
    try:
        store, base = site.projects[assignment.project_id].store, commit_id(assignment.base.commit)
        writers = [Writer(w.agent, commit_id(w.start), commit_id(w.item.commit)) for w in order.writers]
        result = combine(store, base, writers, list(map(commit_id, order.resolutions)))
        report.combined.extend(result.combined)
        report.steps.extend(result.steps)
        commit = result.commit
        if conflict := result.conflict:
            commit = conflict.commit
            report.conflict_agent, report.conflict_count = conflict.agent, len(conflict.files)
            report.in_lock_files = all(layouts.is_lock(os.fsencode(file.path)) for file in conflict.files)
            report.conflict_against.extend(conflict.against)
            for file in conflict.files[:MAX_LISTED]:
                lines = [pb.Lines(first=first, last=last) for first, last in file.lines]
                details.conflicts.add(path=file.path, kind=file.kind, lines=lines)
        else:
            report.files = len(store.touched(commit_id(order.since) if order.since else base, commit))
        store.keep(ref_name(assignment.work_id, report.item.id), commit)
        report.item.commit = commit
    except (PlaitError, OSError) as error:
        details = pb.Details(error=str(error))
    report.item.details = notes.put(site.folders, assignment.work_id, details.SerializeToString())
    return report


def open_conflict(site: Site, project: str, conflict: pb.Item) -> Path:
    copies = site.projects[project].copies
    return (copies.find(checked(conflict.id)) or copies.take(conflict.id, commit_id(conflict.commit))).path


async def close_conflict(site: Site, project_id: str, work: str, conflict: pb.Item) -> pb.Item:
    project, id = site.projects[project_id], f"{checked(conflict.id)}-resolved"
    copy = project.copies.find(conflict.id)
    if not copy:
        # It is here already if the coordinator went away between this host's answer and its own transaction.
        if recorded := site.journal.item(work, id):
            return recorded
        raise refused("This conflict has not been opened on this host.", "Run `plait resolve --by-hand` first.")
    snapshot = await site.projects.run(copy.snapshot)
    if snapshot.omissions:
        listed = "; ".join(f"{omission.path} ({omission.why})" for omission in snapshot.omissions[:20])
        raise refused(f"These cannot be part of a resolution: {listed}.", "Undo or remove them, and try again.")
    commit = await site.projects.run(resolutions.record, project.store, commit_id(conflict.commit), snapshot.tree)
    await site.projects.run(project.store.keep, ref_name(work, id), commit)
    item = pb.Item(id=id, commit=commit)
    site.journal.hold(work, item)
    await site.projects.run(project.copies.release, conflict.id)
    site.projects.needs_tidying(project)
    return item


def sides(store: Store, query: pb.Resolve) -> bytes:
    found = resolutions.sides(store, commit_id(query.conflict), query.files[0].path)
    return json.dumps(dict(zip(("marked", "ours", "theirs"), found, strict=True))).encode()


async def resolve(site: Site, project: str, work: str, query: pb.Resolve) -> pb.Made:
    store, choices = site.projects[project].store, {file.path: (file.take, file.text) for file in query.files}
    commit = await site.projects.run(resolutions.record_choices, store, commit_id(query.conflict), choices)
    await site.projects.run(store.keep, ref_name(work, query.item_id), commit)
    item = pb.Item(id=query.item_id, commit=commit)
    site.journal.hold(work, item)
    return pb.Made(item=item, host_id=site.host)
