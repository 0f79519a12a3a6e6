"""An attempt on its host: from the order to start until its processes are gone and its end is journalled."""

import asyncio
import sqlite3
import tempfile
from collections.abc import Coroutine
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import structlog

from plait_host_agent.harnesses import Outcome, Task
from plait_host_agent.holdings import notes
from plait_host_agent.holdings.copies import remove_tree
from plait_host_agent.journal import Begun
from plait_host_agent.running import checkpoints, processes, prompt
from plait_host_agent.running.transcript import Transcript
from plait_host_agent.site import Site
from plait_proto.errors import PlaitError
from plait_proto.files import write_private
from plait_proto.ids import checked, commit_id
from plait_proto.v1 import host_pb2 as pb

T = TypeVar("T")
_ACTION_SECONDS = 1
_RETRY_SECONDS = 5
log = structlog.get_logger()


class Attempt:
    def __init__(self, site: Site, begun: Begun) -> None:
        self._site, self._begun = site, begun
        self._marker = f"{site.host}-{checked(begun.id)}"
        self._folder = site.folders.attempt(begun.work, begun.id)
        # Not under the host's own folder, whose path can be too long for the sockets that tools make here.
        self._temp = Path(tempfile.gettempdir(), f"plait-{self._marker}")
        self._stopped: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.transcript = Transcript(self._folder / "transcript")

    def stop(self, reason: str) -> None:
        if not self._stopped.done():
            self._stopped.set_result(reason)

    async def run(self, launch: pb.Launch | None) -> None:
        with closing(self.transcript):
            try:
                outcome = await self._perform(launch) if launch else Outcome(False, "its host has no record of it")
            except Exception as error:
                log.exception("an attempt broke", attempt=self._begun.id)
                await self._sweep()
                outcome = Outcome(False, "its host could not run it", str(error))
        await self._conclude(outcome)

    async def recover(self) -> None:
        """End an attempt that the daemon was running when it died, and keep what it had made."""
        self.transcript.close()
        await self._sweep()
        await self._conclude(Outcome(False, "its host's daemon was restarted"))

    async def _sweep(self) -> None:
        try:
            await processes.sweep(self._marker)
        except PlaitError as error:
            log.error("an attempt left processes behind", attempt=self._begun.id, error=str(error))

    async def _perform(self, launch: pb.Launch) -> Outcome:
        site, begun = self._site, self._begun
        await self._unless_stopped(site.journal.until_held(begun.work, launch.needs))
        if self._stopped.done():
            return Outcome(False, self._stopped.result())
        site.journal.begin(begun)
        try:
            harness = site.offers.harness(launch.harness)
        except PlaitError as error:
            return Outcome(False, f"the harness {launch.harness} is not set up on its host", str(error))
        try:
            task = await site.projects.run(self._prepare, launch)
        except (PlaitError, OSError) as error:
            return Outcome(False, "its copy could not be made", str(error))
        actions: asyncio.Queue[str] = asyncio.Queue()
        async with asyncio.TaskGroup() as tasks:
            reporting = tasks.create_task(self._report_actions(actions))
            outcome = await self._unless_stopped(harness.run(task, self.transcript, actions.put_nowait))
            reporting.cancel()
        return outcome or Outcome(False, self._stopped.result())

    def _prepare(self, launch: pb.Launch) -> Task:
        begun = self._begun
        project = self._site.projects[begun.project]
        brief = self._folder / "brief"
        brief.write_bytes(launch.brief.encode())
        self._temp.mkdir(mode=0o700)
        restore = commit_id(launch.resume.item.commit) if launch.HasField("resume") else None
        if details := notes.get(self._site.folders, begun.work, launch.resume.item.details):
            write_private(self._site.folders.inherited(begun.work, begun.id), details)
        project.running.add(begun.id)
        copy = project.copies.take(begun.id, commit_id(launch.start), restore)
        text = prompt.compose(launch, project.store, partial(notes.get, self._site.folders, begun.work), copy.missing())
        return Task(self._marker, launch.agent, begun.fence, text, brief, copy.path, self._temp, launch.writer)

    async def _unless_stopped(self, work: Coroutine[Any, Any, T]) -> T | None:
        async with asyncio.TaskGroup() as tasks:
            task = tasks.create_task(work)
            either: list[asyncio.Future[Any]] = [task, self._stopped]
            if not self._stopped.done():
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            task.cancel()
        return None if task.cancelled() else task.result()

    async def _report_actions(self, actions: asyncio.Queue[str]) -> None:
        """The newest action, at most once a second: each one is a transaction on the coordinator."""
        running = pb.Running(attempt_id=self._begun.id, fence=self._begun.fence)
        while True:
            with suppress(sqlite3.Error):  # a full disk is no reason to end the agent
                self._site.journal.report(pb.Report(work_id=self._begun.work, running=running))
            await asyncio.sleep(_ACTION_SECONDS)
            running.last_action = await actions.get()
            while not actions.empty():
                running.last_action = actions.get_nowait()

    async def _conclude(self, outcome: Outcome) -> None:
        site, begun = self._site, self._begun
        while True:
            try:
                ended = await site.projects.run(checkpoints.record, site, begun, outcome, self.transcript.path)
                site.journal.report(pb.Report(work_id=begun.work, ended=ended), holding=ended.item)
                break
            except (OSError, sqlite3.Error) as error:
                # The copy is untouched, so freeing the disk is all that it takes to go on.
                log.error("an attempt's end cannot be stored yet", attempt=begun.id, error=str(error))
                await asyncio.sleep(_RETRY_SECONDS)
            except Exception:
                log.exception("an attempt's end could not be recorded", attempt=begun.id)
                ended = pb.Ended(attempt_id=begun.id, fence=begun.fence, item=pb.Item(id=begun.id), copy_kept=True)
                ended.reason = "its host could not record its end; the host's log says why"
                return site.journal.report(pb.Report(work_id=begun.work, ended=ended), holding=ended.item)
        await asyncio.to_thread(self._clear_up, ended.copy_kept)
        site.projects[begun.project].running.discard(begun.id)
        return site.projects.needs_tidying(site.projects[begun.project])

    def _clear_up(self, copy_kept: bool) -> None:
        if not copy_kept and self._site.projects[self._begun.project].copies.find(self._begun.id):
            release(self._site, self._begun.project, self._begun.work, self._begun.id)
        self.transcript.path.unlink(missing_ok=True)
        (self._folder / "brief").unlink(missing_ok=True)
        remove_tree(self._temp)


def release(site: Site, project: str, work: str, attempt: str) -> None:
    site.projects[project].copies.release(attempt, site.folders.history(work, attempt))
