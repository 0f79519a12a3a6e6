"""A home's daemons as services of the user's own systemd or launchd."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from plait.daemons import Role
from plait.home import Home
from plait_proto.errors import PlaitError, refused

Command = Sequence[str]
PLAIT = (sys.executable, "-P", "-m", "plait")
_PROXIES = [name for kind in ("http", "https", "all", "no") for name in (f"{kind}_proxy", f"{kind}_proxy".upper())]
_CERTIFICATES = ["SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"]
_RESTART_SECONDS = 5
# For ending the agents and checkpointing their files.
_STOP_SECONDS = 120


def withheld() -> list[str]:
    """Proxy variables with a sign-in in their address."""
    return [name for name in _PROXIES if "@" in os.environ.get(name, "")]


class Services(ABC):
    probe: Command  # succeeds where the service manager runs
    caveat: str

    def __init__(self, home: Home) -> None:
        self._home = home
        self._id = hashlib.sha256(bytes(home.path)).hexdigest()[:8]

    @abstractmethod
    def file(self, role: Role) -> Path: ...

    @abstractmethod
    def enabling(self, role: Role) -> Command: ...

    @abstractmethod
    def starting(self, role: Role) -> Command: ...

    @abstractmethod
    def removing(self, role: Role) -> Command:
        """Stops it too."""

    @abstractmethod
    def _text(self, role: Role, command: Command, variables: dict[str, str]) -> str: ...

    def text(self, role: Role) -> str:
        carried = {"PATH", "LANG", *_PROXIES, *_CERTIFICATES}.difference(withheld()).intersection(os.environ)
        variables = {name: os.environ[name] for name in sorted(carried)} | {"PLAIT_HOME": str(self._home.path)}
        for name, value in {**variables, "The path of Python": sys.executable}.items():
            if any(character < " " or "\ud800" <= character <= "\udfff" for character in value):
                raise refused(f"{name} has a control character or is not UTF-8.", "Change it, then try again.")
        return self._text(role, [*PLAIT, "host", "as-service", role], variables)


class Systemd(Services):
    probe = ("systemctl", "--user", "daemon-reload")
    caveat = "It runs while you are logged in. To have it run from boot on: loginctl enable-linger"

    def file(self, role: Role) -> Path:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        return config / "systemd/user" / f"plait-{self._id}-{role}.service"

    def enabling(self, role: Role) -> Command:
        return "systemctl", "--user", "enable", self.file(role).name

    def starting(self, role: Role) -> Command:
        return "systemctl", "--user", "restart", self.file(role).name

    def removing(self, role: Role) -> Command:
        return "systemctl", "--user", "disable", "--now", self.file(role).name

    def _text(self, role: Role, command: Command, variables: dict[str, str]) -> str:
        def quoted(word: str) -> str:
            return json.dumps(word, ensure_ascii=False).replace("%", "%%")

        # Through a shell, because systemd refuses a program with a quote in its path.
        words = " ".join(map(quoted, ["-c", 'exec "$@"', "plait", *command])).replace("$", "$$")
        lines = [
            "[Unit]",
            f"Description=Plait's {role}",
            # So the host stops first, and can still report how its agents ended.
            *([f"After={self.file('coordinator').name}"] if role == "host" else []),
            "\n[Service]",
            f"ExecStart=/bin/sh {words}",
            *(f"Environment={quoted(f'{name}={value}')}" for name, value in variables.items()),
            "Restart=on-failure",
            f"RestartSec={_RESTART_SECONDS}",
            "# The daemon ends its agents itself, and outlives one that runs out of memory.",
            "KillMode=mixed",
            "OOMPolicy=continue",
            f"TimeoutStopSec={_STOP_SECONDS}",
            "\n[Install]",
            "WantedBy=default.target",
        ]
        return "\n".join(lines) + "\n"


class Launchd(Services):
    _domain = f"gui/{os.getuid()}"
    probe = ("launchctl", "print", _domain)
    caveat = "It runs while you are logged in at this Mac's screen."

    def file(self, role: Role) -> Path:
        return Path.home() / "Library/LaunchAgents" / f"plait.{self._id}.{role}.plist"

    def enabling(self, role: Role) -> Command:
        return "launchctl", "enable", f"{self._domain}/{self.file(role).stem}"

    def starting(self, role: Role) -> Command:
        return "launchctl", "bootstrap", self._domain, str(self.file(role))

    def removing(self, role: Role) -> Command:
        return "launchctl", "bootout", f"{self._domain}/{self.file(role).stem}"

    def _text(self, role: Role, command: Command, variables: dict[str, str]) -> str:
        import plistlib

        job = {
            "Label": self.file(role).stem,
            "ProgramArguments": command,
            "EnvironmentVariables": variables,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": _RESTART_SECONDS,
            "ExitTimeOut": _STOP_SECONDS,
            "ProcessType": "Interactive",  # any other has its agents' CPU and disk use throttled
        }
        return plistlib.dumps(job).decode()


def of(home: Home) -> Services:
    return Launchd(home) if sys.platform == "darwin" else Systemd(home)


def failure(command: Command) -> str:
    """Run it. What it said if it failed, and otherwise nothing."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    except OSError as error:
        return str(error)
    return (done.stderr.strip() or f"exit status {done.returncode}") if done.returncode else ""


def run(command: Command) -> None:
    if said := failure(command):
        raise PlaitError(f"`{shlex.join(command)}` failed: {said}", "Mend that and try again, or use `plait up`.")
