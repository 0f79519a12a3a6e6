"""A network namespace that has only loopback, for programs that must reach nothing."""

import ctypes
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

import psutil

from tests.rig import tools

_CLONE_NEWUSER, _CLONE_NEWNET, _SIOCSIFFLAGS, _IFF_UP = 0x10000000, 0x40000000, 0x8914, 1


def enter():
    """For this process, which must have one thread, and all that it starts. Where that is refused, `require` fails."""
    user, group = os.geteuid(), os.getegid()
    if sys.platform != "linux" or ctypes.CDLL(None).unshare(_CLONE_NEWNET | (_CLONE_NEWUSER if user else 0)):
        return
    if user:
        for name, text in {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}.items():
            Path("/proc/self", name).write_text(text)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def require():
    if [name for name, link in psutil.net_if_stats().items() if link.isup] != ["lo"]:
        raise tools.Unavailable("It runs only in a network namespace of Linux, and none could be made.")
