"""Does what bubblewrap cannot, and then becomes it: `launcher.py STEP... -- bwrap ...`.

hold=PATH   A mount needs something to stand on, so an absent setting gets a blank placeholder while sandboxes run.
fix=LINK    Bubblewrap follows a symbolic link, and would leave the link itself free to be replaced.
scope=      Abstract sockets, such as X11's, belong to the network and so are out of reach of any mount.

It is run as a script at the start of a tool, so it imports as little as it can.
"""

import _signal  # type: ignore[import-not-found]  # `signal` takes as long to import as bubblewrap does to start.
import fcntl
import os
import sys

# A placeholder is known by this time, and is the user's own once they have changed it.
_STAMP = 1_000_000_007

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR, _CREATE_RULESET, _RESTRICT_SELF = 428, 429, 442, 444, 446
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH, _READ_ONLY_NOSUID_NODEV = 1, 4, 7
_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_PR_SET_NO_NEW_PRIVS, _SCOPE_ABSTRACT_UNIX_SOCKET = 38, 1


def is_file_name(path: str) -> bool:
    """A guess, for what is not there yet."""
    name = os.path.basename(path)
    return os.path.splitext(name)[1] not in ("", ".d") or name == ".env" or (name[:1] == "." and name.endswith("rc"))


def is_blank(path: str) -> bool:
    """Whether it is absent, or could be a placeholder."""
    try:
        return not os.listdir(path) if os.path.isdir(path) else os.path.getsize(path) <= len(_blank(path))
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _blank(path: str) -> bytes:
    return b"{}\n" if path.endswith((".json", ".jsonc")) else b""


def _hold(path: str) -> int:
    """Every sandbox that stands on a placeholder shares a lock on it: removing it would undo their mounts."""
    while True:
        try:
            if is_file_name(path):
                with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    file.write(_blank(path))
            else:
                os.mkdir(path)
            os.utime(path, (_STAMP, _STAMP))
        except FileExistsError:
            pass
        try:
            held = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except FileNotFoundError:
            continue
        fcntl.flock(held, fcntl.LOCK_SH)
        if os.fstat(held).st_nlink:
            return held
        os.close(held)


def _release_later(held: dict[str, int]) -> int:
    """Leave a process to remove the placeholders once the descriptor that is returned has been closed everywhere."""
    ended, running = os.pipe()
    if os.fork():
        os.set_inheritable(running, True)
        return running
    for number in _signal.SIGTERM, _signal.SIGINT, _signal.SIGHUP:
        _signal.signal(number, _signal.SIG_IGN)
    for descriptor in 0, 1, 2, running:
        os.close(descriptor)
    while os.read(ended, 4096):
        pass
    for path, descriptor in held.items():
        try:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            found = os.lstat(path)
            if found.st_mtime == _STAMP and os.path.samestat(found, os.fstat(descriptor)):
                (os.rmdir if os.path.isdir(path) else os.unlink)(path)
        except OSError:
            pass  # Another sandbox stands on it, and will remove it.
        os.close(descriptor)
    os._exit(0)


def _call(function: str, *arguments: int | bytes) -> int:
    import ctypes

    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _struct(*fields: int) -> tuple[bytes, int]:
    return b"".join(field.to_bytes(8, sys.byteorder) for field in fields), 8 * len(fields)


def _fix(links: list[str]) -> None:
    """Mount each link on itself, in a namespace that bubblewrap inherits."""
    user, group = os.getuid(), os.getgid()
    _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
    for name, text in ("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1"):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    for link in map(os.fsencode, links):
        mount = _call("syscall", _OPEN_TREE, _AT_FDCWD, link, _OPEN_TREE_CLONE | _AT_SYMLINK_NOFOLLOW)
        # Bubblewrap would otherwise set these itself, by a path that leads elsewhere.
        _call("syscall", _MOUNT_SETATTR, mount, b"", _AT_EMPTY_PATH, *_struct(_READ_ONLY_NOSUID_NODEV, 0, 0, 0))
        _call("syscall", _MOVE_MOUNT, mount, b"", _AT_FDCWD, link, _MOVE_MOUNT_F_EMPTY_PATH)
        os.close(mount)


def _scope() -> None:
    try:
        rules = _call("syscall", _CREATE_RULESET, *_struct(0, 0, _SCOPE_ABSTRACT_UNIX_SOCKET), 0)
    except OSError:
        return  # It takes Landlock, and Linux 6.12.
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, rules, 0)


def _main(arguments: list[str]) -> None:
    end = arguments.index("--")
    steps, (program, *rest) = [step.partition("=") for step in arguments[:end]], arguments[end + 1 :]
    if held := {path: _hold(path) for step, _, path in steps if step == "hold"}:
        rest = ["--sync-fd", str(_release_later(held)), *rest]
    if links := [path for step, _, path in steps if step == "fix"]:
        try:
            _fix(links)
        except OSError as error:
            sys.exit(
                f"The link {links[0]} cannot be kept from being replaced ({error.strerror}). That takes Linux 5.12 and "
                "user namespaces for any program. Link its whole folder instead, or put the file itself there."
            )
    if "scope=" in arguments[:end]:
        _scope()
    for number in _signal.SIGPIPE, _signal.SIGXFSZ:  # Python ignores these, which the tool would inherit.
        _signal.signal(number, _signal.SIG_DFL)
    os.execv(program, [program, *rest])


if __name__ == "__main__":
    _main(sys.argv[1:])
