"""What both stand-ins share: real git over HTTP, accounts, pull requests, paging and injected faults."""

import base64
import json
import re
import subprocess
import threading
import traceback
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.rig import repos
from tests.rig.gitea import Account, Repository

PAGE = 2


class Refusal(Exception):
    def __init__(self, status, body, headers=()):
        self.reply = status, body, dict(headers)


@dataclass
class Hosted(Repository):
    """With the methods of its namesake for Gitea."""

    server: "Double"
    owner: Account
    path: str
    id: int
    parent: "Hosted | None" = None
    requests: list = field(default_factory=list)
    issues: list = field(default_factory=list)

    @property
    def folder(self):
        return self.server.folder / f"{self.path}.git"

    def fork(self):
        owner = self.server.account()
        return self.server.add(owner, f"{owner.name}/app", self)

    def pulls(self):
        return [
            (pull.source.path, pull.branch, pull.target, pull.title, pull.body, pull.draft) for pull in self.requests
        ]

    def edit(self, number, **fields):
        vars(self.requests[number - 1]).update(fields)

    def fail(self, commit, name):
        self.server.failures.append((commit, name))

    def review(self, number, text, comments):
        self.requests[number - 1].reviews.append(text)
        self.requests[number - 1].threads += [(*comment, False) for comment in comments]

    def resolve(self, number, path, line):
        self.requests[number - 1].threads.append((path, line, "Settled", True))

    def issue(self, title, body):
        self.issues.append((title, body))
        return f"{self.server.url}/{self.path}{self.server.separator}/issues/{len(self.issues)}"


class Double:
    prefix = separator = ""

    def __init__(self, folder):
        self.folder, self.ids = folder, count(1)
        self.accounts, self.projects, self.failures, self.seen, self.errors = [], [], [], [], []
        # By method: a Refusal in place of the next reply, or "lost" to act and then hang up.
        self.faults = {}

    def account(self):
        number = next(self.ids)
        self.accounts.append(Account(f"user{number}", f"dummy-token-of-user-{number}-{id(self)}"))
        return self.accounts[-1]

    def add(self, owner, path, parent=None):
        self.projects.append(hosted := Hosted(self, owner, path, next(self.ids), parent))
        source = ("clone", "--bare", parent.folder) if parent else ("init", "--bare", "-b", "main")
        repos.git(self.folder, *source, hosted.folder)
        return hosted

    def find(self, name):
        for hosted in self.projects:
            if name in (hosted.path, str(hosted.id)):
                return hosted
        raise Refusal(404, {"message": "Not Found"})

    def open(self, base, source, branch, target, title, body, draft):
        """None if the branch has one already."""
        assert branch in source.branches() and target in base.branches()
        if any((pull.source, pull.branch, pull.state) == (source, branch, "open") for pull in base.requests):
            return None
        given = {"base": base, "source": source, "branch": branch, "target": target, "title": title, "body": body}
        number = len(base.requests) + 1
        base.requests.append(SimpleNamespace(**given, draft=draft, number=number, state="open", reviews=[], threads=[]))
        return base.requests[-1]

    def head(self, pull):
        return repos.git(pull.source.folder, "rev-parse", pull.branch)

    def paged(self, call, items):
        end = int(call.query.get("page", 1)) * PAGE
        if end < len(items):
            call.headers["Link"] = f'<{self.url}{call.path}?page={end // PAGE + 1}>; rel="next"'
        return items[end - PAGE : end]

    def _answer(self, method, target, headers, content):
        parts, given = urlsplit(target), headers.get("Authorization", "")
        self.seen.append((method, parts.path, given))
        if not parts.path.startswith(f"{self.prefix}/"):
            return 404, {}, {}
        path = parts.path.removeprefix(self.prefix)
        if found := re.match(r"/(.+)\.git/", path):
            return self._git(self.find(found[1]), method, path, parts.query, headers, content)
        user = next((each for each in self.accounts if given == f"Bearer {each.token}"), None)
        body = json.loads(content or "{}")
        call = SimpleNamespace(user=user, path=path, query=dict(parse_qsl(parts.query)), body=body, headers={})
        fault = self.faults.get(method, []) and self.faults[method].pop(0)
        if isinstance(fault, Refusal):
            return fault.reply
        reply = self.api(method, call)
        return None if fault else reply

    def route(self, routes, method, path):
        """The template that matches, its handler and the values in the path."""
        for (verb, template), handler in routes.items():
            if verb == method and (found := re.fullmatch(re.sub(r"\{\w+\}", "([^/]+)", template), path)):
                return template, handler, [unquote(value) for value in found.groups()]
        raise Refusal(404, {"message": "Not Found"})

    def _git(self, hosted, method, path, query, headers, content):
        secret = base64.b64decode(headers.get("Authorization", " ").split(" ")[1]).decode().split(":")
        if not (user := next((each for each in self.accounts if each.token in secret), None)):
            return 401, b"", {"WWW-Authenticate": 'Basic realm="git"'}
        if "receive-pack" in path + query and user != hosted.owner:
            return 403, b"Write access to repository not granted.", {"Content-Type": "text/plain"}
        env = {"GIT_PROJECT_ROOT": str(self.folder), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": user.name}
        env |= {"REQUEST_METHOD": method, "PATH_INFO": path, "QUERY_STRING": query}
        env |= {
            "CONTENT_TYPE": headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
        }
        output = subprocess.run(["git", "http-backend"], env=repos.ENV | env, input=content, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        return 200, body, dict(line.split(": ", 1) for line in head.decode().splitlines())

    @contextmanager
    def serving(self):
        """On leaving, it fails if any request or reply broke the description."""
        double = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                try:
                    reply = double._answer(self.command, self.path, self.headers, content)
                except Refusal as refusal:
                    reply = refusal.reply
                except Exception:
                    double.errors.append(traceback.format_exc()[:3000])
                    reply = 500, {}, {}
                if reply:
                    status, body, headers = reply
                    body = body if isinstance(body, bytes) else json.dumps(body, separators=(",", ":")).encode()
                    self.send_response(status)
                    for name, value in {**headers, "Content-Length": len(body)}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body)

            do_GET = do_POST = do_PUT = do_PATCH = answer

            def log_message(self, *args):
                pass

        self.folder.mkdir()
        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            self.authority = f"127.0.0.1:{server.server_port}"
            self.url = f"http://{self.authority}{self.prefix}"
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            try:
                yield self
            finally:
                server.shutdown()
        assert not self.errors, self.errors[0]
