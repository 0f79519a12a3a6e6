"""Showing that a store has a project's files, without showing any. Commit ids prove nothing: everyone sees them."""

import hmac
from collections.abc import Collection

from plait_integration.checkout import Checkout
from plait_integration.git import Git
from plait_integration.store import Store
from plait_proto.ids import Commit

_FILES = 64


def common_commit(checkout: Checkout, commits: Collection[str]) -> Commit | None:
    """The newest of these in the checkout's history, if to have its files is to have most of the project.

    Otherwise a clone of the template that a project began from would do.
    """
    git, offered = checkout.git, set(commits)
    for tip in ("HEAD", "@{upstream}"):
        history = git.run("rev-list", "--first-parent", tip, "--", ok=(0, 128)).stdout.decode().split()
        if shared := next((commit for commit in history if commit in offered), None):
            now = _blobs(git, history[0])
            if now and 2 * len(now & _blobs(git, shared)) >= len(now):
                return Commit(shared)
    return None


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
