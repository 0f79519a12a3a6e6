"""A copy for the project's own commands: made, set up, and cleared away however its use ends."""

import asyncio
import os
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import structlog

from plait_host_agent import confinement, processes
from plait_host_agent.equipment import Equipment
from plait_host_agent.holdings.copies import Copies, remove_tree
from plait_host_agent.membership import consent
from plait_host_agent.running import ports
from plait_host_agent.running.transcript import Transcript
from plait_host_agent.site import Site
from plait_host_agent.workshop import setup
from plait_host_agent.workshop.commands import FAILED, Bench, Done, in_thread
from plait_proto.errors import PlaitError
from plait_proto.ids import Commit
from plait_proto.project_file import SETUP, ProjectFile
from plait_proto.v1 import host_pb2 as pb

__all__ = ["PREFIX", "Bench", "Unready", "laid", "leftovers", "opened", "project_file"]

# A bench's copy is the only record of it: its processes and its temporary folder are known by the copy's id.
PREFIX = "bench-"
log = structlog.get_logger()


class Unready(PlaitError):
    """No consent, or setup failed. The message is a fixed phrase; the hint may hold paths and output."""

    def __init__(self, done: Done) -> None:
        super().__init__(done.reason, done.report)
        self.done = done


def project_file(assignment: pb.Assignment) -> ProjectFile:
    return ProjectFile.model_validate_json(assignment.project_file or "{}")


@asynccontextmanager
async def opened(
    site: Site, assignment: pb.Assignment, commit: Commit, transcript: Transcript, *, set_up: bool = True
) -> AsyncIterator[Bench]:
    """A copy at `commit`, set up as the assignment's plait.toml says. Raises `Unready` if it may not or cannot be."""
    equipment, project = Equipment.load(site.folders), site.projects[assignment.project_id]
    confined = not await confinement.unavailable(equipment.config.confinement, site.folders.home)
    if not consent.given(site.folders, assignment, confined):
        raise Unready(Done(SETUP, FAILED, consent.REFUSAL))
    settings = project_file(assignment)
    try:
        async with laid(equipment, project.copies, project.roots(), settings, commit, transcript, confined) as bench:
            if set_up and settings.setup:
                bench.steps.append(done := await setup.run(bench, assignment))
                if done.failed:
                    raise Unready(done)
            yield bench
    finally:
        site.projects.needs_tidying(project)


@asynccontextmanager
async def laid(
    equipment: Equipment,
    copies: Copies,
    checkouts: tuple[Path, ...],
    project: ProjectFile,
    commit: Commit,
    transcript: Transcript,
    confined: bool,
) -> AsyncIterator[Bench]:
    """A copy with its local files, in which nothing has run yet."""
    id = f"{PREFIX}{os.urandom(6).hex()}"
    try:
        copy = await in_thread(copies.take, id, commit, asked=project.local_files)
        equipment = await in_thread(equipment.for_copy, copy)
        for notice in copy.notices():
            transcript.write("notice", notice)
        _temp(id).mkdir(mode=0o700)
        with ports.reserved() as reserved:
            yield Bench(equipment, project, copy, id, _temp(id), reserved, confined, transcript, checkouts)
    finally:
        await in_thread(_clear, copies, id)


def leftovers(site: Site) -> Iterator[Coroutine[Any, Any, None]]:
    """What clears away the benches of a daemon that was killed. Call it before any is opened."""
    for project in site.folders.projects():
        for slot in site.folders.copies(project).glob(f"copy-{PREFIX}*"):
            yield _recover(site, project, slot.name.removeprefix("copy-"))


async def _recover(site: Site, project: str, id: str) -> None:
    try:
        await processes.sweep(id)
        await asyncio.to_thread(_clear, site.projects[project].copies, id)
        site.projects.needs_tidying(site.projects[project])
    except (PlaitError, OSError) as error:
        log.error("a run's copy could not be cleared away", copy=id, error=str(error))


def _temp(id: str) -> Path:
    return confinement.temporary_folders() / id


def _clear(copies: Copies, id: str) -> None:
    with suppress(OSError):
        remove_tree(_temp(id))
    copies.release(id)
