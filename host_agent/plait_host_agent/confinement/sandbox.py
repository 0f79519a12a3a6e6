"""The confinement of one tool in one copy."""

import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.config import ConfinementConfig
from plait_host_agent.confinement import bubblewrap, caches, places, seatbelt
from plait_host_agent.confinement.launcher import is_blank, is_file_name
from plait_host_agent.confinement.view import Access, View
from plait_host_agent.harnesses.base import DETAIL_LIMIT, Footprint
from plait_host_agent.harnesses.streams import Tail
from plait_host_agent.processes import ProcessError, spawn
from plait_proto.errors import PlaitError

_TRIAL_SECONDS = 10
_NAMESPACES = (
    "Allow this user to make user namespaces: see the sysctls user.max_user_namespaces and "
    "kernel.unprivileged_userns_clone, on Ubuntu give bwrap an AppArmor profile with `userns,`, "
    "and in a container relax its seccomp profile."
)


@dataclass(frozen=True)
class Sandbox:
    config: ConfinementConfig
    home: Path  # Plait's own, which is hidden.
    footprint: Footprint
    writable: tuple[Path, ...] = ()  # The copy and its temporary folder.
    readable: tuple[Path, ...] = ()  # Inside `home`.
    protected: tuple[Path, ...] = ()  # The member's checkouts.
    tasks: int | None = None  # The most processes and threads, where the kernel can count a sandbox's own.

    def wrap(self, command: Sequence[str], terminal: bool = False) -> list[str]:
        """`command`, confined, in the same working directory. With `terminal` it is for a person at one."""
        program = _program()
        try:
            view = self.view()
            if sys.platform == "darwin":
                return seatbelt.wrap(program, view, self.environment(), command)
            abstract = any(name.startswith("@") for name in self.config.sockets)
            command = bubblewrap.limited(command, self.tasks)
            return bubblewrap.wrap(program, view, self.environment(), command, terminal=terminal, abstract=abstract)
        except OSError as error:
            raise ProcessError("it could not be confined", f"{error}.") from error

    def environment(self) -> dict[str, str]:
        """The variables that `wrap` sets. A cache that the owner has both named and allowed stays where it is."""
        allowed = _expanded(self.config.writable)
        # The usual one is hidden, and pnpm needs one for its locks. An allowed socket may be looked for in the usual.
        usual = Path(os.environ.get("XDG_RUNTIME_DIR") or os.devnull)
        needed = any(path.is_relative_to(usual) for path in _expanded(self.config.sockets))
        runtime = {"XDG_RUNTIME_DIR": str(self.writable[-1])} if self.writable and not needed else {}
        return runtime | {
            name: folder
            for name, folder in caches.variables(self.home / "caches").items()
            if not _within(Path(os.environ.get(name, "")), allowed)
        }

    def view(self) -> View:
        """Makes the tool's folders if they are not there yet, since it will be unable to."""
        # A checkout that is the user's home itself has to hold the tool's state.
        checkouts = [path for path in map(_real, self.protected) if not _real(Path.home()).is_relative_to(path)]
        state = [path for path in self.footprint.writable if not _within(_real(path), checkouts)]
        allowed = [path for path in _expanded(self.config.writable) if not _within(_real(path), checkouts)]
        for path in state:
            if not os.path.lexists(path) and not is_file_name(str(path)):
                path.mkdir(mode=0o700, parents=True, exist_ok=True)
        own = [*caches.prepare(self.home / "caches"), *self.writable]
        secrets = places.secrets([*map(_real, (*self.footprint.writable, *self.footprint.read_only))])
        private = [self.home, places.temporary_folders(), *_present(_expanded(self.config.hidden))]
        opened = _present(_expanded(name for name in self.config.readable + self.config.sockets if name[:1] != "@"))

        # A blank file holds no secret. It may be another sandbox's placeholder, whose removal would fail this start.
        secrets = [path for path in secrets if os.path.isdir(path) or not is_blank(str(path))]

        view = View()
        view.hide([*secrets, *places.linked_from(self.home), *places.sockets()])
        view.show(places.needed(), Access.READ)
        view.hide(private)
        view.show([*opened, *_present(self.readable)], Access.READ)
        view.show(_present([*state, *allowed, *own]), Access.WRITE)
        view.guard([*self.footprint.read_only, *_present(self.protected)])
        return view


async def unavailable(config: ConfinementConfig, home: Path) -> str:
    """Why this host cannot confine, with the fix. Empty if it can."""
    if not config.enabled:
        return "Confinement is turned off. Remove `enabled = false` from [confinement] in config.toml."
    errors = Tail(DETAIL_LIMIT)
    wrap = Sandbox(config, home, Footprint()).wrap
    try:
        async with spawn(
            ["/bin/sh", "-c", ":"],
            cwd=Path("/"),
            env={},
            marker=uuid.uuid4().hex,
            stdout=errors,
            stderr=errors,
            wrap=wrap,
        ) as child:
            child.release(_TRIAL_SECONDS)
            if await child.wait() == 0:
                return ""
    except PlaitError as error:
        return f"{error.message[0].upper()}{error.message[1:].rstrip('.')}. {error.hint}"
    forbidden = any(word in errors.text for word in ("namespace", "uid map", "mount proc"))
    fix = _NAMESPACES if forbidden else "Check the paths under [confinement] in config.toml."
    return f"A trial of confinement failed ({errors.text or 'it gave no reason'}). {fix}"


def _program() -> str:
    if sys.platform == "darwin":
        return "/usr/bin/sandbox-exec"
    if found := shutil.which("bwrap"):
        return os.path.abspath(found)
    searched = os.pathsep.join(os.get_exec_path())
    raise ProcessError(
        "bubblewrap is not installed",
        f"Install it, such as with `apt install bubblewrap`: `bwrap` is not on this host's PATH ({searched}).",
    )


def _expanded(names: Iterable[str]) -> list[Path]:
    return [Path.home() / os.path.expanduser(name) for name in names]


def _present(paths: Iterable[Path]) -> list[Path]:
    return list(filter(os.path.exists, paths))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _within(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))
