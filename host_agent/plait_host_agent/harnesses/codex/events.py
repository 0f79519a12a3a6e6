"""What Codex's notifications and errors mean."""

import re
import shlex
import time
from contextlib import suppress

from plait_host_agent.harnesses.base import DETAIL_LIMIT, REPORT_LIMIT, Outcome
from plait_host_agent.harnesses.listener import Action, Listener, Stream
from plait_host_agent.harnesses.streams import Message, ending
from plait_proto.agents import Trouble

_SYSTEM_SHELL = re.compile(r"(/usr|/usr/local|/opt/homebrew)?/bin/(ba|z|da)?sh")
DELTAS: dict[str, Stream] = {
    "item/agentMessage/delta": "text",
    "item/reasoning/summaryTextDelta": "thinking",
    "item/reasoning/textDelta": "thinking",
}
_TROUBLES: dict[str | int, Trouble] = {
    **dict.fromkeys(("unauthorized", 401), Trouble.SIGNED_OUT),
    **dict.fromkeys(("usageLimitExceeded", "rateLimitExceeded", 429), Trouble.RATE_LIMITED),
    **dict.fromkeys(
        ("apiKeySpendLimitExceeded", "projectSpendLimitExceeded", "organizationSpendLimitExceeded", 402),
        Trouble.OUT_OF_CREDIT,
    ),
    **dict.fromkeys(
        (
            *("serverOverloaded", "internalServerError", "flexUnavailable", "httpConnectionFailed"),
            *("responseStreamConnectionFailed", "responseStreamDisconnected", "responseTooManyFailedAttempts"),
        ),
        Trouble.UNREACHABLE,
    ),
}
_REASONS = {
    "contextWindowExceeded": "ran out of context",
    "sessionBudgetExceeded": "used up its token budget",
    "modelNotFound": "its model was not found",
    "tooManyDenials": "gave up after too many denials",
}


class Events:
    """Puts Codex's items into the listener's terms."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._streamed: set[str] = set()
        self.changes: dict[str, list[Message]] = {}  # of the edits under way
        self.report = ""

    def delta(self, id: str, kind: Stream, text: str) -> None:
        self._streamed.add(id)
        self._listener.stream(kind, text)

    def words(self, item: Message) -> None:
        kind: Stream = "thinking" if item["type"] == "reasoning" else "text"
        text = item["text"] if kind == "text" else "\n".join(item.get("summary") or item.get("content") or ())
        if not isinstance(text, str):
            raise TypeError(text)
        if item["id"] in self._streamed:
            self._streamed.remove(item["id"])
            self._listener.stream(kind, "\n")
        elif text:
            self._listener.stream(kind, text + "\n")
        if kind == "text" and text and item.get("delivery") != "async":
            self.report = ending(text, REPORT_LIMIT)

    def call(self, item: Message, *, done: bool) -> None:
        id = item["id"]
        if not done:
            if item["type"] == "fileChange":
                self.changes[id] = item["changes"]
            self._listener.tool(id, *_describe(item))
            return
        self.changes.pop(id, None)
        ok = item.get("status", "completed") == "completed"
        parts = (item.get("result") or {}).get("content", ()) if item["type"] == "mcpToolCall" else ()
        output = item.get("aggregatedOutput") or "\n".join(part["text"] for part in parts if "text" in part)
        why = "" if ok else (item.get("error") or {}).get("message") or item["status"]
        self._listener.result(id, output or why, ok)


class Faults:
    """Tells from Codex's errors what is wrong, and whether waiting can help."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self.limits: Message = {}
        self.refusals = 0  # 429s since the last answer

    def retrying(self, error: Message, report: str) -> Outcome | None:
        if not (trouble := self._trouble(error)):
            self._listener.notice(f"Codex tries again after: {_words(error)}")
            return None
        self._listener.trouble(trouble)
        self.refusals += trouble is Trouble.RATE_LIMITED
        hopeless = trouble in (Trouble.SIGNED_OUT, Trouble.OUT_OF_CREDIT) or self.refusals > 1
        return self._failed(error, report) if hopeless else None

    def outcome(self, turn: Message, report: str) -> Outcome:
        if error := turn.get("error"):
            if trouble := self._trouble(error):
                self._listener.trouble(trouble)
            return self._failed(error, report)
        if turn["status"] != "completed":
            return Outcome(False, "ended its turn early", report=report)
        return Outcome(True, report=report)

    def _failed(self, error: Message, report: str) -> Outcome:
        if not (trouble := self._trouble(error)):
            return Outcome(False, _REASONS.get(_cause(error)[0], "reported an error"), _words(error), report)
        windows = filter(None, (self.limits.get("primary"), self.limits.get("secondary")))
        resets = [window["resetsAt"] for window in windows if window["usedPercent"] >= 100 and window.get("resetsAt")]
        wait = max(max(resets) - time.time(), 0) if resets and trouble is Trouble.RATE_LIMITED else None
        return Outcome(False, detail=_words(error), report=report, trouble=trouble, retry_after=wait)

    def _trouble(self, error: Message) -> Trouble | None:
        name, status = _cause(error)
        if status and 400 <= status < 500:
            return _TROUBLES.get(status)
        depleted = str(self.limits.get("rateLimitReachedType")).endswith("credits_depleted")
        # An empty account and a plan's limit have one code. These words are Codex's own, not the provider's.
        if name == "usageLimitExceeded" and (depleted or error["message"].startswith("Quota exceeded")):
            return Trouble.OUT_OF_CREDIT
        return _TROUBLES.get(name)


def _cause(error: Message) -> tuple[str, int | None]:
    """Its name, and the provider's HTTP status."""
    info = error.get("codexErrorInfo")
    if not isinstance(info, dict):
        return str(info), None
    name = next(iter(info), "")
    return name, info[name].get("httpStatusCode")


def _words(error: Message) -> str:
    return str(error.get("additionalDetails") or error["message"])[:DETAIL_LIMIT]


def _describe(item: Message) -> tuple[Action, str]:
    match item:
        case {"type": "commandExecution", "commandActions": [{"type": "read", "path": path}]}:
            return "read", path
        case {"type": "commandExecution"}:
            return "command", script_of(item["command"])
        case {"type": "fileChange"}:
            return "edit", ", ".join(changed_paths(item["changes"]))
        case {"type": "imageView"}:
            return "read", item["path"]
        case {"type": "mcpToolCall"}:
            return "other", f"mcp__{item['server']}__{item['tool']}"
    return "other", item.get("tool") or item["type"]


def script_of(command: str) -> str:
    """Without the shell that Codex puts around it. Any other program in that place stays in view."""
    with suppress(ValueError):
        match shlex.split(command or ""):  # Given None, it would read this process's input.
            case [shell, "-c" | "-lc", script] if _SYSTEM_SHELL.fullmatch(shell):
                return script
    return command


def changed_paths(changes: list[Message]) -> list[str]:
    return [path for change in changes for path in (change["path"], change["kind"].get("move_path")) if path]
