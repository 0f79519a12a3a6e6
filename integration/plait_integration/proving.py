"""Showing that a store has a project's files, without showing any. Commit ids prove nothing: everyone sees them."""

import hmac

from plait_integration.checkout import Checkout
from plait_integration.git import Git, lines
from plait_integration.store import Store
from plait_proto.ids import Commit

_FILES = 64
_MAIN_LINES = ("HEAD", "main", "master", "trunk", "develop")


def tips(checkout: Checkout) -> list[Commit]:
    """Where the project stands now. An older commit may be all public, as the template that it began from is."""
    git = checkout.git
    remotes = git.text("remote").split()
    remote = git.text("config", "--default=", f"branch.{checkout.branch()}.remote")
    remote = remote or ("origin" if "origin" in remotes else next(iter(remotes), ""))
    names = ["HEAD", *(f"refs/remotes/{remote}/{name}" if remote else f"refs/heads/{name}" for name in _MAIN_LINES)]
    found = git.text("cat-file", "--batch-check=%(objectname)", input=lines(names)).splitlines()
    found += git.run("rev-parse", "--quiet", "--verify", "@{upstream}", ok=(0, 1, 128)).stdout.decode().split()
    return [Commit(commit) for commit in dict.fromkeys(found) if " " not in commit]


def proof(store: Store, commit: Commit, nonce: bytes) -> bytes:
    """A keyed digest of files that the nonce chooses."""
    chosen = sorted(_blobs(store.git, commit), key=lambda blob: hmac.digest(nonce, blob.encode(), "sha256"))[:_FILES]
    digest = hmac.new(nonce, digestmod="sha256")
    for blob in chosen:
        for chunk in store.git.stream("cat-file", "blob", blob):
            digest.update(chunk)
    return digest.digest()


def _blobs(git: Git, commit: str) -> set[str]:
    entries = git.text("ls-tree", "-r", "--format=%(objecttype) %(objectname)", commit).splitlines()
    return {entry[5:] for entry in entries if entry.startswith("blob ")}
