"""A scripted stand-in for Anthropic's API on loopback. No model is involved: every answer is written in the test.

with ScriptedModel(lambda prompt: [write("a.txt", "hello"), Text("Done.")]) as model:
    subprocess.run([claude, ...], env=model.env(home))
"""

import json
import os
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Tool:
    name: str
    input: dict


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class HttpError:
    """Given again at every retry."""

    status: int
    message: str = "scripted failure"


def write(path, content):
    """A relative path is taken from the agent's working folder."""
    return Tool("Write", {"file_path": str(path), "content": content})


def read(path):
    return Tool("Read", {"file_path": str(path)})


def bash(command):
    return Tool("Bash", {"command": command})


class ScriptedModel:
    """`script(prompt)` gives a conversation's steps. A request tells how far it is, so any number can run at once."""

    def __init__(self, script):
        self.script = script
        self.prompts = []  # Each conversation's first user text.
        self.requests = []  # The body of every request that offered tools.
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.02,))

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._thread.join()
        self._server.server_close()

    def env(self, home):
        """All that the real `claude` needs. It is meant to be the whole environment, not an addition to yours."""
        os.makedirs(home, exist_ok=True)
        return {
            "HOME": str(home),
            "CLAUDE_CONFIG_DIR": os.path.join(home, ".claude"),
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{self._server.server_port}",
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "DISABLE_AUTOUPDATER": "1",
        }

    def step(self, request):
        if not request.get("tools"):
            return Text("scripted")
        messages = request["messages"]
        prompt = _prompt(next(message["content"] for message in messages if message["role"] == "user"))
        turn = sum(message["role"] == "assistant" for message in messages)
        self.requests.append(request)
        if turn == 0:
            self.prompts.append(prompt)
        steps = self.script(prompt)
        return steps[turn] if turn < len(steps) else HttpError(400, "the script has no more steps")


def _prompt(content):
    if isinstance(content, str):
        return content
    # The tool puts reminders of its own around what the user wrote.
    return "".join(part["text"] for part in content if not part["text"].startswith("<system-reminder>"))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.partition("?")[0] != "/v1/messages":
            return self.send_error(404)
        request = json.loads(body)
        match self.server.model.step(request):
            case HttpError(status, text):
                return self._send(status, json.dumps({"type": "error", "error": {"type": "error", "message": text}}))
            case Tool(name, given):
                block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": given}
                empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(given)}
                stop = {"stop_reason": "tool_use"}
            case Text(text):
                block = {"type": "text", "text": text}
                empty, delta = {"text": ""}, {"type": "text_delta", "text": text}
                stop = {"stop_reason": "end_turn"}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "usage": usage}
        message["model"] = request["model"]
        if not request.get("stream"):
            return self._send(200, json.dumps(message | stop | {"content": [block]}))
        events = [
            {"type": "message_start", "message": message | {"content": []}},
            {"type": "content_block_start", "index": 0, "content_block": block | empty},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return self._send(200, stream, "text/event-stream")

    def _send(self, status, text, kind="application/json"):
        with suppress(ConnectionError):  # The agent may have been stopped.
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
