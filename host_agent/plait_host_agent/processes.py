"""Child processes: starting them, their pipes, and ending everything that they started.

A descendant is recognised by a marker that it inherits. On Linux that is the value of RLIMIT_LOCKS, a limit that the
kernel no longer enforces. It outlasts a new session, a cleared environment and a double fork, and reading it is one
system call. Elsewhere it is the variable PLAIT_RUN, helped by the session and the line of parents.
"""

import asyncio
import hashlib
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, TypeVar

import psutil

from plait_proto.errors import PlaitError

MARKER_VARIABLE = "PLAIT_RUN"
TERM_GRACE = 2.0  # Seconds from SIGTERM to SIGKILL.
KILL_GRACE = 6.0
FREEZE_GRACE = 6.0
PIPE_GRACE = 0.5  # For a filter such as `tee`, which passes on the last output after the program has exited.

_RLIMIT_LOCKS = 10
_MARK_BY_LIMIT = sys.platform == "linux" and resource.getrlimit(_RLIMIT_LOCKS)[1] == resource.RLIM_INFINITY
# Holds the program back until it is marked. A `preexec_fn` could mark it too, but crashes beside gRPC's threads.
_GATE = ("/bin/sh", "-c", 'read -r _ && exec "$@"', "sh")
_GONE = (psutil.Error, OSError)
# Bubblewrap reports a signal as a shell does. Only those that end a process are read back: 145 is a tool's own status.
_FATAL = (
    *("HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL"),
    *("USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM", "XCPU", "XFSZ", "SYS"),
)
_SIGNALLED = {128 + signal.Signals[f"SIG{name}"] for name in _FATAL}
# The marker of each session that `spawn` has open.
_sessions: dict[int, str] = {}

T = TypeVar("T")
Receiver = Callable[[bytes], None]


class ProcessError(PlaitError):
    """A program could not be started or ended. The message is a fixed phrase; names and paths are in the hint."""


class Child:
    """A running program. Its output goes to the receivers as it comes, followed by b"" at the end."""

    def __init__(self, process: subprocess.Popen[bytes], stdout: Receiver, stderr: Receiver, wrapped: bool) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._loop = asyncio.get_running_loop()
        self._wrapped = wrapped
        self._stdin = process.stdin
        self._unsent = bytearray()
        self._last_sent = False
        self._outputs = {process.stdout: stdout, process.stderr: stderr}
        self._silent = asyncio.Event()
        self._released = asyncio.Event()
        self._failure: Exception | None = None
        # A thread of its own, because the loop's shared pool is smaller than the number of agents.
        waiter = ThreadPoolExecutor(1, "child")
        self._exit = self._loop.run_in_executor(waiter, process.wait)
        self._exit.add_done_callback(lambda _: self._released.set())
        waiter.shutdown(wait=False)
        os.set_blocking(self._stdin.fileno(), False)
        for pipe in self._outputs:
            os.set_blocking(pipe.fileno(), False)
            self._loop.add_reader(pipe.fileno(), self._read, pipe)

    def send(self, data: bytes, *, last: bool = False) -> None:
        """Queue input, and with `last` its end. The program is free not to read it."""
        if not self._stdin.closed:
            self._unsent += data
            self._last_sent |= last
            self._loop.add_writer(self._stdin.fileno(), self._write)

    def release(self, after: float = 0) -> None:
        """Make `wait` return within `after` seconds, whether or not the program has exited."""
        self._loop.call_later(after, self._released.set)

    async def wait(self) -> int | None:
        """The exit status, negative for a signal. None if it was released while it still ran."""
        await self._released.wait()
        if not self._exit.done():
            return None
        with suppress(TimeoutError):
            async with asyncio.timeout(PIPE_GRACE):
                await self._silent.wait()
        status = self._exit.result()
        return 128 - status if self._wrapped and status in _SIGNALLED else status

    def _write(self) -> None:
        try:
            del self._unsent[: os.write(self._stdin.fileno(), self._unsent)]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent.clear()
        if not self._unsent:
            self._loop.remove_writer(self._stdin.fileno())
            if self._last_sent:
                self._stdin.close()

    def _read(self, pipe: IO[bytes]) -> None:
        with suppress(BlockingIOError):
            self._deliver(pipe, os.read(pipe.fileno(), 1 << 20))

    def _deliver(self, pipe: IO[bytes], data: bytes) -> None:
        try:
            self._outputs[pipe](data)
        except Exception as error:  # The loop would only log it. `spawn` raises it to the owner.
            self._failure = self._failure or error
            self.release()
        if not data:
            self._loop.remove_reader(pipe.fileno())
            pipe.close()
            del self._outputs[pipe]
            if not self._outputs:
                self._silent.set()

    async def _end(self, family: "_Family") -> None:
        try:
            await family.end()
            await self._exit
        finally:
            if not self._stdin.closed:
                self._loop.remove_writer(self._stdin.fileno())
                self._stdin.close()
            for pipe in list(self._outputs):
                self._read(pipe)
            for pipe in list(self._outputs):
                self._deliver(pipe, b"")


def locate(program: str, cwd: Path, env: Mapping[str, str]) -> str:
    path = env.get("PATH", os.defpath)
    has_folder = os.sep in program
    if found := shutil.which(cwd / os.path.expanduser(program) if has_folder else program, path=path):
        return os.path.abspath(found)
    where = "is not an executable file" if has_folder else f"is not on the PATH that was searched ({path})"
    raise ProcessError("its program was not found", f"`{program}` {where}.")


@asynccontextmanager
async def spawn(
    command: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    marker: str,
    stdout: Receiver,
    stderr: Receiver,
    wrap: Callable[[Sequence[str]], Sequence[str]] | None = None,
) -> AsyncIterator[Child]:
    """Run a program for the length of the block. However that ends, it and all its descendants are gone after it."""
    if not cwd.is_dir():
        raise ProcessError("its working folder is gone", f"{cwd} does not exist.")
    command = [locate(command[0], cwd, env), *command[1:]]
    try:
        # Not the loop's own subprocesses: uvloop gives them sockets, on which `echo >/dev/stderr` fails.
        process = subprocess.Popen(
            [*_GATE, *(wrap(command) if wrap else command)],
            cwd=cwd,
            env={**env, MARKER_VARIABLE: marker},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise ProcessError("its program could not be started", str(error)) from error
    family = _Family(marker, ours=True)
    child = Child(process, stdout, stderr, wrapped=wrap is not None)
    _sessions[process.pid] = marker
    try:
        family.mark(process.pid)
        child.send(b"\n")
        yield child
    finally:
        try:
            await uninterrupted(child._end(family))
        finally:
            _sessions.pop(process.pid, None)
    if child._failure:
        raise child._failure


async def sweep(marker: str) -> None:
    """End whatever still carries `marker`, such as what a killed daemon left running."""
    await uninterrupted(_Family(marker).end())


async def freeze(marker: str) -> None:
    """Halt every process that carries `marker`. They can still be ended."""
    await uninterrupted(_Family(marker, ours=marker in _sessions.values()).freeze())


async def thaw(marker: str) -> None:
    """Let what `freeze` halted go on."""
    _Family(marker, ours=marker in _sessions.values()).thaw()


def census() -> dict[str, list[psutil.Process]]:
    """The processes of every open `spawn`, by marker, in one pass that is cheap enough to repeat."""
    sessions, found = _sessions.copy(), defaultdict(list)
    limits = {_limit_for(marker): marker for marker in sessions.values()}
    for pid in psutil.pids():
        try:
            if sys.platform == "linux" and _MARK_BY_LIMIT:
                marker = limits.get(resource.prlimit(pid, _RLIMIT_LOCKS)[0])
            else:
                marker = _marker_of(psutil.Process(pid))
            if marker := marker or sessions.get(os.getsid(pid)):
                found[marker].append(psutil.Process(pid))
        except _GONE:
            continue
    return found


def kill(members: Sequence[psutil.Process]) -> None:
    _send(signal.SIGKILL, members)


@lru_cache(8192)
def _marker_of(process: psutil.Process) -> str | None:
    try:
        return process.environ().get(MARKER_VARIABLE)
    except _GONE:
        return None


def _limit_for(marker: str) -> int:
    return int.from_bytes(hashlib.sha256(marker.encode()).digest()[:7]) | 1 << 56


class _Family:
    """The processes that descend from one start."""

    def __init__(self, marker: str, ours: bool = False) -> None:
        self._marker = marker
        self._limit = _limit_for(marker)
        self._ours = ours
        # Remembered, because one that is known only through its parent is orphaned when that parent ends.
        self._members: set[psutil.Process] = set()

    def mark(self, pid: int) -> None:
        if sys.platform == "linux" and _MARK_BY_LIMIT:
            resource.prlimit(pid, _RLIMIT_LOCKS, (self._limit, resource.RLIM_INFINITY))
        # Out of memory, Linux then kills the largest of the agents' processes, and not the daemon or the user's own.
        with suppress(OSError), open(f"/proc/{pid}/oom_score_adj", "wb", buffering=0) as score:
            score.write(b"1000")

    async def end(self) -> None:
        started = time.monotonic()
        asked: set[psutil.Process] = set()
        while members := self._find():
            waited = time.monotonic() - started
            if waited > TERM_GRACE + KILL_GRACE:
                pids = ", ".join(str(member.pid) for member in members)
                raise ProcessError("some of its processes could not be ended", f"End them by hand: {pids}.")
            for member in members:
                with suppress(*_GONE):
                    if waited > TERM_GRACE:
                        member.kill()
                    elif member not in asked:
                        member.terminate()
                        member.send_signal(signal.SIGCONT)
            asked |= members
            # Only a parent is told of an exit, so the rest have to be looked at.
            await asyncio.sleep(min(0.005 + waited / 2, 0.1))

    async def freeze(self) -> None:
        deadline = time.monotonic() + FREEZE_GRACE
        halted: set[psutil.Process] = set()
        # One may fork before the signal reaches it, so the last search starts when all those known have halted.
        while (members := self._find()) - halted:
            if time.monotonic() > deadline:
                raise ProcessError("some of its processes could not be paused", "Stop it instead.")
            # Parents first, and the reverse to thaw: a shell that saw its job halt would go on to the next command.
            _send(signal.SIGSTOP, sorted(members - halted, key=_depth))
            await asyncio.sleep(0.002)
            halted = set(filter(_is_halted, members))

    def thaw(self) -> None:
        _send(signal.SIGCONT, sorted(self._find(), key=_depth, reverse=True))

    def _find(self) -> set[psutil.Process]:
        seen = {os.getpid()}
        known = set(filter(_is_alive, self._members))
        marked = set()
        # Listed again, because a process may fork and exit between the listing and the look at it.
        for _ in range(5):
            if not (fresh := set(psutil.pids()) - seen):
                break
            seen |= fresh
            for pid in fresh:
                try:
                    if self._is_marked(pid) and _is_alive(process := psutil.Process(pid)):
                        marked.add(process)
                except _GONE:
                    continue
        self._members = known | _with_descendants(marked - known)
        return self._members

    def _is_marked(self, pid: int) -> bool:
        if _sessions.get(os.getsid(pid)) == self._marker:
            return True
        if sys.platform == "linux" and _MARK_BY_LIMIT:
            if resource.prlimit(pid, _RLIMIT_LOCKS)[0] == self._limit:
                return True
            if self._ours:  # Reading every environment is slow, and adds nothing when the start was ours.
                return False
        return psutil.Process(pid).environ().get(MARKER_VARIABLE) == self._marker


def _with_descendants(parents: set[psutil.Process]) -> set[psutil.Process]:
    if not parents:
        return parents
    children = defaultdict(list)
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(*_GONE):
            process = psutil.Process(pid)
            children[process.ppid()].append(process)
    family = list(parents)
    for member in family:
        family += children.pop(member.pid, [])
    return set(family)


def _send(number: signal.Signals, members: Sequence[psutil.Process]) -> None:
    for member in members:
        with suppress(*_GONE):
            member.send_signal(number)


def _depth(process: psutil.Process) -> int:
    try:
        return len(process.parents())
    except _GONE:
        return 0


def _is_halted(process: psutil.Process) -> bool:
    """One that waits in the kernel, as for the child of a vfork, will halt before it runs again."""
    try:
        return process.status() not in (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING)
    except _GONE:
        return True


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A process shows as a zombie as soon as its first thread has ended, while the others still hold its ports.
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except _GONE:
        return False


async def uninterrupted(work: Coroutine[Any, Any, T]) -> T:
    """Finish `work` even if cancelled meanwhile, and only then pass the cancellation on."""
    task = asyncio.create_task(work)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    result = task.result()
    if cancelled:
        raise cancelled
    return result
