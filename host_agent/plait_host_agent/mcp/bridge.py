"""The program that a coding tool starts as an MCP server: it joins its stdio to the daemon's socket.

It is run as a script with no site packages, so it imports only the standard library.
"""

import os
import socket
import sys
import threading
from contextlib import suppress


def _upward(daemon: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, 1 << 16):
            daemon.sendall(data)
    with suppress(OSError):
        daemon.shutdown(socket.SHUT_WR)


def main(path: str) -> None:
    folder, name = os.path.split(path)
    with socket.socket(socket.AF_UNIX) as daemon:
        try:
            os.chdir(folder)  # A socket's address holds only about a hundred bytes.
            daemon.connect(name)
        except OSError as error:
            sys.exit(f"Cannot reach Plait's MCP gateway, which lasts only while the agent runs: {error.strerror}.")
        threading.Thread(target=_upward, args=(daemon,), daemon=True).start()
        with suppress(OSError):
            while data := daemon.recv(1 << 16):
                while data:
                    data = data[os.write(1, data) :]


if __name__ == "__main__":
    main(sys.argv[1])
