"""The events that every harness gives, and what it can ask for."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from plait_proto.agents import Trouble

# The model's words and thoughts, and a program's two outputs.
Stream = Literal["text", "thinking", "stdout", "stderr"]
Action = Literal["read", "edit", "command", "other"]


@dataclass(frozen=True)
class Conversation:
    id: str
    folder: str  # the copy that it last ran in
    state: dict[str, Any] = field(default_factory=dict)  # the harness's own, as JSON: running totals, say


@dataclass(frozen=True)
class Usage:
    """None is unknown, which is never zero. Input counts cached tokens too."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


@dataclass(frozen=True)
class Request:
    """Something that a tool wants approved."""

    action: Action
    title: str  # a command exactly as it would run; otherwise the tool's name
    paths: tuple[str, ...] = ()  # that it would read or edit
    detail: str = ""


@dataclass(frozen=True)
class Decision:
    allowed: bool
    reason: str = ""  # for the model, when denied


@dataclass(frozen=True)
class Guidance:
    id: str
    text: str
    from_person: bool = True  # or else from the observer


class Output(Protocol):
    """All of a listener that reading a program's output needs."""

    def stream(self, kind: Stream, text: str) -> None:
        """Text as it comes, in pieces of any size."""

    def notice(self, text: str) -> None:
        """A line of Plait's own for the transcript."""


class Listener(Output, Protocol):
    def tool(self, id: str, action: Action, title: str) -> None:
        """A tool call begins. The title is its command, its path or its name."""

    def result(self, id: str, text: str, ok: bool) -> None: ...

    def prompted(self) -> None:
        """The tool has stored the task's prompt. Where it does not say, the model's first output counts as that."""

    def began(self, conversation: Conversation, model: str = "") -> None:
        """As soon as the conversation could be gone on with, and again when its state or model changes."""

    def used(self, usage: Usage) -> None:
        """More usage, beyond all that was told before, in this run or an earlier one of the conversation."""

    @property
    def uncleared(self) -> bool:
        """Whether `cleared` would wait."""

    async def cleared(self) -> None:
        """Waits until a budget allows another model call. Tell all usage first, and do not call it after the last."""

    def trouble(self, trouble: Trouble) -> None:
        """The tool is retrying. The next text, thinking or tool call clears it."""

    async def approve(self, request: Request) -> Decision:
        """Applies the permission level, and may wait for a person for any time. Cancel it to withdraw."""

    async def ask(self, question: str, options: tuple[str, ...] = ()) -> str: ...

    async def guidance(self) -> Guidance:
        """Waits for the next. One that is taken but never `applied` is offered again to a later run."""

    def applied(self, guidance: Guidance) -> None:
        """It is now part of the conversation."""
