"""A change as a reviewer reads it, and the lines that they comment on."""

from pydantic import TypeAdapter

from plait_host_agent.holdings import notes
from plait_host_agent.site import Site
from plait_integration import attributing
from plait_integration.store import Store
from plait_proto.changes import FileChange
from plait_proto.errors import invalid, refused
from plait_proto.ids import checked, commit_id
from plait_proto.project_file import FORMAT
from plait_proto.v1 import host_pb2 as pb


def changes(store: Store, span: pb.Span) -> bytes:
    return TypeAdapter(list[FileChange]).dump_json(_changes(store, span))


async def annotate(site: Site, project: str, work: str, query: pb.Annotate) -> pb.Made:
    at, span = query.at, query.span
    span.paths.append(at.path)
    span.hunks = True
    for file in await site.projects.run(_changes, site.projects[project].store, span):
        for hunk in file.hunks or ():
            for (old, new, line), writer in zip(attributing.numbered(hunk), hunk.writers, strict=True):
                if at.line == (old if at.side == "old" else new):
                    if at.quote not in ("", line):
                        raise refused("That line has changed since you looked.", "Comment on it as it is now.")
                    at.quote = line
                    text = f"On line {at.line} of {at.path}{' as it was' * (at.side == 'old')}:\n{line}\n\n{query.text}"
                    item = pb.Item(id=checked(query.item_id), report=notes.put(site.folders, work, text.encode()))
                    item.details = notes.put(site.folders, work, at.SerializeToString())
                    site.journal.hold(work, item)
                    # The formatter can be told nothing, so its lines count as the nearest writer's.
                    near = (writer, *reversed(hunk.agents), *reversed(file.agents))
                    agent = next((name for name in near if name and name != FORMAT), "")
                    return pb.Made(item=item, agent=agent, host_id=site.host)
    raise invalid(f"Line {at.line} of {at.path} is not in this diff.", "See its lines with `plait review`.")


def _changes(store: Store, span: pb.Span) -> list[FileChange]:
    start, parts = commit_id(span.old), [(part.name, commit_id(part.commit)) for part in span.parts]
    seen = [commit_id(span.earlier_start), commit_id(span.earlier)] if span.earlier else []
    # What was seen may have been a rolling checkpoint, or another host's. All of the change is shown then.
    earlier = attributing.carried_over(store, seen[0], seen[1], start) if seen and not store.lacking(seen) else None
    return attributing.changes(store, start, parts, span.paths, span.hunks, earlier)
