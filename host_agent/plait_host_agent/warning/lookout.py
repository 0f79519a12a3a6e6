"""Comparing one project's writers whenever one of them changes. Changes that come meanwhile are taken together."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import get_args

import structlog

from plait_host_agent.holdings import notes
from plait_host_agent.site import Site
from plait_host_agent.warning import findings, notices
from plait_integration.comparing.compare import Comparer
from plait_proto.agents import WarningKind
from plait_proto.ids import work_of
from plait_proto.v1 import host_pb2 as pb

MAX_WARNINGS = 200  # of one work
# Works at rest hear of others' changes only so often, so that they do not hold up those that someone waits on.
_CALM_SECONDS = 1
_PACE_SECONDS = 0.25  # from one comparison to the next
# What could not be compared is tried again, ever less often, since the cause may last.
_RETRY_SECONDS, _MAX_RETRY_SECONDS = 5, 300
log = structlog.get_logger()


class Lookout:
    def __init__(self, site: Site, project: str) -> None:
        self._site, self._project = site, project
        self._works: dict[str, pb.Assignment] = {}
        self._changed = asyncio.Event()
        self._comparer: Comparer | None = None
        # By two works' ids: their assignments when they were compared, and what was found.
        self._known: dict[tuple[str, str], tuple[pb.Assignment, pb.Assignment, pb.Findings]] = {}
        self._saved: dict[str, pb.Findings] = {}
        self._reported: dict[str, pb.Compared] = {}

    def follow(self, assignments: Sequence[pb.Assignment]) -> None:
        works = {
            each.work_id: pb.Assignment(work_id=each.work_id, base=each.base, watch=each.watch) for each in assignments
        }
        if works != self._works:
            # One that has not changed stays the same object, by which it is known again.
            self._works = {
                id: old if (old := self._works.get(id, work)) == work else work for id, work in works.items()
            }
            self._changed.set()

    async def run(self) -> None:
        self._changed.set()
        due: float | None = None
        retry: float | None = None
        pause, began = _RETRY_SECONDS, 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout((wake := due or retry) and wake - time.monotonic()):
                    await self._changed.wait()
            await self._gather(until=began + _PACE_SECONDS)
            began = time.monotonic()
            if retry and retry <= time.monotonic():
                retry = None
                self._known = {
                    ids: known
                    for ids, known in self._known.items()
                    if all(finding.warning.kind != "unknown" for finding in known[2].warnings)
                }
            everything = bool(due and due <= time.monotonic())
            due = None if everything else due or time.monotonic() + _CALM_SECONDS
            self._changed.clear()
            works = self._works
            own = [work for work in works.values() if work.watch.compare and (everything or self._is_urgent(work))]
            for id, report in (await asyncio.to_thread(self._compare, own, works)).items():
                # With nothing found, nothing to clear and nobody waiting, there is nothing to say.
                silent = pb.Compared(term=report.term) if not works[id].watch.warned else None
                if report != self._reported.get(id, silent):
                    self._site.journal.report(pb.Report(work_id=id, compared=report))
                    self._reported[id] = report
            self._reported = {id: report for id, report in self._reported.items() if id in works}
            if all(warning.kind != "unknown" for report in self._reported.values() for warning in report.warnings):
                retry, pause = None, _RETRY_SECONDS
            elif not retry:
                retry, pause = time.monotonic() + pause, min(2 * pause, _MAX_RETRY_SECONDS)

    async def _gather(self, until: float) -> None:
        """Let changes come together, unless a work waits for its last comparison."""
        with suppress(TimeoutError):
            async with asyncio.timeout(until - time.monotonic()):
                while not any(w.watch.receipt and w.watch.compare and self._is_urgent(w) for w in self._works.values()):
                    self._changed.clear()
                    await self._changed.wait()

    def _is_urgent(self, work: pb.Assignment) -> bool:
        last = self._reported.get(work.work_id)
        return not (last and work.watch.receipt and (last.receipt, last.term) == (work.watch.receipt, work.watch.term))

    def _compare(self, own: Sequence[pb.Assignment], works: dict[str, pb.Assignment]) -> dict[str, pb.Compared]:
        subjects = {subject.agent_id: subject for work in works.values() for subject in work.watch.subjects}
        reports = {}
        for work in own:
            id, watch = work.work_id, work.watch
            awaited = [agent for agent in watch.warned if agent in subjects and subjects[agent].awaited]
            report = reports[id] = pb.Compared(receipt=watch.receipt, term=watch.term, awaited=awaited)
            try:
                for finding in self._find(work, works).warnings:
                    report.warnings.append(finding.warning)
                    if (notice := notices.notice(finding, subjects)) and work_of(notice[0]) == id:
                        report.warnings[-1].tell = notice[0]
                        report.warnings[-1].note = notes.put(self._site.folders, id, notice[1].encode())
            except Exception as error:  # a work that waits for its comparison must hear something
                log.error("writers could not be compared", work=id, error=repr(error))
                report.warnings.add(
                    kind="unknown", agents=[pb.Party(id=s.agent_id, name=s.name) for s in watch.subjects]
                )
        self._known = {ids: known for ids, known in self._known.items() if works.keys() >= set(ids)}
        self._saved = {id: saved for id, saved in self._saved.items() if id in works}
        return reports

    def _find(self, work: pb.Assignment, works: dict[str, pb.Assignment]) -> pb.Findings:
        comparer = self._comparer = self._comparer or Comparer(self._site.projects[self._project].store)
        found = pb.Findings()
        for other in sorted(works.values(), key=lambda each: (each is not work, -each.watch.created)):
            known = self._known.get(ids := (work.work_id, other.work_id))
            if not (known and known[0] is work and known[1] is other):
                new = findings.within(comparer, work) if other is work else findings.between(comparer, work, other)
                known = self._known[ids] = work, other, new
            found.MergeFrom(known[2])
        found.warnings.sort(key=lambda finding: get_args(WarningKind).index(finding.warning.kind))
        del found.warnings[MAX_WARNINGS:]
        if found != self._saved.get(work.work_id):
            # Not synced, since it is made again at each start.
            (path := self._site.folders.findings(work.work_id)).parent.mkdir(parents=True, exist_ok=True)
            (draft := path.with_suffix(".new")).write_bytes(found.SerializeToString())
            draft.replace(path)
            self._saved[work.work_id] = found
        return found
