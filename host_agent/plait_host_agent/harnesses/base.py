"""What every harness is given and gives back."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from plait_host_agent.running.processes import Child, ProcessError, Receiver, spawn
from plait_host_agent.running.transcript import Transcript
from plait_integration.git import LOCATING

REPORT_LIMIT = 64 << 10
DETAIL_LIMIT = 4 << 10

# A coding tool sets these for the commands that it runs. Inherited, they make a tool act as part of that session.
_NESTED_SESSION = {
    *("AI_AGENT", "CLAUDECODE", "CLAUDE_EFFORT", "CLAUDE_PID", "CLAUDE_PROJECT_DIR"),
    *("CLAUDE_CODE_CHILD_NOTES_DIR", "CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_EXECPATH"),
    *("CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN", "CLAUDE_CODE_PERSONS_COREDUMP_FILTER"),
    *("CLAUDE_CODE_SESSION_ATTENDED", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_SSE_PORT"),
    "CLAUDE_CODE_STARTER_READS_FOLDER_SETTINGS",
    *("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "CODEX_THREAD_ID", "GEMINI_CLI", "OPENCODE"),
}
_WITHHELD = LOCATING | _NESTED_SESSION | {"PWD", "OLDPWD"}


def inherited_environment(extra: Mapping[str, str]) -> dict[str, str]:
    """The daemon's variables, less Plait's own and those that lead back to where it was started."""
    names = (name for name in os.environ if name not in _WITHHELD and not name.startswith(("PLAIT_", "GRPC_")))
    return {**{name: os.environ[name] for name in names}, **extra}


@dataclass(frozen=True)
class Task:
    marker: str  # Unique to the attempt. Its processes are found by it.
    agent: str
    attempt: int
    prompt: str
    brief_file: Path
    copy: Path
    temp: Path  # The attempt's own TMPDIR, outside the copy.
    writer: bool

    def start(
        self, command: Sequence[str], env: Mapping[str, str], *, stdout: Receiver, stderr: Receiver
    ) -> AbstractAsyncContextManager[Child]:
        """Run a program in the copy, as this attempt."""
        env = inherited_environment(env) | {
            "PWD": str(self.copy),
            "TMPDIR": str(self.temp),
            # Without its `.git`, a copy would otherwise count as part of any repository above it.
            "GIT_CEILING_DIRECTORIES": str(self.copy.parent),
            "PLAIT_AGENT": self.agent,
            "PLAIT_ATTEMPT": str(self.attempt),
            "PLAIT_BRIEF_FILE": str(self.brief_file),
        }
        return spawn(command, cwd=self.copy, env=env, marker=self.marker, stdout=stdout, stderr=stderr)


@dataclass(frozen=True)
class Outcome:
    finished: bool
    reason: str = ""  # Why not. The coordinator stores it, so it is a fixed phrase with nothing of the agent's in it.
    detail: str = ""  # The tool's own words, which stay on hosts.
    report: str = ""
    refused: int = 0  # Tool calls that were denied.


@dataclass(frozen=True)
class Probe:
    ready: bool
    version: str = ""
    problem: str = ""  # With its fix.


class Harness(Protocol):
    async def probe(self) -> Probe:
        """Whether it could run now. Spends no tokens."""

    async def run(self, task: Task, transcript: Transcript, on_action: Callable[[str], None]) -> Outcome:
        """Cancel it to stop the agent. However it ends, none of the agent's processes is left.

        `on_action` is told kinds and counts ("edited 3 files"), never a path or a command.
        """


def exit_reason(status: int) -> str:
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"


def failure(error: ProcessError, transcript: Transcript) -> Outcome:
    transcript.write(f"[{error.message}] {error.hint}\n")
    return Outcome(False, error.message, error.hint)
