"""What Plait needs of a forge. A new one is a subclass, and a line in `finding.KINDS`."""

import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

import httpx2

from plait_integration.forges.addresses import Address
from plait_integration.forges.api import Api
from plait_proto.publishing import Remark, State


@dataclass(frozen=True)
class Repository:
    path: str
    id: int
    can_push: bool
    parent: str | None

    @property
    def owner(self) -> str:
        return self.path.rpartition("/")[0]


@dataclass(frozen=True)
class Pull:
    """`title` is without a draft's prefix. `source` is the id of the branch's repository, unless that was deleted."""

    number: int
    url: str
    state: State
    title: str
    body: str
    draft: bool
    source: int | None
    branch: str
    target: str
    head: str


@dataclass(frozen=True)
class Proposal:
    branch: str
    target: str
    title: str
    body: str
    draft: bool


class Forge(ABC):
    name: ClassVar[str]
    # Hosts that are known to be of this kind, as a regular expression.
    hosts: ClassVar[str]
    # A path under a site, at which the answer shows without a sign-in whether it is of this kind.
    probe: ClassVar[str]
    has_subgroups: ClassVar[bool] = False
    sign_in_hint: ClassVar[str]

    def __init__(self, site: Address, client: httpx2.Client) -> None:
        self.site = site
        self.api = Api(client, self.api_root())
        self.account: str | None = None
        # What the forge said to a sign-in that it did not take.
        self.turned_away = ""

    @staticmethod
    @abstractmethod
    def recognises(answer: httpx2.Response) -> bool: ...

    @abstractmethod
    def api_root(self) -> str: ...

    def tool_token(self) -> str:
        """The token that the forge's own command has for this site, and for no other."""
        return ""

    def authorization(self, user: str, secret: str) -> str:
        return f"Bearer {secret}"

    def signed_out(self) -> tuple[str, str]:
        """A message and its hint."""
        message = f"Plait found no sign-in that {self.site.authority} takes. {self.turned_away}".strip()
        return message, f"{self.sign_in_hint.format(host=self.site.authority)}, and try again."

    @abstractmethod
    def whoami(self) -> str: ...

    @abstractmethod
    def repository(self, path: str) -> Repository: ...

    @abstractmethod
    def pull(self, base: Repository, number: int) -> Pull: ...

    @abstractmethod
    def open_pulls(self, base: Repository, head: Repository, branch: str) -> Iterator[Pull]:
        """At least those from this branch."""

    @abstractmethod
    def create(self, base: Repository, head: Repository, proposal: Proposal) -> Pull: ...

    @abstractmethod
    def update(self, base: Repository, pull: Pull, title: str | None, body: str | None, target: str | None) -> None:
        """What is None stays as it is, and a draft stays one."""

    @abstractmethod
    def failing(self, base: Repository, pull: Pull) -> Iterator[Remark]: ...

    @abstractmethod
    def comments(self, base: Repository, pull: Pull) -> Iterator[Remark]:
        """Reviews that still stand, and review comments that are not resolved."""

    @abstractmethod
    def issue(self, path: str, number: int) -> tuple[str, str]: ...

    @abstractmethod
    def new_pull_url(self, base: str, head: str, branch: str, target: str) -> str:
        """The page where a person opens the pull request."""


def tool_says(*command: str, env: Mapping[str, str]) -> str:
    """Nothing if the program is not installed, or fails."""
    try:
        # Outside any repository, whose settings could name a token for another host.
        done = subprocess.run(
            command,
            cwd="/",
            env={**os.environ, **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=20,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return "" if done.returncode else done.stdout.decode(errors="replace").strip()


def joined(*parts: str | None) -> str:
    return "\n".join(part for part in parts if part)
