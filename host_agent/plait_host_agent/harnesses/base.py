"""What every harness is given and gives back."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.environment import in_copy
from plait_host_agent.harnesses.listener import Conversation, Listener
from plait_host_agent.processes import Child, ProcessError, Receiver, locate, spawn
from plait_proto.agents import Permission, Trouble
from plait_proto.v1 import host_pb2 as pb

REPORT_LIMIT = 64 << 10
DETAIL_LIMIT = 4 << 10
OWN_SERVER = "plait"  # The MCP server through which an agent asks a person.

# Puts a command under the host's confinement.
Wrap = Callable[[Sequence[str]], Sequence[str]]


@dataclass(frozen=True)
class Abilities:
    """What a harness can do. The docs' table is checked against this."""

    protocol: str
    guidance: bool = False  # takes guidance in the middle of a turn
    conversation: bool = False  # can go on with a conversation in a new process; without it, Pause freezes processes
    moves: bool = False  # can carry a conversation to another host
    attach: bool = False
    approvals: bool = False
    asks_always: bool = False  # can be made to ask before every command
    questions: bool = False  # has a question tool of its own; others that take MCP servers are given Plait's
    mcp: bool = False
    model: bool = False
    effort: bool = False
    tokens: bool = False
    cost: bool = False


@dataclass(frozen=True)
class Footprint:
    """Where a tool keeps things, for confinement."""

    writable: tuple[Path, ...] = ()  # its state and caches
    read_only: tuple[Path, ...] = ()  # within those, whatever can make it run commands; present or not
    project: tuple[str, ...] = ()  # its settings, skills and instructions in a project: files and folders


@dataclass(frozen=True)
class Probe:
    ready: bool
    version: str = ""
    problem: str = ""  # With its fix.
    account: str = ""  # Which sign-in is billed, such as "API key from config.toml". Never a secret.
    models: tuple[str, ...] = ()


@dataclass(frozen=True)
class McpServer:
    """A server that the tool starts, and talks to over stdio."""

    name: str
    command: tuple[str, ...]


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
    model: str = ""
    effort: str = ""
    permission: Permission = Permission.TOOL
    servers: tuple[McpServer, ...] = ()
    conversation: Conversation | None = None  # To go on with. It may have begun in another folder of this host.
    trust_project: bool = True  # False if an earlier agent changed the tool's settings in the project.
    metered: bool = False  # It must wait for `Listener.cleared` between model calls.
    wrap: Wrap | None = None
    ports: range = range(0)
    checkouts: tuple[Path, ...] = ()  # The project's own, to which nothing in the environment may lead.

    def asks_before(self, server: str) -> bool:
        """Whether a call to this MCP server needs an approval."""
        return self.permission is Permission.ASK and server != OWN_SERVER

    def start(
        self, command: Sequence[str], env: Mapping[str, str], *, stdout: Receiver, stderr: Receiver
    ) -> AbstractAsyncContextManager[Child]:
        """Run a program in the copy, as this attempt. `env` is its whole environment but for the attempt's own."""
        # The tool itself may be installed in a checkout.
        command = [locate(command[0], self.copy, env), *command[1:]] if self.copy.is_dir() else command
        own = {
            "PLAIT_AGENT": self.agent,
            "PLAIT_ATTEMPT": str(self.attempt),
            "PLAIT_BRIEF_FILE": str(self.brief_file),
        }
        env = in_copy(env, self.copy, self.temp, self.ports, self.checkouts)
        return spawn(
            command, cwd=self.copy, env={**env, **own}, marker=self.marker, stdout=stdout, stderr=stderr, wrap=self.wrap
        )


@dataclass(frozen=True)
class Outcome:
    finished: bool
    reason: str = ""  # Why not. The coordinator stores it, so it is a fixed phrase with nothing of the agent's in it.
    detail: str = ""  # The tool's own words, which stay on hosts.
    report: str = ""
    trouble: Trouble | None = None  # With it, `reason` is left empty: the attempt words it, with host and remedy.
    retry_after: float | None = None  # Seconds until a usage limit lifts, if the tool says.
    forgot: bool = False  # The task's conversation could not be found, and nothing ran.
    answer: str = ""  # To a duty, as JSON.
    conclusion: pb.Conclusion | None = None


class Harness(Protocol):
    """Harnesses with equal settings compare equal. Making one starts no process."""

    @property
    def title(self) -> str:
        """Such as "Claude Code"."""

    @property
    def sign_in(self) -> str:
        """How to sign in, such as "run `claude auth login`"."""

    @property
    def config(self) -> HarnessConfig: ...

    @property
    def abilities(self) -> Abilities: ...

    def footprint(self) -> Footprint: ...

    async def probe(self, wrap: Wrap | None = None) -> Probe:
        """Whether it could run now, under `wrap` if given. Spends no tokens, and leaves no conversation behind."""

    async def run(self, task: Task, listener: Listener) -> Outcome:
        """One turn, and those that guidance adds. However it ends, none of the agent's processes is left.

        Cancelling it is Stop and Pause alike, and leaves the conversation fit to be gone on with.
        """

    def attach(self, conversation: Conversation) -> tuple[Sequence[str], Mapping[str, str]]:
        """The command and environment that open a conversation in the tool's own interface, in its `folder`."""

    async def pack(self, conversation: Conversation, task: Task) -> str:
        """A conversation whose run has ended, for another host. Empty if it is not found, or cannot be carried."""

    async def unpack(self, packed: str, task: Task) -> Conversation | None:
        """Store what another host packed as a new conversation in the task's copy. None if it cannot be taken."""


def exit_reason(status: int) -> str:
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"


def failure(error: ProcessError, listener: Listener) -> Outcome:
    listener.notice(str(error))
    return Outcome(False, error.message, error.hint)
