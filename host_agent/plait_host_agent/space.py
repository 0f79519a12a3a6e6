"""A full disk: noticing it, naming it, and waiting until somebody frees space."""

import asyncio
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog

from plait_host_agent import config
from plait_host_agent.changes import Changes
from plait_host_agent.folders import Folders
from plait_proto.errors import PlaitError
from plait_proto.files import disk_of

_LOOK_SECONDS, _RETRY_SECONDS = 1, 60
_FREED = 1 << 20
# The words of the system, of SQLite, and of git, which gives no cause when a checkout or an index does not fit.
_NO_SPACE = re.compile(
    r"No space left on device|Dis[kc] quota exceeded|disk is full|Out of diskspace|unable to write (file '|new.index)"
)
log = structlog.get_logger()


class Space:
    def __init__(self, host: str, folders: Folders) -> None:
        self._host, self._folders, self._places = host, folders, (folders.root, Path(tempfile.gettempdir()))
        self._least = config.LimitsConfig().free_disk_mb
        self._wanted, self._wanted_until = 0, 0.0
        self._changed, self._closed = Changes(), False

    @property
    def problem(self) -> str:
        """Empty while there is room."""
        for place in self._places:
            with suppress(OSError):
                usage = shutil.disk_usage(place)
                failed = place == self._folders.root and time.monotonic() < self._wanted_until
                if usage.total and usage.free < max(self._least * 1e6, self._wanted * failed):
                    disk = disk_of(place)
                    return f"the disk at {disk} on {self._host} is full: free space there, such as with `plait prune`"
        return ""

    def explains(self, error: Exception) -> bool:
        if _NO_SPACE.search(str(error)) and not self.problem:
            # What did not fit has been taken back, so there seems to be room. Another try would only refill it.
            self._wanted = shutil.disk_usage(self._folders.root).free + _FREED
            self._wanted_until = time.monotonic() + _RETRY_SECONDS
        return bool(self.problem)

    async def room(self) -> bool:
        """Waits for it. False if the daemon is ending instead."""
        while self.problem:
            if self._closed:
                return False
            await self._changed.wait()
        return True

    async def watch(self, tell: Callable[[str], None]) -> None:
        told = ""
        try:
            while True:
                with suppress(PlaitError, OSError):  # the offer reports a broken file
                    self._least = config.load(self._folders.config).limits.free_disk_mb
                if (problem := self.problem) != told:
                    tell(told := problem)
                    log.warning(problem or "the disk has room again")
                self._changed.wake()
                await asyncio.sleep(_LOOK_SECONDS if problem else 5 * _LOOK_SECONDS)
        finally:
            self._closed = True
            self._changed.wake()
