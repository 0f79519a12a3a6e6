"""Things that stand between a machine and its coordinator, on loopback: a tunnel, an HTTP proxy, a reverse proxy."""

import asyncio
import base64
import random
import selectors
import socket
import ssl
import threading
from contextlib import ExitStack, suppress

from plait_coordinator.settings import _free_ports
from plait_proto.wire import Port


class _Relay:
    """Passes bytes both ways between each connection to its listeners and the one that `_far_end` opens for it."""

    def __init__(self, listeners):
        self._listeners, self._sockets, self._silent = listeners, [], set()
        self._closed, self.carried = False, 0
        self._threads = []
        for listener in listeners:
            self._start(self._accept, listener)

    def drop(self):
        """From now on the open connections carry nothing, and neither end is told. New ones work."""
        self._silent |= set(self._sockets)

    def cut(self, share=1):
        """Ends the open connections, or about that share of them. New ones work."""
        for each in [each for each in self._sockets if random.random() < share]:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._closed = True
        self.cut()
        for thread in self._threads:
            thread.join()
        for each in (*self._listeners, *self._sockets):
            each.close()

    def _start(self, work, *args):
        self._threads.append(thread := threading.Thread(target=work, args=args, daemon=True))
        thread.start()

    def _accept(self, listener):
        listener.settimeout(0.05)
        while not self._closed:
            with suppress(TimeoutError):
                self._sockets.append(near := listener.accept()[0])
                self._start(self._carry, near)

    def _carry(self, near):
        with suppress(OSError), ExitStack() as ends, selectors.DefaultSelector() as selector:
            ends.enter_context(near)
            far = ends.enter_context(self._far_end(near))
            selector.register(near, selectors.EVENT_READ, far)
            selector.register(far, selectors.EVENT_READ, near)
            while not self._closed:
                for key, _ in selector.select(0.05):
                    data = key.fileobj.recv(1 << 16)
                    if near in self._silent:
                        self._sockets.append(far)
                        ends.pop_all()
                        return
                    if not data:
                        return
                    key.data.sendall(data)
                    self.carried += len(data)


class Tunnel(_Relay):
    """As `ssh -L` for a coordinator's three ports. Those `without` accept, but have nothing behind them."""

    def __init__(self, target, without=()):
        self.target, self.without, self.port = target, set(without), _free_ports()
        self.via = f"127.0.0.1:{self.port}"
        super().__init__([socket.create_server(("127.0.0.1", self.port + port)) for port in Port])

    def _far_end(self, near):
        if (port := near.getsockname()[1] - self.port) in self.without:
            raise ConnectionRefusedError
        return socket.create_connection(("127.0.0.1", self.target + port))


class Proxy(_Relay):
    """Takes CONNECT, with a password, for a name that nothing else resolves. `divert` sends it to another port."""

    NAME = "coordinator.test"

    def __init__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://me:p%40ss@127.0.0.1:{listener.getsockname()[1]}"
        self.asked, self.divert = [], None
        super().__init__([listener])

    def _far_end(self, near):
        with near.makefile("rb", buffering=0) as request:
            head = b" ".join(iter(lambda: request.readline().strip(), b"")).decode()
        name, _, port = (head.split() or ["", ""])[1].rpartition(":")
        self.asked.append(f"{name}:{port}")
        if name != self.NAME or base64.b64encode(b"me:p@ss").decode() not in head:
            near.sendall(b"HTTP/1.0 403 Forbidden\r\n\r\n")
            raise ConnectionRefusedError
        far = socket.create_connection(("127.0.0.1", self.divert or int(port)))
        near.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
        return far


class TlsProxy:
    """A reverse proxy that ends TLS and passes the rest on unchanged."""

    def __init__(self, target, certificate):
        self._target, self._tls, self.port = target, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), 0
        self._tls.load_cert_chain(certificate)
        self._loop, self._open = asyncio.new_event_loop(), set()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self.up()

    def up(self):
        self._server = self._do(asyncio.start_server(self._carry, "127.0.0.1", self.port, ssl=self._tls))
        self.port = self._server.sockets[0].getsockname()[1]

    def down(self):
        async def cut():
            self._server.close()
            for writer in self._open:
                writer.transport.abort()
            while self._open:
                await asyncio.sleep(0)

        self._do(cut())

    def close(self):
        self.down()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _do(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _carry(self, reader, writer):
        async def pump(source, sink):
            with suppress(OSError):
                while data := await source.read(1 << 16):
                    sink.write(data)
            sink.transport.abort()

        self._open.add(writer)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))
        self._open.discard(writer)
