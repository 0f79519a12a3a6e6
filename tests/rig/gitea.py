"""A real Gitea on loopback. Import the fixture `gitea` into a conftest, and call `gitea.project()` in a test."""

import socket
import sqlite3
import subprocess
import time
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass

import httpx2
import pytest

from tests.rig import forge_tools, repos, tools

PASSWORD = "dummy-password-of-a-test"
_SETTINGS = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$50
[oauth2]
ENABLED = false
[api]
MAX_RESPONSE_ITEMS = 2
[indexer]
ISSUE_INDEXER_TYPE = db
REPO_INDEXER_ENABLED = false
[queue]
TYPE = channel
[actions]
ENABLED = false
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


@dataclass(frozen=True)
class Account:
    name: str
    token: str


class Repository:
    """One on any forge of the rig. `url` holds no sign-in, and `folder` is its bare repository."""

    @property
    def url(self):
        return f"{self.server.url}/{self.path}.git"

    @property
    def url_with_token(self):
        return self.url.replace("//", f"//{self.owner.name}:{self.owner.token}@")

    def sign_in(self, home):
        """Let git find the owner's token, with this HOME."""
        (home / ".git-credentials").write_text("/".join(self.url_with_token.split("/")[:3]) + "\n")
        repos.git(home, "config", "--file", home / ".gitconfig", "credential.helper", "store")

    def adopt(self, repo, remote="origin"):
        """Push the checkout's branch here, and add this as its remote."""
        repos.git(repo, "push", "-q", self.url_with_token, "HEAD")
        repos.git(repo, "remote", "add", remote, self.url)

    def branches(self):
        return repos.git(self.folder, "for-each-ref", "--format=%(refname:strip=2)", "refs/heads").split()


@dataclass(frozen=True)
class Hosted(Repository):
    server: "Gitea"
    owner: Account
    path: str

    @property
    def folder(self):
        return self.server.folder / "data/gitea-repositories" / f"{self.path}.git"

    def api(self, method, path="", by=None, **body):
        return self.server.api(method, f"/repos/{self.path}{path}", by or self.owner, **body)

    def adopt(self, repo, remote="origin"):
        super().adopt(repo, remote)
        # Gitea takes note of a first push in the background.
        _until(lambda: not self.api("GET")["empty"])

    def reader(self):
        account = self.server.account()
        self.api("PUT", f"/collaborators/{account.name}", permission="read")
        return account

    def fork(self):
        """Of a new user, who can only read this one."""
        owner = self.reader()
        return Hosted(self.server, owner, self.api("POST", "/forks", owner, name="app")["full_name"])

    def pulls(self):
        """Each one's source repository, branch, target, title, body, and whether it is a draft."""
        return [
            (
                p["head"]["repo"]["full_name"],
                p["head"]["ref"],
                p["base"]["ref"],
                p["title"].removeprefix("WIP: "),
                p["body"],
                p["draft"],
            )
            for p in self.api("GET", "/pulls?state=all")
        ]

    def edit(self, number, **fields):
        self.api("PATCH", f"/pulls/{number}", **fields)

    def fail(self, commit, name):
        self.api("POST", f"/statuses/{commit}", context=name, state="failure")

    def review(self, number, text, comments):
        """Ask for changes, with comments of a path, a line and a text."""
        placed = [{"path": path, "new_position": line, "body": body} for path, line, body in comments]
        self.api("POST", f"/pulls/{number}/reviews", self.reader(), event="REQUEST_CHANGES", body=text, comments=placed)

    def resolve(self, number, path, line):
        """Leave a resolved comment. Only Gitea's pages can resolve one, so this writes to its database."""
        comments = [{"path": path, "new_position": line, "body": "Settled"}]
        review = self.api("POST", f"/pulls/{number}/reviews", event="COMMENT", comments=comments)
        with closing(sqlite3.connect(self.server.folder / "data/gitea.db")) as database, database:
            database.execute("UPDATE comment SET resolve_doer_id = 1 WHERE review_id = ?", [review["id"]])

    def issue(self, title, body):
        return self.api("POST", "/issues", title=title, body=body)["html_url"]


class Gitea:
    name = "Gitea"

    def __init__(self, folder, url, client):
        self.folder, self.url, self._client = folder, url, client

    def api(self, method, path, by, **body):
        response = self._client.request(method, f"{self.url}/api/v1{path}", auth=(by.name, by.token), json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def account(self):
        name = f"user-{uuid.uuid4().hex[:8]}"
        details = {"email": f"{name}@example.invalid", "password": PASSWORD, "must_change_password": False}
        self.api("POST", "/admin/users", Account("root", PASSWORD), username=name, **details)
        scopes = ["write:repository", "write:issue", "write:user"]
        made = self.api("POST", f"/users/{name}/tokens", Account(name, PASSWORD), name="test", scopes=scopes)
        return Account(name, made["sha1"])

    def project(self):
        """An empty repository of a new user's."""
        owner = self.account()
        return Hosted(self, owner, self.api("POST", "/user/repos", owner, name="app", private=True)["full_name"])


@contextmanager
def gitea_server(program, folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "app.ini").write_text(_SETTINGS.format(folder=folder, port=port))
    command = [program, "--config", folder / "app.ini"]
    options = {"env": {"PATH": repos.ENV["PATH"], "HOME": str(folder), "USER": "git"}, "cwd": folder}
    with (
        (folder / "output").open("w") as output,
        subprocess.Popen([*command, "web"], stdout=output, stderr=output, **options) as server,
        httpx2.Client(trust_env=False, timeout=60) as client,
    ):

        def listens():
            assert server.poll() is None, (folder / "output").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            _until(listens)
            admin = ("--admin", "--username=root", f"--password={PASSWORD}", "--email=root@example.invalid")
            tools._run(*command, "admin", "user", "create", *admin, "--must-change-password=false", **options)
            yield Gitea(folder, f"http://127.0.0.1:{port}", client)
        finally:
            server.kill()


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    program = forge_tools.program("gitea")
    with gitea_server(program, tmp_path_factory.mktemp("gitea")) as server:
        yield server


def _until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "Gitea took too long."
        time.sleep(0.05)
