"""A real Gitea on loopback. Import the fixture `gitea` into a conftest, and call `gitea.project()` in a test."""

import socket
import subprocess
import time
import uuid
from contextlib import contextmanager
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


@dataclass(frozen=True)
class Hosted:
    """A private repository. `url` holds no sign-in."""

    server: "Gitea"
    owner: Account
    path: str

    @property
    def url(self):
        return f"{self.server.url}/{self.path}.git"

    @property
    def folder(self):
        """Its bare repository, to read."""
        return self.server.folder / "data/gitea-repositories" / f"{self.path}.git"

    def api(self, method, path="", by=None, **body):
        return self.server.api(method, f"/repos/{self.path}{path}", by or self.owner, **body)

    def sign_in(self, home, account=None):
        """Let git find the owner's token, or another's, with this HOME."""
        account = account or self.owner
        (home / ".git-credentials").write_text(
            self.server.url.replace("//", f"//{account.name}:{account.token}@") + "\n"
        )
        repos.git(home, "config", "--file", home / ".gitconfig", "credential.helper", "store")

    def adopt(self, repo, remote="origin"):
        """Push the checkout's branch here, and add this as its remote."""
        repos.git(repo, "push", "-q", self.url.replace("//", f"//{self.owner.name}:{self.owner.token}@"), "HEAD")
        repos.git(repo, "remote", "add", remote, self.url)
        # Gitea takes note of a first push in the background.
        _until(lambda: not self.api("GET")["empty"])

    def branches(self):
        return repos.git(self.folder, "for-each-ref", "--format=%(refname:strip=2)", "refs/heads").split()

    def pulls(self):
        return self.api("GET", "/pulls?state=all")


class Gitea:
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
    try:
        program = forge_tools.program("gitea")
    except tools.Unavailable as error:
        pytest.skip(str(error))
    with gitea_server(program, tmp_path_factory.mktemp("gitea")) as server:
        yield server


def _until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "Gitea took too long."
        time.sleep(0.05)
