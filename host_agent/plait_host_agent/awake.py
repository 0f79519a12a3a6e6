"""Keeping this machine from idle sleep while agents run."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Far less than any machine waits before it sleeps.
DELAY_SECONDS = 5.0
# The hold lasts while `cat` runs, and that ends with its input: so also when the daemon is killed.
_COMMAND = (
    ("caffeinate", "-i", "cat")
    if sys.platform == "darwin"
    else ("systemd-inhibit", "--what=idle", "--who=Plait", "--why=Agents are running", "cat")
)


class Awake:
    """For use from one thread."""

    def __init__(self) -> None:
        self._holds = 0
        self._released = threading.Event()

    @contextmanager
    def hold(self) -> Iterator[None]:
        if not self._holds:
            self._released = threading.Event()
            threading.Thread(target=_inhibit, args=(self._released,), name="awake", daemon=True).start()
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            if not self._holds:
                self._released.set()


def _inhibit(released: threading.Event) -> None:
    if not released.wait(DELAY_SECONDS):
        quiet = subprocess.DEVNULL
        # With no terminal, it cannot ask for a password.
        with (
            suppress(OSError),
            subprocess.Popen(_COMMAND, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True),
        ):
            released.wait()
