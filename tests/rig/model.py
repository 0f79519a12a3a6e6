"""A scripted stand-in for a model provider on loopback. No model is involved: every answer is written in the test.

    with ScriptedModel(claude.dialect) as model:
        model.play(Think("Easy."), write("a.txt", "hello"), Text("Done."))

Steps name no tool's or provider's terms; a dialect puts them into those. Each request that offers tools is answered
with the next step. A step may also be a function from the `Request` to a step, such as a `Held` one.
"""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Protocol

# What every reply is said to have used.
INPUT_TOKENS, OUTPUT_TOKENS = 100, 10


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Think:
    """Goes into the same reply as the step after it."""

    text: str


@dataclass(frozen=True)
class Call:
    """A tool call that a dialect translates. Made by the functions below."""

    kind: str
    input: dict


@dataclass(frozen=True)
class Tool:
    """A call by the tool's own name for it."""

    name: str
    input: dict


@dataclass(frozen=True)
class HttpError:
    """The script does not move past it, so it is given again at every retry."""

    status: int
    message: str = "scripted failure"
    code: str = ""  # the provider's name for it, if that matters
    headers: dict = field(default_factory=dict)


def write(path, content):
    """A relative path is taken from the agent's working folder."""
    return Call("write", {"path": str(path), "content": content})


def read(path):
    return Call("read", {"path": str(path)})


def bash(command):
    return Call("bash", {"command": command})


def mcp(server, tool, arguments):
    return Call("mcp", {"server": server, "tool": tool, "arguments": arguments})


def ask(question, options):
    """Only for a tool with a question tool of its own."""
    return Call("ask", {"question": question, "options": list(options)})


class Held:
    """A step that keeps the tool waiting until the test releases it, or the server ends."""

    def __init__(self, step):
        self.step = step
        self._reached, self._released = threading.Event(), threading.Event()
        self.reached, self.release = self._reached.is_set, self._released.set

    def __call__(self, request):
        self._reached.set()
        self._released.wait()
        return self.step


@dataclass(frozen=True)
class Request:
    body: dict
    model: str
    prompt: str  # the conversation's first user text, without what the tool puts around it
    fresh: bool  # the model has not spoken yet
    offers_tools: bool  # a side request, for a title say, offers none
    path: str = ""

    @property
    def text(self):
        """All of it, for looking for words in."""
        return json.dumps(self.body, ensure_ascii=False)


@dataclass(frozen=True)
class Response:
    text: str
    status: int = 200
    kind: str = "application/json"


def events(*items, named=False):
    """Server-sent events, of objects or ready strings. With `named`, each is named by its "type"."""
    lines = (
        (f"event: {item['type']}\n" if named else "")
        + f"data: {item if isinstance(item, str) else json.dumps(item)}\n\n"
        for item in items
    )
    return Response("".join(lines), kind="text/event-stream")


class Dialect(Protocol):
    """One provider's API, with one tool's names for its tools."""

    def parse(self, path: str, body: dict) -> Request | None:
        """Of a POST. The path has no query. None gives 404, as does every GET."""

    def reply(self, request: Request, steps: list[Think | Text | Call | Tool]) -> Response:
        """Any thoughts, then one other step. It reports INPUT_TOKENS and OUTPUT_TOKENS."""

    def error(self, error: HttpError) -> dict:
        """The body of an error."""


class ScriptedModel:
    """`script(prompt)` gives a conversation's steps. Those with different prompts can run at once."""

    def __init__(self, dialect, script=lambda prompt: [Text("Done.")]):
        self.dialect, self.script = dialect, script
        self.requests = []  # Those that offered tools.
        self._places = {}
        self._held = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        for held in self._held:
            held.release()
        self._server.shutdown()
        self._thread.join()
        self._server.server_close()

    @property
    def prompts(self):
        return [request.prompt for request in self.requests if request.fresh]

    def play(self, *steps):
        """Answer with these from now on, however far a conversation has come."""
        self.script, self._places = lambda prompt: steps, {}

    def refuse(self):
        """Refuse connections from now on. The port stays ours, so that nothing else can answer on it."""
        self._server.shutdown()
        self._server.socket.close()
        self._server.socket = socket.socket()
        self._server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._server.socket.bind(self._server.server_address)

    def answer(self, request):
        if not request.offers_tools:
            return [Text("scripted")]
        places, reply = self._places, []
        start = 0 if request.fresh else places.get(request.prompt, 0)
        self.requests.append(request)
        for step in self.script(request.prompt)[start:]:
            while callable(step):
                if isinstance(step, Held):
                    self._held.append(step)
                step = step(request)
            if isinstance(step, HttpError):
                return step
            reply.append(step)
            if not isinstance(step, Think):
                places[request.prompt] = start + len(reply)
                return reply
        return HttpError(400, "the script has no more steps")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        model = self.server.model
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if not (request := model.dialect.parse(self.path.partition("?")[0], body)):
            return self.send_error(404)
        answer = model.answer(request)
        if isinstance(answer, HttpError):
            return self._send(Response(json.dumps(model.dialect.error(answer)), answer.status), answer.headers)
        return self._send(model.dialect.reply(request, answer), {})

    def _send(self, response, headers):
        data = response.text.encode()
        with suppress(ConnectionError):  # The agent may have been stopped.
            self.send_response(response.status)
            for name, value in {"Content-Type": response.kind, "Content-Length": len(data), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass
