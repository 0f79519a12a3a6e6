"""The one door to the git program."""

import os
import re
import signal
import subprocess
from collections.abc import Collection, Generator, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import IO, Self

from plait_proto.errors import Kind, PlaitError

MINIMUM_VERSION = (2, 39)
Argument = str | bytes | Path

# Variables that point git at a repository. Inherited from a hook or a shell, they would aim it at the wrong one.
LOCATING = frozenset(
    f"GIT_{name}"
    for name in [
        "DIR",
        "WORK_TREE",
        "INDEX_FILE",
        "OBJECT_DIRECTORY",
        "ALTERNATE_OBJECT_DIRECTORIES",
        "COMMON_DIR",
        "NAMESPACE",
        "PREFIX",
        "SHALLOW_FILE",
        "GRAFT_FILE",
        "QUARANTINE_PATH",
        "IMPLICIT_WORK_TREE",
    ]
)

_ISOLATED = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
    # Git reads ignore and attribute files from here even with no configuration.
    "XDG_CONFIG_HOME": os.devnull,
}


class GitError(PlaitError):
    """Git failed. Its words can hold paths, so they stay on the host."""


@dataclass(frozen=True)
class Git:
    cwd: Path
    env: Mapping[str, str] = field(repr=False)
    # Seconds that a command may take. With a limit it gets a session of its own, and so no terminal to ask on.
    patience: float | None = None

    @classmethod
    def isolated(cls, cwd: Path, **env: str | Path) -> Self:
        """Git with no configuration but the repository's, so that every host gets the same answer."""
        return cls(cwd, {"PATH": os.environ.get("PATH", os.defpath), **_ISOLATED}).having(**env)

    @classmethod
    def as_user(cls, cwd: Path) -> Self:
        """Git as the member has set it up, for their own checkout. Reading takes no lock and fetches nothing."""
        env = {name: value for name, value in os.environ.items() if name not in LOCATING}
        return cls(cwd, env | {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"})

    def having(self, **env: str | Path) -> Self:
        return replace(self, env={**self.env, **{name: str(value) for name, value in env.items()}})

    def unattended(self, patience: float) -> Self:
        """For what may start ssh, gpg, a hook or a credential helper, when nobody is there to answer them."""
        silent = self.having(GIT_TERMINAL_PROMPT="0", GIT_ASKPASS="", SSH_ASKPASS_REQUIRE="never", GPG_TTY="")
        return replace(silent.having(GCM_INTERACTIVE="never"), patience=patience)

    def run(
        self,
        *args: Argument,
        input: bytes = b"",
        ok: Collection[int] = (0,),
        source: IO[bytes] | None = None,
        sink: IO[bytes] | None = None,
    ) -> subprocess.CompletedProcess[bytes]:
        """`source` and `sink` are unbuffered files for input and output too large to hold in memory."""
        with self._start(args, source or subprocess.PIPE, sink or subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(input, self.patience)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                late = f"git {_verb(args)} did not end within {self.patience:g} seconds."
                raise GitError(late, "See whether it waits for the network or for you.", Kind.UNAVAILABLE) from None
        if process.returncode not in ok:
            raise _failure(args, stderr)
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def text(self, *args: Argument, input: bytes = b"") -> str:
        return os.fsdecode(self.run(*args, input=input).stdout).removesuffix("\n")

    def records(self, *args: Argument) -> list[bytes]:
        """The output of a command that was given `-z`."""
        return self.run(*args).stdout.split(b"\0")[:-1]

    def on_paths(self, *args: Argument, paths: Iterable[bytes], ok: Collection[int] = (0,)) -> bytes:
        """The output for any number of literal paths, taken in runs that fit a command line."""
        rest, output = iter(paths), b""
        while some := list(islice(rest, 500)):
            output += self.run("--literal-pathspecs", *args, "--", *some, ok=ok).stdout
        return output

    def succeeds(self, *args: Argument) -> bool:
        return self.run(*args, ok=(0, 1, 128)).returncode == 0

    def stream(self, *args: Argument) -> Generator[bytes, None, None]:
        """Output of any size, in constant memory."""
        with self._start(args, subprocess.DEVNULL, subprocess.PIPE) as process:
            assert process.stdout and process.stderr
            while chunk := process.stdout.read(1 << 18):
                yield chunk
            stderr = process.stderr.read()
        if process.returncode:
            raise _failure(args, stderr)

    def _start(
        self, args: tuple[Argument, ...], stdin: int | IO[bytes], stdout: int | IO[bytes]
    ) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                ["git", *args],
                cwd=self.cwd,
                env=self.env,
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
                start_new_session=self.patience is not None,
            )
        except (FileNotFoundError, NotADirectoryError) as error:
            if error.filename == "git":
                raise GitError("Git is not installed.", "Install git 2.39 or later.") from None
            raise GitError(f"The folder {self.cwd} is gone.") from None


def require_version() -> None:
    said = Git.isolated(Path("/")).text("version")
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < MINIMUM_VERSION:
        raise GitError(f"Plait needs git 2.39 or later, and found {said}.", "Install a newer git, first on PATH.")


def lines(items: Iterable[str]) -> bytes:
    """Input for a command that reads one item a line."""
    return "".join(f"{item}\n" for item in items).encode()


def readable(path: bytes) -> str:
    """A file name for people and JSON: bytes that are not UTF-8 become escapes such as \\xff."""
    return path.decode(errors="backslashreplace")


def _verb(args: tuple[Argument, ...]) -> str:
    return next(word for word in map(os.fsdecode, args) if word[0] != "-" and "=" not in word)


def _failure(args: tuple[Argument, ...], stderr: bytes) -> GitError:
    return GitError(f"git {_verb(args)} failed: {readable(stderr[-2000:]).strip()}")
