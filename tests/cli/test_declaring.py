import io
import json
import os
import pty
import socket
import subprocess
import sys
import termios
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from plait import main
from plait_host_agent import declared
from tests.rig.machines import PLAIT, eventually
from tests.rig.mcp_server import COMMAND, Web

KEY = "canary-key-0123456789"
# Only ever declared, never reached.
ELSEWHERE = "http://models.invalid/v1"


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIT_HOME", str(tmp_path))
    monkeypatch.setenv("MY_KEY", KEY)
    return tmp_path / "host"


@pytest.fixture
def plait(root, monkeypatch, capsys):
    """Runs the command, and gives its JSON, or else all that it printed."""

    def run(words, *more, stdin="", expect=0):
        monkeypatch.setattr(sys, "argv", ["plait", *words.split(), *more])
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        with pytest.raises(SystemExit) as ended:
            main.run()
        out, err = capsys.readouterr()
        assert (ended.value.code or 0) == expect, out + err
        assert KEY not in out + err
        return json.loads(out) if "--json" in words else out + err

    return run


class Api(BaseHTTPRequestHandler):
    """An endpoint whose models behave as their names say."""

    def do_GET(self):
        if self.path.startswith("/old/"):
            self.send_response(308)
            self.send_header("Location", self.path.replace("/old/", "/v1/"))
            self.end_headers()
        elif self.path == "/v1/models" and self.server.lists:
            self.answer(200, {"data": [{"id": "capable"}, {"id": "chatty"}, {"id": "toolless"}]})
        else:
            self.answer(404, "<html>Not here</html>")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model, message = body["model"], {"content": "Hello."}
        if self.path != "/v1/chat/completions":
            self.answer(404, "<html>Not here</html>")
        elif model.isdigit():
            self.answer(int(model), {"error": {"message": "The provider's words."}})
        elif model == "toolless" and "tools" in body:
            self.answer(400, {"error": "toolless does not support tools"})
        elif model == "reasoning" and "max_tokens" in body:
            self.answer(400, {"error": {"message": "Use 'max_completion_tokens' instead."}})
        elif model in ("capable", "reasoning"):
            self.answer(200, {"choices": [{"message": {"tool_calls": [{"function": body["tools"][0]["function"]}]}}]})
        elif model in ("chatty", "toolless"):
            self.answer(200, {"choices": [{"message": message}]})
        else:
            self.answer(404, {"error": {"message": f"model {model} not found"}})

    def answer(self, status, body):
        given = self.headers["Authorization"]
        if self.path.startswith("/v1/") and self.server.key and given != f"Bearer {self.server.key}":
            status, body = 401, {"error": {"message": f"Incorrect key: {given}"}}
        self.send_response(status)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def api():
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.key, server.lists, server.base = KEY, True, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


def test_an_endpoint_is_added_with_its_own_models_tested_changed_and_removed(plait, api, root):
    url = f"{api.base}/v1"
    added = plait(f"endpoint add local --url {url}/ --key-stdin --json", stdin=f"{KEY}\n")
    assert added == {"name": "local", "url": url, "has_key": True, "models": ["capable", "chatty", "toolless"]}
    assert plait("endpoint list --json") == [added]
    assert (
        plait("endpoint list").split() == f"ENDPOINT URL KEY MODELS local {url} yes capable, chatty, toolless".split()
    )
    assert [path.stat().st_mode & 0o777 for path in (root / "endpoints").iterdir()] == [0o600]
    assert "capable answered" in plait("endpoint test local")

    plait("endpoint edit local --model chatty")
    (endpoint,) = declared.endpoints(root)
    assert endpoint == declared.Endpoint("local", url, KEY, ("chatty",))
    assert endpoint.secrets() == [KEY]
    assert KEY not in repr(endpoint)
    assert plait("endpoint edit local --refresh --json") == added
    assert not plait("endpoint edit local --no-key --json")["has_key"]

    plait("endpoint remove local")
    assert list((root / "endpoints").iterdir()) == []
    assert "No endpoints yet" in plait("endpoint list")


def test_testing_an_endpoint_says_whether_its_model_calls_tools(plait, api):
    plait(f"endpoint add local --url {api.base}/v1/chat/completions --key-env MY_KEY")
    assert plait("endpoint test local --model reasoning --json")["calls_tools"]
    assert "made no tool call" in plait("endpoint test local --model chatty", expect=1)
    refused = plait("endpoint test local --model toolless --json", expect=1)
    assert (refused["calls_tools"], refused["detail"]) == (False, "toolless does not support tools")


def test_testing_an_endpoint_names_each_fault_and_its_fix(plait, api, closed_port):
    def fault(change):
        plait(f"endpoint edit local {change}")
        return plait("endpoint test local", expect=1)

    plait(f"endpoint add local --url {api.base}/v1 --key-env MY_KEY")
    assert "nothing listens there.\nStart its server" in fault(f"--url http://127.0.0.1:{closed_port}/v1")
    assert "does not speak TLS" in fault(f"--url {api.base.replace('http', 'https')}/v1")
    assert f"lacks /v1.\nUse --url {api.base}/v1" in fault(f"--url {api.base}")
    assert f"has moved.\nIf you trust it, use --url {api.base}/v1" in fault(f"--url {api.base}/old")
    assert "not an OpenAI-compatible API" in fault(f"--url {api.base}/blog")
    assert "no model named 'capabel'.\nDid you mean 'capable'?" in fault(f"--url {api.base}/v1 --model capabel")
    assert "out of credit" in fault("--model 402")
    assert "limiting requests" in fault("--model 429")
    assert "503: The provider's words." in fault("--model 503")
    api.key = "another"
    assert "refused the key.\nGive a valid one" in fault("--model capable")
    assert "needs a key" in fault("--no-key")


def test_an_endpoint_without_a_list_of_models_needs_one_named(plait, api):
    api.lists = False
    assert "--model" in plait(f"endpoint add local --url {api.base}/v1 --key-env MY_KEY", expect=1)
    assert plait("endpoint list --json") == []
    plait(f"endpoint add local --url {api.base}/v1 --key-env MY_KEY --model capable")
    plait("endpoint test local")
    assert "no model named 'other'" in plait("endpoint test local --model other", expect=1)


def test_a_key_goes_unencrypted_to_another_machine_only_when_allowed(plait):
    assert "--allow-http" in plait(f"endpoint add far --url {ELSEWHERE} --model m --key-env MY_KEY", expect=2)
    plait(f"endpoint add far --url {ELSEWHERE} --model m")
    plait("endpoint edit far --key-env MY_KEY", expect=2)
    plait("endpoint edit far --key-env MY_KEY --allow-http")
    plait("endpoint edit far --model other")
    plait(f"endpoint edit far --url {ELSEWHERE}/other", expect=2)
    for way in ("--key-env MY_KEY", "--secret-env X-Custom=MY_KEY", f"--header Authorization={KEY}"):
        assert "--allow-http" in plait(f"mcp add far --url {ELSEWHERE} {way}", expect=2)
    plait(f"mcp add far --url {ELSEWHERE}?apiKey={KEY}", expect=2)
    plait(f"mcp add far --url {ELSEWHERE} --header X-Team=blue")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (f"endpoint add ../out --url {ELSEWHERE} --model m", "cannot be a name"),
        (f"endpoint add Local --url {ELSEWHERE} --model m", "cannot be a name"),
        (f"endpoint add claude --url {ELSEWHERE} --model m", "reserved"),
        (f"endpoint add mytool --url {ELSEWHERE} --model m", "has a harness named mytool"),
        ("endpoint add local", "needs a URL"),
        ("endpoint add local --url localhost:1/v1 --model m", "not an HTTP URL"),
        ("endpoint add local --url http://[/v1 --model m", "not an HTTP URL"),
        (f"endpoint add local --url https://me:{KEY}@models.invalid --model m", "password"),
        (f"endpoint add local --url https://models.invalid?key={KEY} --model m", "query"),
        (f"endpoint add local --url {ELSEWHERE} --model m --key-env {KEY}", "is not set"),
        (f"endpoint add local --url {ELSEWHERE} --model m --key-stdin", "Stdin held no key"),
        ("endpoint test local", "no endpoint named 'local'"),
        ("mcp add plait -- true", "reserved"),
        ("mcp add docs", "either a command or a URL"),
        (f"mcp add docs --url {ELSEWHERE} -- true", "either a command or a URL"),
        (f"mcp add docs --url {ELSEWHERE} --env A=b", "--env is for a command"),
        (f"mcp add docs --url {ELSEWHERE} --header A=é", "printable ASCII"),
        ("mcp add docs --key-env MY_KEY -- true", "are for a URL"),
        (f"mcp add docs --env {KEY} -- true", "NAME=VALUE"),
        (f"mcp add docs --secret TOKEN={KEY} -- true", "not the name of a variable"),
        ("mcp remove ../../config", "no MCP server named"),
    ],
)
def test_bad_input_is_named_and_creates_nothing(plait, root, words, cause):
    (root.parent / "config.toml").write_text('[harnesses.mytool]\ncommand = ["mytool"]')
    assert cause in plait(words, expect=2)
    assert not root.exists()


def test_a_command_is_added_tested_changed_and_removed(plait, root):
    settings = f"--secret FIRST --secret SECOND --secret-env THIRD=MY_KEY --env COLOUR=blue --env TYPED_TOKEN={KEY}"
    added = plait(f"mcp add sample --json {settings} --tool echo --tool eccho --", *COMMAND, stdin="one\ntwo\n")
    hidden = dict.fromkeys(("FIRST", "SECOND", "THIRD", "TYPED_TOKEN"), "[secret]")
    assert added["env"] == {"COLOUR": "blue", **hidden}
    assert plait("mcp list --json") == [added]
    assert "by name  echo, eccho" in plait("mcp list")
    assert [path.stat().st_mode & 0o777 for path in (root / "mcp").iterdir()] == [0o600]
    (server,) = declared.servers(root)
    assert (server.command, sorted(server.secrets())) == (COMMAND, [KEY, "one", "two"])
    assert KEY not in repr(server)
    assert "exists already" in plait("mcp add sample -- true", expect=2)

    tested = plait("mcp test sample --json", expect=1)
    assert (tested["server"], tested["missing"]) == ("sample 1.2", ["eccho"])
    assert tested["tools"][:2] == [
        {"name": "echo", "allowed": True, "description": "Say it back."},
        {"name": "write", "allowed": False, "description": ""},
    ]

    changed = plait("mcp edit sample --all-tools --always --unset FIRST --secret COLOUR --json", stdin="red\n")
    del hidden["FIRST"]
    assert changed == added | {"tools": None, "always": True, "env": {"COLOUR": "[secret]", **hidden}}
    assert not plait("mcp edit sample --no-always --json")["always"]
    assert "Nothing to change" in plait("mcp edit sample", expect=2)
    assert "Did you mean 'sample'?" in plait("mcp remove simple", expect=2)
    plait("mcp remove sample")
    assert declared.servers(root) == []


def test_a_value_with_a_password_in_it_is_a_secret_although_it_was_typed(plait):
    added = plait(f"mcp add db --json --env DATABASE=postgres://me:{KEY}@db/app --env DOCS=https://a:1/@b -- true")
    assert added["env"] == {"DATABASE": "[secret]", "DOCS": "https://a:1/@b"}


def test_testing_a_command_that_fails_gives_its_words_without_its_key(plait):
    plait("mcp add broken --secret-env MY_KEY --", "sh", "-c", 'echo "bad key $MY_KEY" >&2; exit 4')
    assert "status 4.\nIts last output: bad key [secret]" in plait("mcp test broken", expect=1)


def test_a_url_is_tested_with_its_key(plait, root):
    with closing(Web(KEY).start()) as web:
        plait("mcp add web --url -", stdin=f"{web.url}?token=in-the-query&team=blue\n")
        assert f"{web.url}?token=[secret]&team=blue" in plait("mcp list")
        assert "refused the key" in plait("mcp test web", expect=1)
        plait("mcp edit web --key-env MY_KEY")
        assert "web (sample 1.2) has 6 tools." in plait("mcp test web")
    assert "nothing listens there" in plait("mcp test web", expect=1)
    assert declared.servers(root)[0].secrets() == [f"Bearer {KEY}", KEY, "in-the-query"]
    plait("mcp edit web -- true")
    assert declared.servers(root) == [declared.Server("web", ("true",))]


def test_a_damaged_file_is_named_and_can_be_removed(plait, root):
    plait("mcp add docs -- true")
    (root / "mcp/docs.json").write_text(f'{{"env": "{KEY}')
    assert "plait mcp remove docs" in plait("mcp list", expect=1)
    plait("mcp remove docs")
    assert plait("mcp list --json") == []


def test_a_key_typed_at_a_terminal_is_not_echoed(root):
    ours, theirs = pty.openpty()
    words = f"endpoint add far --url {ELSEWHERE} --model m --key-stdin --allow-http".split()
    with subprocess.Popen(
        [PLAIT, *words], stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    ) as typing:
        eventually(lambda: not termios.tcgetattr(theirs)[3] & termios.ECHO or typing.poll() is not None)
        os.write(ours, f"{KEY}\n".encode())
    screen = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert "The key:" in screen
    assert KEY not in screen
    assert declared.endpoints(root)[0].key == KEY
