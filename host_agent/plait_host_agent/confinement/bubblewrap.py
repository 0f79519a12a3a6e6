"""A view as a command line for bubblewrap 0.8 or later."""

import os
import re
import resource
import shutil
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from plait_host_agent.confinement import launcher
from plait_host_agent.confinement.view import Access, View

# Not --die-with-parent: the outer process ends at SIGTERM, and would take the tool along before it has saved its state.
_ISOLATION = ("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")


def wrap(
    program: str, view: View, env: Mapping[str, str], command: Sequence[str], *, terminal: bool, abstract: bool
) -> list[str]:
    """With `abstract`, sockets that have no path stay within reach."""
    variables = [word for name, value in env.items() for word in ("--setenv", name, value)]
    wrapped = [program, *_ISOLATION, *_mounts(view), *variables]
    # Either way it loses the caller's terminal, into which it could otherwise type commands.
    wrapped += ["--", "setsid", "-c", *command] if terminal else ["--new-session", "--", *command]

    guarded = [path for path, access in view.changes() if access is Access.READ and view.around(path) is Access.WRITE]
    steps = [f"hold={path}" for path in guarded if launcher.is_blank(path)]
    steps += [f"fix={link}" for link in sorted(view.fixed_links)]
    if not abstract and (steps or _has_abstract_sockets()):
        steps.append("scope=")
    if steps:  # Only then, as it doubles the cost of a start.
        wrapped = [*_script("launcher.py"), *steps, "--", *wrapped]
    return [*_script("terminal.py"), *wrapped] if terminal else wrapped


def limited(command: Sequence[str], tasks: int | None) -> Sequence[str]:
    """Set inside the sandbox's user namespace, the limit counts only what runs there."""
    if tasks and (program := _prlimit()) and not 0 <= resource.getrlimit(resource.RLIMIT_NPROC)[0] <= tasks:
        return [program, f"--nproc={tasks}", "--", *command]
    return command


@cache
def _prlimit() -> str | None:
    """Before Linux 5.14 the limit would count all of the user's processes."""
    recent = [*map(int, re.findall(r"\d+", os.uname().release)[:2])] >= [5, 14]
    return shutil.which("prlimit", path=os.defpath) if recent else None


def _script(name: str) -> list[str]:
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name(name))]


def _mounts(view: View) -> list[str]:
    rules = dict(view.changes()) | dict.fromkeys(view.fixed_folders(), Access.WRITE)
    words = ["--bind" if rules.pop("/", None) is Access.WRITE else "--ro-bind", "/", "/", "--dev", "/dev"]
    words += ["--proc", "/proc"]
    covers = []
    for path, access in sorted(rules.items()):
        if access is not Access.HIDDEN:
            if view.around(path) is Access.WRITE:
                os.makedirs(os.path.dirname(path), exist_ok=True)
            # What is only shown may be another sandbox's placeholder, and gone by now. Then it stays hidden.
            reading = "--ro-bind-try" if view.around(path) is Access.HIDDEN else "--ro-bind"
            words += ["--bind" if access is Access.WRITE else reading, path, path]
        elif os.path.isdir(path):
            words += ["--tmpfs", path]
            covers += ["--remount-ro", path]
        else:  # It reads as empty. Programs that look for credentials take that better than an error.
            words += ["--dev-bind", os.devnull, path]
    for link, target in view.shown_links.items():
        if view.around(link) is Access.HIDDEN:
            words += ["--symlink", target, link]
    return words + covers


def _has_abstract_sockets() -> bool:
    return b" @" in Path("/proc/net/unix").read_bytes()
