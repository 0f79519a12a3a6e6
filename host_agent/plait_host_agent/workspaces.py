"""A room's files: browsing a version, taking in a newer base, and the empty repository of one with no project."""

import asyncio
import json
import os

from plait_host_agent.folders import Folders
from plait_host_agent.holdings.projects import Project
from plait_host_agent.membership import links
from plait_host_agent.site import Site
from plait_integration.git import Git, readable
from plait_integration.store import Store
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.ids import Commit, ProjectId, commit_id, ref_name
from plait_proto.v1 import host_pb2 as pb

MAX_VIEWED = 32 << 20


def read(store: Store, place: pb.Place) -> bytes:
    inside = ".." not in place.path.split("/") and not place.path.startswith("/")
    paths = ["--", f":(literal){place.path}"] if place.path else ["-r"]
    listed = store.git.records("ls-tree", "-lz", commit_id(place.commit), *paths) if inside else []
    entries = [(head.split(), name) for head, _, name in (line.partition(b"\t") for line in listed)]
    if not place.path:
        files = [
            {"path": readable(name), "size": int(head[3]) if head[1] == b"blob" else None} for head, name in entries
        ]
        return json.dumps(files).encode()
    for (_, kind, id, size), name in entries:
        if (kind, name) == (b"blob", os.fsencode(place.path)):
            if int(size) > MAX_VIEWED:
                raise refused(f"That file is over {MAX_VIEWED >> 20} MiB.", "Get it with `plait apply`.")
            return store.read([id.decode()])[0]
    raise PlaitError(f"That version has no file {place.path[:200]!r}.", kind=Kind.NOT_FOUND)


async def take_head(site: Site, project: Project, work: str, base: str) -> pb.Head:
    head = await site.projects.run(project.describe)
    if head.commit != base and await site.projects.run(project.find, commit := commit_id(head.commit)):
        head.item.CopyFrom(await hold_base(site, project, work, commit))
    return head


async def hold_base(site: Site, project: Project, work: str, commit: Commit) -> pb.Item:
    item = pb.Item(id=f"{work}-u{commit[:12]}", commit=commit)
    await asyncio.to_thread(project.store.keep, ref_name(work, item.id), commit)
    site.journal.hold(work, item)
    return item


def make_scratch(folders: Folders, project: str) -> None:
    root = folders.scratch(project)
    if not links.find(folders, root):
        if any(link.project == project for link in links.every(folders)):
            raise refused("That project has a checkout on this host already.")
        root.mkdir(parents=True, exist_ok=True)
        git = Git.isolated(root)
        git.run("init", "--quiet", "--initial-branch=main", "--object-format=sha1")
        # Its message keeps it apart from every other host's, so that the projects stay apart too.
        head = Store(root / ".git").commit(git.text("write-tree"), [], f"Begin {project}\n")
        git.run("update-ref", "HEAD", head)
        links.save(folders, links.Link(str(root), ProjectId(project), "sha1", head))
