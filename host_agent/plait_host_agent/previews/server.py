"""One preview's life: its copy is set up, its server listens, its files follow the work, and it ends."""

import asyncio
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Self

import structlog

from plait_host_agent.membership import consent
from plait_host_agent.running.transcript import Transcript
from plait_host_agent.site import Site
from plait_host_agent.workshop import bench
from plait_host_agent.workshop.serving import PROBE_SECONDS, Failed, serve
from plait_proto.errors import Kind, PlaitError, refused
from plait_proto.ids import Commit, commit_id
from plait_proto.racing import first
from plait_proto.v1 import host_pb2 as pb

_LOOK_SECONDS = 0.25
log = structlog.get_logger()


class Server:
    def __init__(self, site: Site, id: str, project: str, work: str, order: pb.PreviewOrder) -> None:
        self._site, self._id, self.project, self.work, self.order = site, id, project, work, order
        self._assignment = pb.Assignment(
            work_id=work, project_id=project, guest=order.guest, project_file=order.project_file
        )
        self._config, self._commit = site.offers.host_config(), commit_id(order.commit)
        self.log = site.folders.attempt(work, id) / "transcript"
        self.port, self._address, self._confined, self._used_at = 0, "", True, 0.0
        self._state, self.reason = "starting", ""
        self._settled, self._ending, self._gone = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @property
    def live(self) -> bool:
        return not self._gone.is_set()

    def message(self) -> pb.Preview:
        order = self.order
        told = pb.Preview(id=self._id, agent=order.agent, starter_id=order.starter_id, starter=order.starter)
        told.commit, told.state, told.reason = self._commit, self._state, self.reason
        return told

    def allowed(self) -> bool:
        return consent.given(self._site.folders, self._assignment, self._confined)

    async def show(self, newer: pb.PreviewOrder) -> None:
        """If it runs, returns once it has those files."""
        self.order.attempt_id, self.order.commit = newer.attempt_id, newer.commit
        self.used()
        before = self._commit
        while self._state == "running" and self._commit == before != self._newest():
            await asyncio.sleep(PROBE_SECONDS)

    def used(self) -> None:
        self._used_at = time.monotonic()

    def stop(self, reason: str) -> None:
        self.reason = self.reason or reason
        self._ending.set()

    async def settled(self) -> Self:
        await self._settled.wait()
        return self

    async def gone(self) -> Self:
        await self._gone.wait()
        return self

    async def connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if self.reason:
            raise refused(f"This preview has ended: {self.reason}.", "Start it again with `plait preview`.")
        if self._state == "starting":
            raise PlaitError("This preview is starting.", kind=Kind.UNAVAILABLE)
        try:
            return await asyncio.open_connection(self._address, self.port)
        except OSError:
            hint = "It may be restarting. See `plait preview --logs`."
            raise PlaitError("The preview's server does not listen.", hint, Kind.UNAVAILABLE) from None

    async def run(self) -> None:
        state = "failed"
        try:
            self.log.unlink(missing_ok=True)
            with closing(Transcript(self.log)) as transcript:
                try:
                    await first(self._serve(transcript), self._guard(), self._ending.wait())
                    state = "stopped"
                except Failed as error:
                    self.stop(str(error))
                except bench.Unready as error:
                    self.stop(error.message if error.message == consent.REFUSAL else f"its setup {error.message}")
                except PlaitError as error:
                    transcript.write("notice", str(error))
        except OSError as error:
            log.error("a preview failed", preview=self._id, error=str(error))
        except Exception:
            log.exception("a preview broke", preview=self._id)
        finally:
            self._state = state
            self.stop("its host could not run it")
            self._settled.set()
            self._gone.set()

    async def _serve(self, transcript: Transcript) -> None:
        async with bench.opened(self._site, self._assignment, self._commit, transcript) as copy:
            self._confined, seconds = copy.confined, self._config.preview_start_seconds
            await serve(copy, copy.project.preview or "", seconds, partial(self._attend, copy))

    async def _attend(self, copy: bench.Bench, address: str) -> None:
        self._address, self.port, self._state = address, copy.ports[0], "running"
        self.used()
        self._settled.set()
        while time.monotonic() - self._used_at < 60 * self._config.preview_idle_minutes:
            await self._follow(copy)
            await asyncio.sleep(_LOOK_SECONDS)
        self.stop(f"nobody used it for {self._config.preview_idle_minutes:g} minutes")

    def _newest(self) -> Commit:
        attempt = self.order.attempt_id
        return commit_id((attempt and self._site.journal.newest_commit(self.work, attempt)) or self.order.commit)

    async def _follow(self, copy: bench.Bench) -> None:
        if (newest := self._newest()) != self._commit:
            # Confined, since the server can put links in git's way. With a marker of its own, or it would end that.
            beside = replace(copy, marker=f"{copy.marker}-files")
            async with beside.spawn(f"git read-tree --reset -u {self._commit} {newest}") as child:
                if await child.wait():
                    raise Failed("its files could not be brought up to date")
            self._commit = newest

    async def _guard(self) -> None:
        while self.allowed():
            await asyncio.sleep(_LOOK_SECONDS)
        self.stop(consent.REFUSAL)
