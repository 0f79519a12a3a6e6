"""Passing one HTTP exchange or one WebSocket through a tunnel. Each side waits for the other, so nothing piles up."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

import h11
import wsproto
from starlette.types import Receive, Scope, Send
from wsproto import events
from wsproto.utilities import LocalProtocolError, ProtocolError

from plait_coordinator.cluster.lending import Pipe
from plait_proto.errors import Kind, PlaitError
from plait_proto.racing import first

Headers = list[tuple[str, str]]
MAX_MESSAGE = 16 << 20
_PER_HOP = ("connection", "keep-alive", "te", "trailer", "upgrade", "expect", "proxy-", "sec-websocket-")


@dataclass
class Exchange:
    tunnel: Pipe
    target: str
    host: str
    headers: Headers
    outward: Callable[[Headers], Headers]

    async def run(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await (self._http if scope["type"] == "http" else self._websocket)(scope, receive, send)
        except (h11.ProtocolError, ProtocolError):
            # Their words quote what was sent, which must reach no log.
            hint = "It has to speak plain HTTP. See `plait preview --logs`."
            raise PlaitError("The preview's server gave no proper answer.", hint, Kind.UNAVAILABLE) from None

    async def _http(self, scope: Scope, receive: Receive, send: Send) -> None:
        server, tunnel = h11.Connection(h11.CLIENT), self.tunnel

        async def write(event: h11.Event) -> None:
            await tunnel.write(server.send(event) or b"")

        async def upload() -> None:
            """Goes on after the body, to hear of a browser that has left."""
            while (message := await receive())["type"] == "http.request":
                await write(h11.Data(message["body"]))
                if not message["more_body"]:
                    await write(h11.EndOfMessage())

        async def download() -> None:
            while not isinstance(event := server.next_event(), h11.EndOfMessage):
                if event is h11.NEED_DATA:
                    server.receive_data(await tunnel.read())
                elif isinstance(event, h11.Response):
                    headers = self._returned(event.headers)
                    await send({"type": "http.response.start", "status": event.status_code, "headers": headers})
                elif isinstance(event, h11.Data):
                    await send({"type": "http.response.body", "body": bytes(event.data), "more_body": True})
            await send({"type": "http.response.body"})

        headers = _end_to_end([("host", self.host), *self.headers])
        await write(h11.Request(method=scope["method"], target=self.target.encode("latin-1"), headers=headers))
        await first(download(), upload())

    async def _websocket(self, scope: Scope, receive: Receive, send: Send) -> None:
        server, tunnel = wsproto.WSConnection(wsproto.ConnectionType.CLIENT), self.tunnel

        async def write(event: events.Event) -> None:
            with suppress(LocalProtocolError):  # it is closing
                await tunnel.write(server.send(event))

        async def upload() -> None:
            while (message := await receive())["type"] != "websocket.disconnect":
                if message["type"] == "websocket.receive":
                    text = message.get("text")
                    await write(events.Message(message["bytes"] if text is None else text))
            await write(events.CloseConnection(message["code"], message.get("reason")))

        async def download() -> None:
            whole = bytearray()
            while len(whole) <= MAX_MESSAGE and (data := await tunnel.read()):
                server.receive_data(data)
                for event in server.events():
                    match event:
                        case events.AcceptConnection(subprotocol=chosen, extra_headers=headers):
                            extra = self._returned(headers)
                            await send({"type": "websocket.accept", "subprotocol": chosen, "headers": extra})
                        case events.RejectConnection():
                            return await send({"type": "websocket.close"})
                        case events.Message(data=part):
                            whole += part.encode() if isinstance(part, str) else part
                            if event.message_finished:
                                body = {"text": whole.decode()} if isinstance(part, str) else {"bytes": bytes(whole)}
                                whole.clear()
                                await send({"type": "websocket.send", **body})
                        case events.Ping():
                            await write(event.response())
                        case events.CloseConnection():
                            await write(event.response())
                            return await send({"type": "websocket.close", "code": event.code, "reason": event.reason})
            raise ProtocolError

        offered = scope["subprotocols"]
        await write(events.Request(self.host, self.target, [], _end_to_end(self.headers), offered))
        await first(upload(), download())

    def _returned(self, headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        got = ((name.decode().lower(), value.decode("latin-1")) for name, value in headers)
        # The coordinator's own server frames and dates the reply.
        return _end_to_end(self.outward([pair for pair in got if pair[0] not in ("transfer-encoding", "date")]))


def _end_to_end(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [
        (name.encode("latin-1"), value.encode("latin-1"))
        for name, value in headers
        if not any(name.startswith(each) if each.endswith("-") else name == each for each in _PER_HOP)
    ]
