"""Making true what the coordinator says should be. The same orders can come any number of times."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import structlog

from plait_host_agent import combining
from plait_host_agent.exchange.transfers import Exchange
from plait_host_agent.holdings.copies import remove_tree
from plait_host_agent.journal import Begun
from plait_host_agent.membership import consent
from plait_host_agent.previews.running import Previews
from plait_host_agent.running import attachments
from plait_host_agent.running.attempt import SHUT_DOWN, Attempt, release
from plait_host_agent.site import Site
from plait_host_agent.space import Space
from plait_host_agent.warning.lookout import Lookout
from plait_host_agent.workshop import bench, runs
from plait_proto.errors import PlaitError
from plait_proto.ids import checked, work_of
from plait_proto.v1 import host_pb2 as pb

Job = Callable[[], Coroutine[Any, Any, None]]
_RETRY_SECONDS = 5
log = structlog.get_logger()


class Reconciler:
    def __init__(self, site: Site, exchange: Exchange, tasks: asyncio.TaskGroup) -> None:
        self._site, self._exchange, self._tasks = site, exchange, tasks
        self.attempts: dict[str, Attempt] = {}
        self.previews = Previews(site, tasks)
        self._runs: dict[str, asyncio.Task[None]] = {}
        # A job that is done stays here until its order goes, so that it is not done twice.
        self._jobs: dict[str, asyncio.Task[None]] = {}
        self._lookouts: dict[str, Lookout] = {}
        self._projects: set[str] = set()
        self._closing, self._desired = False, pb.Desired()

    def recover(self) -> None:
        for clearing in bench.leftovers(self._site):
            self._tasks.create_task(clearing)
        for begun in self._site.journal.unended():
            self.attempts[begun.id] = Attempt(self._site, begun)
            self._runs[begun.id] = self._tasks.create_task(self._own(begun.id, self.attempts[begun.id].recover()))

    def reconcile(self, desired: pb.Desired) -> None:
        if self._closing:
            return
        self._desired = desired
        for project in set(desired.project_ids) - self._projects:
            with suppress(PlaitError, OSError):  # whatever needs the project will say what is wrong with it
                self._open(project)
        orders = {order.attempt_id: (each, order) for each in desired.assignments for order in each.attempts}
        for id, (assignment, order) in orders.items():
            if id not in self._runs and self._site.journal.state(id) is None:
                begun = Begun(id, assignment.work_id, assignment.project_id, order.fence, order.launch.writer)
                if not (attempt := self._admit(begun, order)):
                    continue
                self.attempts[id] = attempt
                launch = order.launch if order.HasField("launch") else None
                self._runs[id] = self._tasks.create_task(self._own(id, attempt.run(launch, assignment)))
        for id, attempt in self.attempts.items():
            if id not in orders or orders[id][1].stop:
                attempt.steering.stop("it was stopped")
            elif not consent.given(self._site.folders, orders[id][0], attempt.confined):
                attempt.steering.stop(consent.REFUSAL)
            else:
                attempt.steering.follow(attachments.settled(self._site.folders, work_of(id), orders[id][1]))
        self._runs = {id: run for id, run in self._runs.items() if id in orders or not run.done()}

        jobs = {key: job for assignment in desired.assignments for key, job in self._jobs_of(assignment)}
        jobs |= self._lookouts_for(desired)
        for key in self._jobs.keys() - jobs.keys():
            self._jobs.pop(key).cancel()
        for key in jobs.keys() - self._jobs.keys():
            self._jobs[key] = self._tasks.create_task(_until_done(key, jobs[key], self._site.space))

    async def shut_down(self) -> None:
        """End the attempts, with their files kept. Their reports wait in the journal if they cannot go now."""
        self._closing = True
        for attempt in self.attempts.values():
            attempt.steering.stop(SHUT_DOWN)
        for job in self._jobs.values():
            job.cancel()
        await asyncio.gather(*self._runs.values(), self.previews.shut_down())

    def space_changed(self, problem: str) -> None:
        self._site.offers.unable = problem
        self._site.offers.outdated.set()
        if not problem and self._desired.assignments:
            self.reconcile(self._desired)

    def _admit(self, begun: Begun, order: pb.AttemptOrder) -> Attempt | None:
        """None while the disk is full: the order was given before the coordinator knew."""
        try:
            return Attempt(self._site, begun) if order.stop or not self._site.space.problem else None
        except OSError as error:
            if self._site.space.explains(error):
                return None
            raise

    def _open(self, id: str) -> None:
        for copy in self._site.projects[id].copies.ids():
            # The daemon died between an attempt's end and the release of its copy.
            if copy not in self.attempts and self._site.journal.state(copy) == "ended":
                release(self._site, id, work_of(copy), copy)
        self._projects.add(id)

    async def _own(self, id: str, run: Coroutine[Any, Any, None]) -> None:
        try:
            await run
        except Exception:
            log.exception("an attempt was not cleared up", attempt=id)
        finally:
            del self.attempts[id]

    def _lookouts_for(self, desired: pb.Desired) -> dict[str, Job]:
        watched = defaultdict(list)
        for assignment in desired.assignments:
            if assignment.HasField("watch"):
                watched[assignment.project_id].append(assignment)
        self._lookouts = {project: self._lookouts.get(project) or Lookout(self._site, project) for project in watched}
        for project, lookout in self._lookouts.items():
            lookout.follow(watched[project])
        return {f"compare {project}": lookout.run for project, lookout in self._lookouts.items()}

    def _jobs_of(self, assignment: pb.Assignment) -> Iterator[tuple[str, Job]]:
        if assignment.seek_base:
            yield f"seek {assignment.work_id} {assignment.seek_base}", partial(self._exchange.seek_base, assignment)
        for attempt in assignment.attempts:
            if attempt.stop:
                yield f"repeat {attempt.attempt_id}", partial(self._repeat_end, attempt.attempt_id)
        for order in assignment.combinations:
            yield f"combine {order.combination_id}", partial(combining.run, self._site, assignment, order)
        for run in assignment.runs:
            # A change of consent makes it another job, which asks again.
            given = [consent.given(self._site.folders, assignment, confined) for confined in (True, False)]
            yield f"run {run.run_id} {given}", partial(self._run, assignment, run)
        for each in attachments.of(assignment):
            yield f"fetch {assignment.work_id} {each.id}", partial(self._fetch, assignment.work_id, each)
        for transfer in assignment.sends:
            yield f"send {transfer.label.transfer_id}", partial(self._exchange.send, assignment, transfer)
        for transfer in assignment.receives:
            yield f"receive {transfer.label.transfer_id}", partial(self._exchange.receive, assignment, transfer)
        if assignment.HasField("following"):
            from plait_host_agent import publishing

            yield (
                f"follow {assignment.work_id} {assignment.following}",
                partial(publishing.follow, self._site, assignment),
            )
        if assignment.drop:
            yield f"drop {assignment.work_id}", partial(self._drop, assignment)

    async def _repeat_end(self, attempt: str) -> None:
        """A coordinator that was restored from a backup has forgotten an end that it once acknowledged."""
        self._site.journal.repeat_end(attempt)

    async def _fetch(self, work: str, attachment: pb.Attachment) -> None:
        await self._exchange.fetch(work, attachment)
        self.reconcile(self._desired)  # an attempt or its guidance waits for it

    async def _run(self, assignment: pb.Assignment, order: pb.RunOrder) -> None:
        await self._site.space.room()
        with self._site.awake.hold():
            await runs.run(self._site, assignment, order)

    async def _drop(self, assignment: pb.Assignment) -> None:
        site, work = self._site, checked(assignment.work_id)
        project = site.projects[assignment.project_id]
        await asyncio.gather(*(asyncio.shield(run) for id, run in self._runs.items() if work_of(id) == work))
        await self.previews.drop(work)

        def delete() -> None:
            for copy in project.copies.ids():
                if work_of(copy) == work:
                    project.copies.release(copy)
            remove_tree(site.folders.work(work))
            project.store.drop(work)

        await asyncio.to_thread(delete)
        consent.change(site.folders, pb.ConsentChange(remove=pb.Grant(work=work)))
        site.journal.report(pb.Report(work_id=work, dropped=True))
        site.projects.needs_tidying(project)


async def _until_done(key: str, job: Job, space: Space) -> None:
    """A job reports the failures that it expects. Any other, such as a full disk, must not end the daemon."""
    while True:
        try:
            return await job()
        except Exception as error:
            if not space.explains(error):
                log.exception("a job failed, and will be tried again", job=key)
            await asyncio.sleep(_RETRY_SECONDS)
