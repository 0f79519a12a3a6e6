"""An attempt on its host: from the order to start until its processes are gone and its end is journalled."""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

import structlog

from plait_host_agent import declared, limits, mcp, processes
from plait_host_agent.declared import Server
from plait_host_agent.equipment import Equipment
from plait_host_agent.harnesses.base import Harness, Outcome
from plait_host_agent.harnesses.listener import Conversation
from plait_host_agent.holdings import notes
from plait_host_agent.holdings.copies import remove_tree
from plait_host_agent.journal import Begun
from plait_host_agent.membership import consent
from plait_host_agent.offers import Standing
from plait_host_agent.running import attachments, checkpoints, duties, ports, preparing, prompt
from plait_host_agent.running.permissions import Policy
from plait_host_agent.running.preparing import Prepared
from plait_host_agent.running.progress import Progress
from plait_host_agent.running.recorder import Recorder, explained
from plait_host_agent.running.redaction import Redactor
from plait_host_agent.running.rolling import Rolling
from plait_host_agent.running.steering import Steering
from plait_host_agent.running.transcript import Transcript
from plait_host_agent.running.turns import Turns, unless
from plait_host_agent.site import Site
from plait_host_agent.workshop import setup
from plait_host_agent.workshop.bench import Bench, project_file
from plait_proto.agents import Permission
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb

RESTARTED, SHUT_DOWN = "its host's daemon was restarted", "its host was shut down"
_RETRY_SECONDS = 5
log = structlog.get_logger()


class Attempt:
    def __init__(self, site: Site, begun: Begun) -> None:
        self._site, self._begun = site, begun
        self._folder = site.folders.attempt(begun.work, begun.id)
        self._progress = Progress(begun)
        self.transcript = Transcript(self._folder / "transcript")
        self.steering = Steering()
        self.confined = True  # until it is known
        self.news: list[str] = []  # for its next prompt

    async def run(self, launch: pb.Launch | None, assignment: pb.Assignment) -> None:
        with closing(self.transcript):
            try:
                outcome = Outcome(False, "its host has no record of it")
                outcome = await self._perform(launch, assignment) if launch else outcome
            except Exception as error:
                if not self._site.space.explains(error):
                    log.exception("an attempt broke", attempt=self._begun.id)
                await self._sweep()
                outcome = Outcome(False, "its host could not run it; the host's log says why")
        if not (outcome.finished or self.steering.stopped) and (problem := self._site.space.problem):
            outcome = replace(outcome, reason=f"{outcome.reason}, and {problem}")
        await self._conclude(outcome)

    async def recover(self) -> None:
        """End an attempt that the daemon was running when it died, and keep what it had made."""
        self.transcript.close()
        await self._sweep()
        await self._conclude(Outcome(False, RESTARTED))

    async def _sweep(self) -> None:
        marker = preparing.marker(self._site, self._begun.id)
        try:
            await processes.sweep(marker)
            for each in mcp.markers(marker, declared.servers(self._site.folders.root)):
                await processes.sweep(each)
        except PlaitError as error:
            log.error("an attempt left processes behind", attempt=self._begun.id, error=str(error))

    async def _perform(self, launch: pb.Launch, assignment: pb.Assignment) -> Outcome:
        site, begun, steering = self._site, self._begun, self.steering
        await unless(steering, site.journal.until_held(begun.work, launch.needs))
        await steering.until(lambda: steering.stopped or attachments.here(site.folders, begun.work, launch.attachments))
        if steering.stopped:
            return Outcome(False, steering.stopped)
        site.journal.begin(begun)
        try:
            equipment = Equipment.load(site.folders)
            servers = equipment.servers_for(launch.servers)
            standing = await site.offers.standing(equipment, launch.harness)
        except PlaitError as error:
            return Outcome(False, f"its host is not set up for it to run with {launch.harness}", str(error))
        harness, host = standing.harness, equipment.config.host
        permission = Permission.granted(launch.permission, not standing.unconfined, host.max_permission)
        self.confined = not standing.unconfined
        if refusal := self._refusal(launch, assignment, standing, permission):
            return refusal
        project = project_file(assignment)
        try:
            prepare = partial(
                preparing.prepare, site, begun, launch, equipment, permission, self.confined, project.local_files
            )
            if not (prepared := await self._prepare(prepare)):
                return Outcome(False, steering.stopped or SHUT_DOWN)
            equipment = await asyncio.to_thread(equipment.for_copy, prepared.copy)
        except (PlaitError, OSError) as error:
            return Outcome(False, "its copy could not be made", str(error))

        servers = servers if harness.abilities.mcp else []
        self._progress.state.setup.CopyFrom(_setup(launch, standing, permission, servers))
        with ports.reserved() as reserved:
            prepared = replace(prepared, task=replace(prepared.task, ports=reserved))
            task = prepared.task
            # Before setup, so that it is there for the next attempt if setup fails.
            conversation = await preparing.conversation(site, begun, launch.harness, harness, prepared)
            bench = Bench(
                equipment,
                project,
                prepared.copy,
                task.marker,
                task.temp,
                reserved,
                self.confined,
                self.transcript,
                task.checkouts,
            )
            if project.setup and (failure := await self._set_up(bench, assignment)):
                return failure
            return await self._converse(launch, harness, prepared, conversation, servers, equipment)

    def _refusal(
        self, launch: pb.Launch, assignment: pb.Assignment, standing: Standing, permission: Permission
    ) -> Outcome | None:
        site, harness = self._site, standing.harness
        if not consent.given(site.folders, assignment, self.confined):
            return Outcome(False, consent.REFUSAL)
        if launch.must_confine and standing.unconfined:
            reason = f"it was confirmed as confined, which it cannot be on {site.name} now: see `plait doctor` there"
            return Outcome(False, reason, standing.unconfined)
        if permission is Permission.ASK and not harness.abilities.asks_always:
            return Outcome(False, f"{harness.title} cannot ask before every command, which {site.name} requires")
        return None

    async def _prepare(self, prepare: Callable[[], Prepared]) -> Prepared | None:
        """None if it was stopped while it waited for space."""
        while not self.steering.stopped:
            try:
                return await self._site.projects.run(prepare)
            except (PlaitError, OSError) as error:
                if not self._site.space.explains(error):
                    raise
            await unless(self.steering, self._site.space.room())
        return None

    def _say_full(self) -> None:
        """If the journal still takes it. The host's offer says so in any case."""
        report = pb.Report(work_id=self._begun.work, running=self._progress.state)
        report.running.last_action = f"waiting, as {self._site.space.problem}"
        with suppress(sqlite3.Error):
            self._site.journal.report(report)

    async def _set_up(self, bench: Bench, assignment: pb.Assignment) -> Outcome | None:
        """How the attempt ends, if the agent cannot start."""
        state, failure = self._progress.state, None

        async def run() -> None:
            nonlocal failure
            try:
                with self._site.awake.hold():
                    done = await setup.run(bench, assignment)
                failure = Outcome(False, f"its setup failed: {done.reason}", done.report) if done.failed else None
            except (PlaitError, OSError) as error:
                failure = Outcome(False, "its copy could not be set up", str(error))

        state.last_action = "setting up"
        with suppress(sqlite3.Error):
            self._site.journal.report(pb.Report(work_id=self._begun.work, running=state))
        await unless(self.steering, run())
        state.last_action = ""
        return Outcome(False, self.steering.stopped) if self.steering.stopped else failure

    def _recorder(self, launch: pb.Launch, harness: Harness, prepared: Prepared, redact: Redactor) -> Recorder:
        site, begun, task = self._site, self._begun, prepared.task
        rules, attached = site.folders.allowed(begun.project), site.folders.attachments(begun.work)
        recorder = Recorder(
            self.transcript,
            self._progress,
            self.steering,
            redact,
            Policy(task.permission, task.copy, task.temp, harness.footprint().project, rules, redact, [attached]),
            partial(explained, harness=harness, host=site.name),
            note=partial(notes.put, site.folders, begun.work),
            read=partial(notes.get, site.folders, begun.work),
            remember=partial(preparing.remember, site, begun, launch.harness),
        )
        recorder.news = self.news
        self.news += map(prompt.edited, launch.edited_by)
        for notice in prepared.notices:
            recorder.notice(notice)
        return recorder

    async def _converse(
        self,
        launch: pb.Launch,
        harness: Harness,
        prepared: Prepared,
        conversation: Conversation | None,
        servers: list[Server],
        equipment: Equipment,
    ) -> Outcome:
        site, begun, steering, progress, task = self._site, self._begun, self.steering, self._progress, prepared.task
        redact = Redactor(equipment.secrets())
        recorder = self._recorder(launch, harness, prepared, redact)
        recorder.conversation = conversation

        async def pack() -> str:
            recorder.flush()
            held = recorder.conversation if harness.abilities.moves else None
            return await asyncio.to_thread(redact, await harness.pack(held, task)) if held else ""

        config, rolling = equipment.config.host, Rolling(site, begun)
        turns = Turns(harness, task, prepared.going_on, servers, config, recorder, progress, steering, site.awake)
        site.folders.prompt(begun.work, begun.id).write_text(redact(prepared.going_on if conversation else task.prompt))

        async def run() -> Outcome:
            outcome = await turns.run()
            return replace(outcome, detail=redact(outcome.detail), report=redact(outcome.report))

        def send_back(fault: str) -> None:
            recorder.notice(fault)
            turns.going_on, self.news[:] = "", [fault]

        guarded = limits.enforced(
            task.marker,
            equipment.config.limits,
            lambda: steering.order.pause or progress.state.asks or recorder.held,
            steering.stop,
        )
        async with guarded as guard, asyncio.TaskGroup() as tasks:
            beside = [progress.keep_reporting(site.journal), rolling.pack_when_asked(steering, progress, pack)]
            running = list(map(tasks.create_task, beside + ([rolling.follow(prepared.copy)] if begun.writer else [])))
            outcome = await duties.fulfil(launch.duty, run, send_back)
            for each in running:
                each.cancel()
        if guard.reached:
            outcome = Outcome(False, guard.reached, outcome.detail, outcome.report)
        progress.state.trouble = outcome.trouble or ""
        reason = explained(outcome.trouble, harness, site.name) if outcome.trouble else outcome.reason
        if outcome.report and harness.abilities.conversation:
            self.transcript.write("report", outcome.report)
        return replace(outcome, reason=reason)

    async def _conclude(self, outcome: Outcome) -> None:
        site, begun = self._site, self._begun
        while True:
            try:
                ended = await site.projects.run(checkpoints.record, site, begun, outcome, self._progress.state)
                ended.interrupted = outcome.reason in (RESTARTED, SHUT_DOWN)
                site.journal.report(pb.Report(work_id=begun.work, ended=ended), holding=ended.item)
                break
            except (checkpoints.NoSpace, OSError, sqlite3.Error) as error:
                # The copy is untouched, so freeing the disk is all that it takes to go on.
                log.error("an attempt's end cannot be stored yet", attempt=begun.id, error=str(error))
                if not site.space.explains(error):
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                self._say_full()
                if not await site.space.room():
                    return None  # the next daemon recovers it
            except Exception:
                log.exception("an attempt's end could not be recorded", attempt=begun.id)
                ended = pb.Ended(attempt_id=begun.id, fence=begun.fence, item=pb.Item(id=begun.id), copy_kept=True)
                ended.reason = "its host could not record its end; the host's log says why"
                site.journal.report(pb.Report(work_id=begun.work, ended=ended), holding=ended.item)
                return site.projects[begun.project].running.discard(begun.id)
        await asyncio.to_thread(self._clear_up, ended.copy_kept)
        await checkpoints.supersede(site, begun.project, begun.work, ended.item)
        site.projects[begun.project].running.discard(begun.id)
        return site.projects.needs_tidying(site.projects[begun.project])

    def _clear_up(self, copy_kept: bool) -> None:
        if not copy_kept and self._site.projects[self._begun.project].copies.find(self._begun.id):
            release(self._site, self._begun.project, self._begun.work, self._begun.id)
        self.transcript.path.unlink(missing_ok=True)
        (self._folder / "brief").unlink(missing_ok=True)
        self._site.folders.prompt(self._begun.work, self._begun.id).unlink(missing_ok=True)
        remove_tree(preparing.temp(self._site, self._begun.id))


def _setup(launch: pb.Launch, standing: Standing, permission: Permission, servers: list[Server]) -> pb.Setup:
    harness = standing.harness
    return pb.Setup(
        tool=harness.title,
        version=standing.probe.version,
        model=launch.model,
        effort=launch.effort,
        permission=permission if harness.abilities.approvals else Permission.UNATTENDED,
        confined=not standing.unconfined,
        account=standing.probe.account,
        servers=[server.name for server in servers],
        args=[word.partition("=")[0] for word in harness.config.args if word.startswith("-")],
        variables=sorted({*harness.config.env, *harness.config.pass_env}),
    )


def release(site: Site, project: str, work: str, attempt: str) -> None:
    if not site.folders.baseline(work, attempt).exists():  # or a person is in it
        site.projects[project].copies.release(attempt, site.folders.history(work, attempt))
