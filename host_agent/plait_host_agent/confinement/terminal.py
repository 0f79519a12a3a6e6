"""Runs a command on a terminal of its own, joined to the caller's: `terminal.py COMMAND...`.

On the caller's own, a confined program could type commands for the shell outside, Ctrl-C would end bubblewrap, and a
shell could not hand the terminal back to a process group that it cannot see.
"""

import os
import select
import signal
import subprocess
import sys
import termios
import tty
from contextlib import ExitStack, suppress
from threading import Thread

_END_OF_INPUT = b"\x04"


def _run(command: list[str]) -> int:
    outer, inner = os.openpty()
    with ExitStack() as stack:
        if os.isatty(0):

            def resize(*_: object) -> None:
                termios.tcsetwinsize(outer, termios.tcgetwinsize(0))

            modes = termios.tcgetattr(0)
            termios.tcsetattr(inner, termios.TCSANOW, modes)
            signal.signal(signal.SIGWINCH, resize)
            resize()
            stack.callback(termios.tcsetattr, 0, termios.TCSADRAIN, modes)
            tty.setraw(0, termios.TCSADRAIN)
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        process = subprocess.Popen(command, stdin=inner, stdout=inner, stderr=inner, start_new_session=True)
        exited, running = os.pipe()
        Thread(target=_wait, args=[process, running], daemon=True).start()
        Thread(target=_type, args=[outer], daemon=True).start()
        # Output comes first, so the last of it is shown.
        while outer in select.select([outer, exited], [], [])[0]:
            _write(1, os.read(outer, 1 << 16))
        return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _wait(process: subprocess.Popen[bytes], running: int) -> None:
    process.wait()
    os.close(running)


def _type(outer: int) -> None:
    with suppress(OSError):
        while data := os.read(0, 1 << 16):
            _write(outer, data)
        _write(outer, _END_OF_INPUT)


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


if __name__ == "__main__":
    sys.exit(_run(sys.argv[1:]))
