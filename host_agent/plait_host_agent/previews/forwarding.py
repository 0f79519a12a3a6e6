"""A loopback port that leads to the coordinator, so that this machine's browser has names under .localhost for it."""

import asyncio
import ssl
from contextlib import closing, suppress

from plait_host_agent.folders import Folders
from plait_host_agent.membership.enrolment import Enrolment
from plait_proto.dialling import SERVER_NAME, dial
from plait_proto.errors import PlaitError
from plait_proto.racing import first
from plait_proto.wire import CHUNK


class Forwarder:
    """It adds TLS and nothing else: the coordinator checks each request."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._listener: asyncio.Server | None = None
        self._opening = asyncio.Lock()

    async def port(self, tls: bool) -> int:
        if not tls:  # then this machine has it on loopback already
            return self._enrolment().port
        async with self._opening:
            if not self._listener:
                self._trust = ssl.create_default_context(cadata=self._enrolment().authority)
                self._listener = await asyncio.start_server(self._forward, "127.0.0.1", 0)
        return int(self._listener.sockets[0].getsockname()[1])

    def close(self) -> None:
        if self._listener:
            self._listener.close()

    def _enrolment(self) -> Enrolment:
        if not (enrolment := Enrolment.load(self._folders)):
            raise PlaitError("This machine is no longer a host.", "Run `plait host join CODE`.")
        return enrolment

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Python 3.11 logs a handler that is cancelled, as at shutdown.
        with closing(writer), suppress(OSError, PlaitError, asyncio.CancelledError):
            enrolment = self._enrolment()
            plain = await asyncio.to_thread(dial, enrolment.address, enrolment.port, proxied=True)
            back, onward = await asyncio.open_connection(sock=plain, ssl=self._trust, server_hostname=SERVER_NAME)
            with closing(onward):
                await first(_pour(reader, onward), _pour(back, writer))


async def _pour(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while (chunk := await reader.read(CHUNK)) and not writer.is_closing():
        writer.write(chunk)
        await writer.drain()
