"""From a launch to all that its harness needs: the copy, the prompt, the confinement and the permission level."""

import json
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from plait_host_agent.confinement import temporary_folders
from plait_host_agent.equipment import Equipment
from plait_host_agent.harnesses.base import Harness, Task
from plait_host_agent.harnesses.listener import Conversation
from plait_host_agent.holdings import notes
from plait_host_agent.holdings.copies import Copy, remove_tree
from plait_host_agent.journal import Begun
from plait_host_agent.running import attachments, prompt
from plait_host_agent.site import Site
from plait_proto.agents import Permission
from plait_proto.files import write_private
from plait_proto.ids import checked, commit_id
from plait_proto.v1 import host_pb2 as pb


@dataclass(frozen=True)
class Prepared:
    task: Task
    copy: Copy
    going_on: str
    earlier: pb.Conversation
    notices: list[str]


def marker(site: Site, attempt: str) -> str:
    return f"{site.host}-{checked(attempt)}"


def temp(site: Site, attempt: str) -> Path:
    """Not under the host's own folder, whose path can be too long for the sockets that tools make here."""
    return temporary_folders() / marker(site, attempt)


def prepare(
    site: Site,
    begun: Begun,
    launch: pb.Launch,
    equipment: Equipment,
    permission: Permission,
    confined: bool,
    local_files: list[str],
) -> Prepared:
    project, harness = site.projects[begun.project], equipment.harness(launch.harness)
    note = partial(notes.get, site.folders, begun.work)
    brief, folder = site.folders.attempt(begun.work, begun.id) / "brief", temp(site, begun.id)
    brief.write_bytes(launch.brief.encode())
    remove_tree(folder)  # of a try that ran out of space
    folder.mkdir(mode=0o700)
    details = pb.Details.FromString(note(launch.resume.item.details))
    if details.unmerged:
        write_private(site.folders.inherited(begun.work, begun.id), details.SerializeToString())
    start, restore = commit_id(launch.start), launch.resume.item.commit
    settings = harness.footprint().project
    project.running.add(begun.id)
    copy = project.copies.take(begun.id, start, commit_id(restore) if restore else None, settings, local_files)

    notices = copy.notices()
    # Where an agent may do anything already, the settings that an earlier one wrote give it nothing more.
    trusted = (confined and permission is Permission.UNATTENDED) or not _changed(site, begun, launch, harness)
    notices += [] if trusted else ["An agent changed the tool's settings in the project, so they are not loaded."]
    # Even if empty: guidance may bring files after the sandbox has been made.
    (attached := site.folders.attachments(begun.work)).mkdir(mode=0o700, exist_ok=True)
    with_files = partial(attachments.named, folders=site.folders, work=begun.work, attachments=launch.attachments)
    sandbox = equipment.sandbox(harness, [copy.path, folder], [project.store.path / "objects", brief, attached])
    task = Task(
        marker=marker(site, begun.id),
        agent=launch.agent,
        attempt=begun.fence,
        prompt=with_files(prompt.opening(launch, project.store, note, copy.missing())),
        brief_file=brief,
        copy=copy.path,
        temp=folder,
        writer=launch.writer,
        model=launch.model,
        effort=launch.effort,
        permission=permission,
        trust_project=trusted,
        wrap=sandbox.wrap if confined else None,
        checkouts=project.roots(),
    )
    return Prepared(task, copy, with_files(prompt.going_on(launch, details)), details.conversation, notices)


async def conversation(
    site: Site, begun: Begun, name: str, harness: Harness, prepared: Prepared
) -> Conversation | None:
    """The one to go on with: this host's own, or one that a move has brought."""
    earlier, found = prepared.earlier, None
    if earlier.harness == name and earlier.host_id == site.host:
        found = unpacked(earlier.state)
    elif earlier.harness == name and earlier.packed and harness.abilities.moves:
        found = await harness.unpack(earlier.packed, prepared.task)
    if found:
        remember(site, begun, name, found)
    elif earlier.harness:
        prepared.notices.append("Its conversation could not come along, so it begins with a hand-off summary.")
    return found


def remember(site: Site, begun: Begun, harness: str, conversation: Conversation) -> None:
    packed = pb.Conversation(host_id=site.host, harness=harness, state=json.dumps(asdict(conversation)))
    write_private(site.folders.conversation(begun.work, begun.id), packed.SerializeToString())


def unpacked(state: str) -> Conversation:
    return Conversation(**json.loads(state))


def _changed(site: Site, begun: Begun, launch: pb.Launch, harness: Harness) -> bool:
    settings = [path for path in harness.footprint().project if not path.endswith(".md")]
    base, files = commit_id(launch.base), commit_id(launch.resume.item.commit or launch.start)
    if not settings or base == files:
        return False
    git = site.projects[begun.project].store.git
    return not git.succeeds("diff-tree", "-r", "--quiet", base, files, "--", *(f":(icase){path}" for path in settings))
