"""A RunOrder, from its arrival to its one report. Nothing of it is remembered until then, so a restart does it anew."""

import asyncio
from contextlib import closing, suppress

import structlog

from plait_host_agent.holdings import notes
from plait_host_agent.running.transcript import Transcript
from plait_host_agent.site import Site
from plait_host_agent.workshop.bench import Unready
from plait_host_agent.workshop.commands import FAILED, Done
from plait_host_agent.workshop.kinds import KINDS, Run
from plait_host_agent.workshop.turns import turn
from plait_proto.errors import PlaitError
from plait_proto.ids import ref_name
from plait_proto.project_file import SETUP
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import BASE_ITEM

_MOST_REPORTED = 5
# Of the runs that are under way, by their ids.
transcripts: dict[str, Transcript] = {}
log = structlog.get_logger()


async def run(site: Site, assignment: pb.Assignment, order: pb.RunOrder) -> None:
    work, id = assignment.work_id, order.run_id
    path = site.folders.attempt(work, id) / "transcript"
    # An order can come back while its cancelled run is still clearing up.
    async with turn("run", id):
        if site.journal.item(work, id):
            return
        path.unlink(missing_ok=True)
        try:
            with closing(transcripts.setdefault(id, Transcript(path))) as transcript:
                await site.journal.until_held(work, [BASE_ITEM, *order.needs])
                job = Run(site, assignment, order, transcript)
                item = pb.Item(id=id, commit=await _perform(job))
            failures = [done.report for done in job.steps if done.failed][:_MOST_REPORTED]
            for field, note in (
                ("report", "\n\n".join(failures).encode(errors="replace")),
                ("transcript", path.read_bytes()),
            ):
                setattr(item, field, await asyncio.to_thread(notes.put, site.folders, work, note))
            ran = pb.Ran(item=item, steps=[done.step for done in job.steps])
            site.journal.report(pb.Report(work_id=work, ran=ran), holding=item)
        finally:
            transcripts.pop(id, None)
            path.unlink(missing_ok=True)
        # For whoever is still following it.
        with suppress(OSError):
            if item.transcript:
                path.hardlink_to(site.folders.note(work, item.transcript))


async def _perform(job: Run) -> str:
    """The commit that it made, if any."""
    try:
        if job.order.kind not in KINDS:
            raise Unready(Done(SETUP, FAILED, "its host does not know this kind of run: upgrade Plait there"))
        if commit := await KINDS[job.order.kind](job):
            await asyncio.to_thread(job.store.keep, ref_name(job.assignment.work_id, job.order.run_id), commit)
        return commit or ""
    except Unready as error:
        done = error.done
    except (PlaitError, OSError) as error:
        done = Done(SETUP, FAILED, "its host could not run it", output=str(error))
    except Exception:
        log.exception("a run broke", run=job.order.run_id)
        done = Done(SETUP, FAILED, "its host could not run it; the host's log says why")
    job.steps[:] = [*(each for each in job.steps if each.name != done.name), done]
    if not done.command:
        job.transcript.write("notice", done.report)
    return ""
