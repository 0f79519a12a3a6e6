"""Stand-ins for the programs that would reach this machine's own service manager, and systemd's checker of units."""

import shlex
import sys
from pathlib import Path

from tests.rig import tools


def stand_in(folder, name, script=""):
    """Put a shell script in `folder` as the program `name`. Returns the file that lists its calls."""
    program, calls = folder / name, folder / f"{name}.calls"
    calls.touch()
    program.write_text(f'#!/bin/sh\n# A stand-in for {name}.\necho "$*" >>{shlex.quote(str(calls))}\n{script}\n')
    program.chmod(0o755)
    return calls


def systemd_analyze() -> Path:
    if sys.platform != "linux":
        raise tools.Unavailable("systemd runs only on Linux.")
    if found := tools.system_program("systemd-analyze", "systemd"):
        return found
    raise tools.Unavailable("systemd is not installed.")
