"""A member's checkout with a host's store and copies beside it."""

import os
import stat
import subprocess
import sys

from plait_host_agent.holdings.copies import Copies
from plait_integration.checkout import Checkout
from plait_integration.store import Store
from tests.rig.repos import git, make_repo

PLENTY = 1 << 40


class Host:
    def __init__(self, folder, files=None):
        self.folder = folder
        self.repo = folder / "checkout"
        if not self.repo.exists():
            make_repo(self.repo, files)
        self.checkout = Checkout.find(self.repo)
        self.store = Store.open(folder / "store", self.checkout.object_format)
        self.copies = Copies(folder / "copies", self.store, lambda: self.checkout, "project")

    def head(self):
        head = self.checkout.head()
        assert self.store.take(self.checkout, head)
        return head

    def take(self, id="a", restore=None):
        return self.copies.take(id, self.head(), restore)

    def tidy(self, spares=1, budget=PLENTY):
        head = self.head()
        for _ in range(40):
            if not self.copies.tidy(head, spares, budget):
                return
        raise AssertionError("Tidying does not end.")

    def tree(self, commit):
        """Mode and bytes by path."""
        records = [line.split("\t", 1) for line in git(self.store.path, "ls-tree", "-rz", commit).split("\0")[:-1]]
        blobs = {path: head.split() for head, path in records if " blob " in head}
        contents = self.store.read([id for _, _, id in blobs.values()])
        return {path: (mode, data) for (path, (mode, _, _)), data in zip(blobs.items(), contents, strict=True)}

    def changed(self, start, snapshot):
        return {os.fsdecode(path): how for path, how in self.store.touched(start, snapshot.commit).items()}


def everything(root, skip=(".git",)):
    """Permissions and content by path, folders too."""
    found = {}
    for folder, folders, files in os.walk(root):
        if folder == str(root):
            folders[:] = [name for name in folders if name not in skip]
        for name in folders + files:
            path = root / folder / name
            mode = path.lstat().st_mode
            content = os.readlink(bytes(path)) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()
            found[str(path.relative_to(root))] = (mode, content)
    return found


def files_of(root):
    """What a snapshot of `root` should hold, in the form of `Host.tree`."""
    return {
        path: ("120000" if stat.S_ISLNK(mode) else "100755" if mode & 0o100 else "100644", content)
        for path, (mode, content) in everything(root).items()
        if content is not False and ".git" not in path.split("/")
    }


def omitted(snapshot, blocking=False):
    return {omission.path for omission in snapshot.omissions if omission.blocking == blocking}


def run_unprivileged(folder, code):
    """Run `code` with `host` in a process that permissions bind, as they do not bind root."""
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    script = f"from pathlib import Path\nfrom tests.rig.copies import *\nhost = Host(Path({str(folder)!r}))\n{code}"
    subprocess.run([*prefix, sys.executable, "-c", script], cwd=os.path.dirname(__file__) + "/../..", check=True)
