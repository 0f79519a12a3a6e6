"""Fetching into the store and pushing from it, as the member's own git would reach the remote."""

import os
import re
from dataclasses import dataclass, replace
from functools import cached_property

from plait_integration.checkout import Checkout
from plait_integration.forges.addresses import Address
from plait_integration.forges.api import hidden, printable
from plait_integration.git import Git, GitError, readable
from plait_integration.store import Store
from plait_integration.worktrees.entries import configured
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import Commit

PATIENCE = 600
# The member's settings that say how to reach a remote. Others describe their repository, or add to what is pushed.
_TRANSPORT = re.compile(r"(http|credential|ssh|protocol|safe)\.|core\.(sshcommand|gitproxy)$")
_OF_A_REMOTE = ("proxy", "proxyauthmethod", "receivepack", "uploadpack")
_FROM_URL = '!f() { printf "username=%s\\npassword=%s\\n" "$PLAIT_URL_USER" "$PLAIT_URL_PASSWORD"; }; f'


@dataclass(frozen=True)
class Branches:
    tips: dict[str, Commit]
    default: str | None


@dataclass(frozen=True)
class Remote:
    """One address of the checkout's remote `name`."""

    checkout: Checkout
    name: str
    address: Address

    @classmethod
    def named(cls, checkout: Checkout, name: str, *, push: bool = False) -> "Remote":
        url = checkout.git.text("remote", "get-url", *["--push"] * push, "--", name)
        return cls(checkout, name, Address.parse(url))

    def beside(self, own: str, other: str) -> "Remote":
        return replace(self, address=self.address.beside(own, other))

    @property
    def secrets(self) -> set[str]:
        return {self.address.password, self.address.user_as_token}

    def branches(self, store: Store) -> Branches:
        listed = self._run(store, "ls-remote", "--symref", "plait", "HEAD", "refs/heads/*")
        tips = {name: Commit(tip) for tip, name in re.findall(r"^(\w+)\trefs/heads/(.+)", listed, re.M)}
        default = re.findall(r"^ref: refs/heads/(.+)\tHEAD$", listed, re.M)
        return Branches(tips, next((name for name in (*default, "main", "master") if name in tips), None))

    def fetch(self, store: Store, branch: str, tip: Commit, near: Commit) -> Commit:
        """The branch, which was last seen at `tip`. What it shares with `near` is not fetched again."""
        if store.take(self.checkout, tip):
            return tip
        with store.quarantine() as incoming:
            incoming.git.run("update-ref", "refs/heads/near", near)
            only = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", "--update-shallow")
            self._run(incoming, "-c", "fetch.unpackLimit=1", "fetch", *only, "plait", f"+refs/heads/{branch}:refs/tip")
            store.admit(incoming)
            return Commit(incoming.git.text("rev-parse", "refs/tip"))

    def push(self, store: Store, commit: Commit, branch: str, over: Commit | None) -> None:
        """Only if the branch is still at `over`, or for None still absent."""
        lease = f"--force-with-lease=refs/heads/{branch}:{over or ''}"
        done = self._git(store).run("push", "--quiet", lease, "plait", f"{commit}:refs/heads/{branch}", ok=(0, 1, 128))
        # The push may have arrived though its answer did not.
        if done.returncode and self.branches(store).tips.get(branch) != commit:
            raise PlaitError(
                f"{self.address.shown} did not take the branch {branch}:\n{self._quoted(readable(done.stderr))}",
                "Put that right, or make a fork if you may not push there, and publish again. "
                "Or run `plait apply --branch NAME`, and push that branch yourself.",
                Kind.REFUSED,
            )

    def _run(self, store: Store, *args: str) -> str:
        try:
            return self._git(store).text(*args)
        except GitError as error:
            raise PlaitError(
                f"{self.address.shown} cannot be read: {self._quoted(error.message)}",
                f"Make `git fetch {self.name}` work without a prompt, where the host agent runs.",
                Kind.UNAVAILABLE,
            ) from None

    def _quoted(self, said: str) -> str:
        kept = (line.rstrip() for line in printable(hidden(said, self.secrets)).splitlines())
        return "\n".join(line for line in kept if line != "remote:" and not line.startswith("hint:"))[-2000:]

    def _git(self, store: Store) -> Git:
        return self._transport.having(GIT_DIR=store.path)

    @cached_property
    def _transport(self) -> Git:
        """The settings are copied, as those that depend on the checkout's place would not apply in the store."""
        theirs, address = self.checkout.git.unattended(PATIENCE), self.address
        settings = [("remote.plait.url", address.url)]
        for record in map(os.fsdecode, theirs.records("config", "-z", "--list")):
            key, valued, value = record.partition("\n")
            if _TRANSPORT.match(key):
                settings.append((key, value if valued else "true"))
            elif (name := key.removeprefix(f"remote.{self.name}.")) in _OF_A_REMOTE:
                settings.append((f"remote.plait.{name}", value))
        if address.is_http and (address.user or address.password):
            # In the URL, git would pass it on as an argument, which every user of the machine can read.
            scope = f"credential.{address.origin}"
            settings += [(f"{scope}.helper", "")] if address.password else []
            settings += [(f"{scope}.username", address.user), (f"{scope}.helper", _FROM_URL)]
            theirs = theirs.having(PLAIT_URL_USER=address.user, PLAIT_URL_PASSWORD=address.password)
        git = theirs.having(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1", GIT_CONFIG_COUNT="0")
        for key, value in settings:
            git = configured(git, {key: value})
        return git
