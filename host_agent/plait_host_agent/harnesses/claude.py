"""Claude Code, driven over its stream-json protocol."""

import asyncio
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.base import (
    DETAIL_LIMIT,
    REPORT_LIMIT,
    Outcome,
    Probe,
    Task,
    exit_reason,
    failure,
    inherited_environment,
)
from plait_host_agent.harnesses.streams import JsonLines, Message, Tail, ending, json_line
from plait_host_agent.running.processes import Child, ProcessError, spawn
from plait_host_agent.running.transcript import Transcript

PROBE_TIMEOUT = 20.0
EXIT_GRACE = 2.0  # After its result, to save its session.

SIGNED_OUT = "Claude Code is signed out: run `claude auth login`"
RATE_LIMITED = "Claude Code reached a rate or usage limit: start the agent again when it lifts"
OUT_OF_CREDIT = "Claude Code's account is out of credit: add credit, then start the agent again"
UNREACHABLE = "Claude Code could not reach its provider: check the host's network"
PROVIDER_FAILED = "Claude Code's provider is failing or overloaded: start the agent again later"
REPORTED_ERROR = "Claude Code reported an error"
NO_RESULT = "Claude Code ended without a result"

_DENIAL = (
    "Plait denied this: it needs a person's approval, and this agent runs unattended. Do what you can without it, and "
    "say in your report what was left undone. The host's owner can allow it with `args` under [harnesses.claude]."
)
_FLAGS = (
    *("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    *("--permission-prompt-tool", "stdio", "--permission-mode", "acceptEdits"),
    # The copy's own settings may be an earlier agent's work, and their hooks would run unasked.
    *("--setting-sources", "user"),
    # Leaving those settings out leaves the project's instructions out as well.
    *("--append-system-prompt", "If the project has a CLAUDE.md or .claude/CLAUDE.md, read it first and follow it."),
)
# The first result ends the attempt, so work left to run in the background would be cut short.
_ENV = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}
_ACTIONS = {
    **dict.fromkeys(["Edit", "MultiEdit", "NotebookEdit", "Write"], "edited {} file"),
    "Read": "read {} file",
    "Bash": "ran {} command",
}


@dataclass(frozen=True)
class Claude:
    config: HarnessConfig

    @property
    def _program(self) -> tuple[str, ...]:
        return self.config.command or ("claude",)

    async def probe(self) -> Probe:
        try:
            async with asyncio.timeout(PROBE_TIMEOUT):
                status, words = await self._ask("--version")
                if status or not words:
                    return Probe(False, problem="`claude --version` fails on this host. Install Claude Code again.")
                status, _ = await self._ask("auth", "status")
        except ProcessError as error:
            fix = "Install it with `npm install -g @anthropic-ai/claude-code`, then run `claude auth login`."
            return Probe(False, problem=f"Claude Code was not found: {error.hint} {fix}")
        except TimeoutError:
            return Probe(False, problem="Claude Code does not answer. Run `claude auth status` to see why.")
        return Probe(not status, words[0], f"{SIGNED_OUT}." if status else "")

    async def run(self, task: Task, transcript: Transcript, on_action: Callable[[str], None]) -> Outcome:
        conversation = _Conversation(transcript, on_action)
        events = JsonLines(lambda event: conversation.receive(event, child), transcript)
        errors = Tail(DETAIL_LIMIT, transcript)
        command = (*self._program, *_FLAGS, *self.config.args)
        # With a leading slash it would be one of the tool's own commands, which succeeds and does none of the work.
        prompt = f"Task: {task.prompt}" if task.prompt.lstrip().startswith("/") else task.prompt
        try:
            async with task.start(command, _ENV | self.config.env, stdout=events, stderr=errors) as child:
                child.send(json_line({"type": "user", "message": {"role": "user", "content": prompt}}))
                status = await child.wait()
        except ProcessError as error:
            return failure(error, transcript)
        return conversation.outcome(status, errors.text)

    async def _ask(self, *args: str) -> tuple[int | None, list[str]]:
        output, env = Tail(DETAIL_LIMIT), inherited_environment(self.config.env)
        command = (*self._program, *args)
        async with spawn(
            command, cwd=Path("/"), env=env, marker=uuid.uuid4().hex, stdout=output, stderr=Tail(DETAIL_LIMIT)
        ) as child:
            child.send(b"", last=True)
            status = await child.wait()
        return status, output.text.split()


class _Conversation:
    """Turns the tool's events into a transcript, actions and an outcome. Events of other shapes are passed over."""

    def __init__(self, transcript: Transcript, on_action: Callable[[str], None]) -> None:
        self._transcript = transcript
        self._on_action = on_action
        self._calls: dict[str, tuple[str, str]] = {}  # By id, until answered: the action, and what it is done to.
        self._done: dict[str, set[str]] = {}
        self._refused: set[str] = set()
        self._last_text = ""
        self._api_error = ""
        self._rejections = 0
        self._ending: tuple[str, str] | None = None  # Why it failed, if it did, and its last words.

    def receive(self, event: Message, child: Child) -> None:
        match event:
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                self._api_error = str(event.get("error", ""))
                self._rejections = 0
                for block in blocks:
                    self._show(block, from_model=event["type"] == "assistant")
            case {"type": "control_request", "request_id": request_id, "request": dict(request)}:
                response = {"request_id": request_id, **self._answer(request)}
                child.send(json_line({"type": "control_response", "response": response}))
            case {"type": "system", "subtype": "api_retry"}:
                status = event.get("error_status")
                self._transcript.write(f"[retrying after {f'HTTP {status}' if status else 'a failed connection'}]\n")
                self._on_action("waiting for its provider")
                # The tool would go on for three minutes. One retry is enough for it to renew an expired token.
                self._rejections += status == 401
                if self._rejections > 1:
                    self._ending = (SIGNED_OUT, "The provider answered HTTP 401.")
                    child.release()
            case {"type": "result"}:
                for denial in event.get("permission_denials") or []:
                    self._refused.add(str(denial.get("tool_use_id")))
                words = str(event.get("result") or "\n".join(map(str, event.get("errors") or [])))
                self._ending = self._ending or (self._fault(event), words)
                child.send(b"", last=True)
                child.release(after=EXIT_GRACE)

    def outcome(self, status: int | None, errors: str) -> Outcome:
        reason, words = self._ending or (f"{NO_RESULT}: it {exit_reason(status)}" if status else NO_RESULT, "")
        if not reason:
            return Outcome(True, report=ending(words, REPORT_LIMIT), refused=len(self._refused))
        detail = ending(f"{errors}\n{words}".strip(), DETAIL_LIMIT)
        return Outcome(False, reason, detail, self._last_text, len(self._refused))

    def _fault(self, result: Message) -> str:
        """Judged by fields alone, so that an agent that writes about rate limits is not taken to have met one."""
        if result.get("subtype") == "success" and not result.get("is_error"):
            return ""
        match self._api_error, result.get("api_error_status"):
            case ("billing_error", _) | (_, 402):
                return OUT_OF_CREDIT
            case ("authentication_failed", _) | (_, 401):
                return SIGNED_OUT
            case ("rate_limit", _) | (_, 429):
                return RATE_LIMITED
            case _, int(status) if status >= 500:
                return PROVIDER_FAILED
            case "server_error" | "unknown", None:
                return UNREACHABLE
        return REPORTED_ERROR

    def _answer(self, request: Message) -> Message:
        if request.get("subtype") != "can_use_tool":
            return {"subtype": "error", "error": "Plait does not support this request."}
        self._refused.add(str(request.get("tool_use_id")))
        self._transcript.write(f"[denied: {request.get('tool_name')} needs approval]\n")
        return {"subtype": "success", "response": {"behavior": "deny", "message": _DENIAL}}

    def _show(self, block: object, from_model: bool) -> None:
        match block:
            case {"type": "text", "text": str(text)}:
                self._transcript.write(ending(text, REPORT_LIMIT) + "\n")
                if from_model and not self._api_error:
                    self._last_text = ending(text, REPORT_LIMIT)
            case {"type": "tool_use", "id": str(call), "name": str(name), "input": dict(given)}:
                file = given.get("file_path") or given.get("notebook_path")
                self._calls[call] = (_ACTIONS.get(name, "made {} tool call"), str(file or call))
                self._transcript.write(f"> {name} {_brief(file or given.get('command') or given)}\n")
            case {"type": "tool_result", "tool_use_id": str(call), **rest} if call in self._calls:
                action, subject = self._calls.pop(call)
                self._transcript.write(f"  {_brief(rest.get('content', ''))}\n")
                # A command that fails has still been run; an edit that fails has changed nothing.
                if call not in self._refused and (subject == call or not rest.get("is_error")):
                    subjects = self._done.setdefault(action, set())
                    subjects.add(subject)
                    self._on_action(action.format(len(subjects)) + "s" * (len(subjects) > 1))


def _brief(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return ending(text.rstrip(), DETAIL_LIMIT).replace("\n", "\n  ")
