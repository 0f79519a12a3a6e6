"""Bubblewrap for tests: the machine's own, or else one that is fetched."""

import shutil
import sys
from pathlib import Path

from tests.rig import tools


def program() -> Path:
    """A `bwrap` that works here, alone in its folder, so that the folder can go on a host's PATH."""
    if sys.platform != "linux":
        raise tools.Unavailable("Bubblewrap runs only on Linux.")
    found = Path(shutil.which("bwrap") or _fetch())
    tools._run(found, "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "true")
    link = tools.TOOLS / "bubblewrap-bin" / "bwrap"
    with tools._lock("bubblewrap-bin"):
        if link.resolve() != found.resolve():
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(found.resolve())
    return link


def _fetch():
    def from_conda(folder):
        tools.from_conda_forge(folder, "bubblewrap>=0.8")

    if tools.apt_install("bubblewrap"):
        return "/usr/bin/bwrap"
    if shutil.which("micromamba"):
        return tools._once("bubblewrap", from_conda) / "env" / "bin" / "bwrap"
    raise tools.Unavailable("Bubblewrap is not installed. Install it, or micromamba to have it fetched.")
