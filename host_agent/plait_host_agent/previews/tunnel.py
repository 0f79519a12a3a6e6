"""Joining a call to the coordinator with a connection to a preview's own port. No message names a port."""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress

import grpc

from plait_host_agent.previews.server import Server
from plait_proto.errors import PlaitError
from plait_proto.racing import first
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1.host_pb2_grpc import HostServiceStub
from plait_proto.wire import CHUNK


async def serve(find: Callable[[str], Server], channel: grpc.aio.Channel, query: pb.Query) -> None:
    call = HostServiceStub(channel).Tunnel()

    async def inward(server: Server, writer: asyncio.StreamWriter) -> None:
        async for message in call:
            server.used()
            # A server may answer and hang up before it has read all.
            with suppress(OSError):
                if not writer.is_closing():
                    writer.write(message.chunk)
                    await writer.drain()

    async def outward(reader: asyncio.StreamReader) -> None:
        with suppress(OSError):
            while chunk := await reader.read(CHUNK):
                await call.write(pb.TunnelRequest(chunk=chunk))
        await call.done_writing()
        await call.code()

    try:
        # The visitor may leave at any time, which ends the call.
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            try:
                reader, writer = await (server := find(query.preview.id)).connect()
            except PlaitError as error:
                failure = pb.Failure(message=error.message, hint=error.hint, kind=error.kind)
                await call.write(pb.TunnelRequest(query_id=query.id, failure=failure))
                await call.code()
                return
            with closing(writer):
                await call.write(pb.TunnelRequest(query_id=query.id, port=server.port))
                await first(inward(server, writer), outward(reader))
    finally:
        call.cancel()
