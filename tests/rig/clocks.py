"""Setting a machine's wall clock, with libfaketime: the system's own, or else one that is fetched."""

import shutil
import sys
import time
from pathlib import Path

from tests.rig import tools
from tests.rig.machines import eventually


class Clock:
    """The clock of every process that the machine starts from now on."""

    def __init__(self, machine):
        self._file = machine.folder / "clock"
        self._file.write_text("+0\n")
        # libfaketime gives a wrong deadline to the call behind time.sleep.
        at_start(machine, "import select, time; time.sleep = lambda seconds: select.select([], [], [], seconds)")
        machine.env |= {
            "LD_PRELOAD": str(library()),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_CACHE_DURATION": "0",
            "DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def set(self, hours):
        """Ahead of the real time, or behind it. Running processes see a jump."""
        (new := self._file.with_suffix(".new")).write_text(f"{round(hours * 3600):+}\n")
        new.replace(self._file)
        # They read the file once in each second.
        second = int(time.time())
        eventually(lambda: int(time.time()) > second)


def at_start(machine, code):
    """Python that the machine's commands and daemons run first. It replaces any that was given before."""
    (folder := machine.folder / "site").mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(code)
    machine.env["PYTHONPATH"] = str(folder)


def library() -> Path:
    def from_conda(folder):
        tools.from_conda_forge(folder, "libfaketime=0.9.8")

    if sys.platform != "linux":
        raise tools.Unavailable("The clock is set only on Linux.")
    if found := _under(Path("/usr/lib")):
        return found
    if shutil.which("micromamba"):
        return _under(tools._once("libfaketime", from_conda) / "env/lib")
    if tools.apt_install("libfaketime"):
        return _under(Path("/usr/lib"))
    raise tools.Unavailable("libfaketime is not installed. Install it, or micromamba to have it fetched.")


def _under(folder):
    name = "faketime/libfaketimeMT.so.1"
    return next(iter([*folder.glob(name), *folder.glob(f"*/{name}")]), None)
