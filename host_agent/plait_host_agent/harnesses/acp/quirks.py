"""All that differs between ACP agents. The defaults are what the protocol guarantees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.acp.calls import Call
from plait_host_agent.harnesses.acp.faults import Fault
from plait_host_agent.harnesses.acp.session import AUTH_REQUIRED, Session, words
from plait_host_agent.harnesses.base import McpServer, Task
from plait_host_agent.harnesses.environment import environment
from plait_host_agent.harnesses.jsonrpc import RpcError
from plait_host_agent.harnesses.listener import Listener, Usage
from plait_host_agent.harnesses.streams import Message
from plait_proto.agents import Trouble


class Signal(Enum):
    NOISE = auto()
    STEERED = auto()  # what was said in the middle of the turn has joined the conversation


@dataclass(frozen=True)
class Stderr:
    """A line for the transcript."""

    line: str


News = Fault | Usage | Signal | Stderr


class Quirks:
    config: HarnessConfig
    program: ClassVar[str] = ""
    sign_in_prompt: ClassVar[bytes] = b""  # how the line starts, if it asks outside the protocol
    # What a prompt starts with to join the running turn. Without a way, the turn is interrupted.
    steer: ClassVar[str | None] = None
    # Whether the same process takes a prompt after a cancelled one.
    interruptible: ClassVar[bool] = True
    # Whether it waits for `_plait/gate` before each model call. Without that, a budget holds it by freezing it.
    gated: ClassVar[bool] = False
    # Seconds that it can be kept waiting. For longer it is ended, and started again when the person has answered.
    approval_patience: ClassVar[float | None] = None
    question_patience: ClassVar[float | None] = None

    @property
    def command(self) -> Sequence[str]:
        return self.config.command or (self.program,)

    def launch(self, task: Task | None) -> tuple[Sequence[str], Mapping[str, str]]:
        """The arguments and environment for a task, or for a probe."""
        return (), environment(self.config)

    async def prepare(self, task: Task) -> None:
        """Before it starts. Here a conversation is brought over from another folder."""

    def servers(self, task: Task) -> Sequence[McpServer]:
        """Those to give by the protocol."""
        return task.servers

    async def choose(self, session: Session, task: Task, listener: Listener) -> None:
        """Set up the open session for the task."""
        if task.model and task.model != session.model:
            await session.set_model(task.model)
        if task.effort in session.efforts:
            await session.set_effort(task.effort)
        elif task.effort:
            listener.notice(f"This model has no effort '{task.effort}', so it runs with its usual one.")

    def model_name(self, session: Session) -> str:
        return session.model

    def heard(self, method: str, params: Message) -> News | None:
        """What a notification really means, if not what the protocol says."""
        return None

    def logged(self, line: str) -> News:
        return Stderr(line)

    def mend(self, call: Message) -> Message:
        """A tool call's fields, as the protocol means them."""
        return call

    def server(self, call: Call, names: Sequence[str]) -> str | None:
        """Which of these MCP servers a call goes to."""
        return None

    def question(self, call: Call, session: str) -> Message:
        """The arguments of a call to Plait's question tool."""
        return call.input

    def spent(self, session: str) -> Usage | None:
        """The conversation's tokens so far, if they have to be looked up."""
        return None

    def failed(self, answer: Message) -> bool:
        """Whether a turn that it calls ended has in fact failed."""
        return False

    def fault(self, error: RpcError) -> Fault:
        return Fault(Trouble.SIGNED_OUT if error.code == AUTH_REQUIRED else None, words(error))
