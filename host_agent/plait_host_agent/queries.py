"""Answering the relay: with previews, the only way in which code and notes leave this host unsealed."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, closing, suppress

import grpc
import structlog

from plait_host_agent import combining, editing, reviewing, workspaces
from plait_host_agent.holdings import notes
from plait_host_agent.membership import consent
from plait_host_agent.running import prompt
from plait_host_agent.running.attempt import Attempt
from plait_host_agent.running.transcript import end_of
from plait_host_agent.site import Site
from plait_host_agent.workshop import runs
from plait_proto.errors import PlaitError
from plait_proto.ids import commit_id
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1.host_pb2_grpc import HostServiceStub
from plait_proto.wire import CHUNK

log = structlog.get_logger()


async def answer(channel: grpc.aio.Channel, query: pb.Query, chunks: AsyncGenerator[bytes, None]) -> None:
    call = HostServiceStub(channel).Answer()

    async def write() -> None:
        # The reader may leave at any time, which ends the call.
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            await call.write(pb.AnswerRequest(query_id=query.id))
            try:
                async with aclosing(chunks):
                    async for data in chunks:
                        for start in range(0, len(data), CHUNK):
                            await call.write(pb.AnswerRequest(chunk=data[start : start + CHUNK]))
                await call.write(pb.AnswerRequest(complete=True))
            except (grpc.aio.AioRpcError, asyncio.InvalidStateError):
                raise
            except Exception as error:  # raised, it would end the connection, and every other answer with it
                await call.write(pb.AnswerRequest(failure=_failure(error)))

    try:
        async with asyncio.TaskGroup() as tasks:
            writing = tasks.create_task(write())
            await call.code()
            writing.cancel()
    finally:
        call.cancel()


def _failure(error: Exception) -> pb.Failure:
    if isinstance(error, OSError):
        error = PlaitError(f"The host could not read it: {error}")
    if not isinstance(error, PlaitError):
        log.error("a question broke", exc_info=error)
        error = PlaitError("The host could not answer.", "Its log says why.")
    return pb.Failure(message=error.message, hint=error.hint, kind=error.kind)


async def reply(site: Site, attempts: Mapping[str, Attempt], query: pb.Query) -> AsyncGenerator[bytes, None]:
    if query.WhichOneof("body") in ("head", "take_head"):  # a start is about to follow
        site.projects.anticipate(query.project_id)
    match query.WhichOneof("body"):
        case "offer":
            yield (await site.offers.offer(query.offer)).SerializeToString()
        case "consent":
            consent.change(site.folders, query.consent)
            site.offers.outdated.set()  # an older offer may be on its way
            yield (await site.offers.offer(pb.Probes())).SerializeToString()
        case "tips":
            yield " ".join(await site.projects.run(site.projects[query.project_id].tips)).encode()
        case "challenge":
            yield (await site.projects.run(site.projects[query.project_id].prove, query.challenge)).SerializeToString()
        case "head":
            yield (await site.projects.run(site.projects[query.project_id].describe)).SerializeToString()
        case "findings":
            yield path.read_bytes() if (path := site.folders.findings(query.work_id)).exists() else b""
        case "changes":
            yield await site.projects.run(reviewing.changes, site.projects[query.project_id].store, query.changes)
        case "annotate":
            yield (await reviewing.annotate(site, query.project_id, query.work_id, query.annotate)).SerializeToString()
        case "files":
            yield await site.projects.run(workspaces.read, site.projects[query.project_id].store, query.files)
        case "take_head":
            head = await workspaces.take_head(site, site.projects[query.project_id], query.work_id, query.take_head)
            yield head.SerializeToString()
        case "scratch":
            await site.projects.run(workspaces.make_scratch, site.folders, query.project_id)
        case "sides":
            yield await site.projects.run(combining.sides, site.projects[query.project_id].store, query.sides)
        case "resolve":
            yield (await combining.resolve(site, query.project_id, query.work_id, query.resolve)).SerializeToString()
        case "publish" | "hear" | "newer_base" | "issue":
            from plait_host_agent import publishing  # with an HTTP client, which most hosts never need

            yield await publishing.answer(site, query)
        case "attest":
            from plait_host_agent import attesting

            yield await asyncio.to_thread(attesting.attest, site, query)
        case "note":
            yield await asyncio.to_thread(notes.get, site.folders, query.work_id, query.note)
        case "diff":
            span, store = query.diff, site.projects[query.project_id].store
            patch = store.diff(commit_id(span.old), commit_id(span.new), span.binary)
            # A generator cannot be closed while a thread is in it; then it closes when it is collected.
            with suppress(ValueError), closing(patch):
                while chunk := await asyncio.to_thread(next, patch, b""):
                    yield chunk
        case "transcript":
            id, tail = query.transcript.attempt_id, query.transcript.tail
            live = attempts[id].transcript if id in attempts else runs.transcripts.get(id)
            if item := site.journal.item(query.work_id, id):
                yield end_of(await asyncio.to_thread(notes.get, site.folders, query.work_id, item.transcript), tail)
            elif live and query.transcript.follow:
                async for chunk in live.follow(tail):
                    yield chunk
            elif live:
                yield end_of(live.path.read_bytes(), tail)
        case "open_conflict":
            folder = await site.projects.run(combining.open_conflict, site, query.project_id, query.open_conflict)
            yield str(folder).encode()
        case "close_conflict":
            item = await combining.close_conflict(site, query.project_id, query.work_id, query.close_conflict)
            yield item.SerializeToString()
        case "open_copy":
            opened = await site.projects.run(editing.open_copy, site, query.project_id, query.work_id, query.open_copy)
            yield opened.SerializeToString()
        case "close_copy":
            edited = await editing.close_copy(site, query.project_id, query.work_id, query.close_copy)
            if edited.edited and (attempt := attempts.get(query.close_copy.copy_id)):
                attempt.news.append(prompt.edited(query.close_copy.person))
            yield edited.SerializeToString()
        case _:
            raise PlaitError("This host does not know that question.", "Upgrade Plait on it.")
