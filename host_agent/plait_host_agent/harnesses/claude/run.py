"""One run of Claude Code: its events, guidance and approvals, and how it ended."""

import asyncio
import json
import time
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import replace

from plait_host_agent.harnesses.base import DETAIL_LIMIT, REPORT_LIMIT, Outcome, Task
from plait_host_agent.harnesses.claude.usage import Tally
from plait_host_agent.harnesses.jsonrpc import WRONG_SHAPE
from plait_host_agent.harnesses.listener import Action, Conversation, Guidance, Listener, Request
from plait_host_agent.harnesses.streams import Message, ending, json_line
from plait_host_agent.processes import Child
from plait_proto.agents import Trouble

EXIT_GRACE = 2.0  # To save its session.

REPORTED_ERROR = "Claude Code reported an error"
NO_RESULT = "Claude Code ended without a result"
NO_MODEL = "Claude Code cannot use the chosen model"
NOT_TAKEN = "Claude Code did not pass the prompt to its model"

COMMAND_TOOLS = ("Bash", "Monitor", "PowerShell")
_ACTIONS: dict[str, Action] = {
    **dict.fromkeys(COMMAND_TOOLS, "command"),
    **dict.fromkeys(("Edit", "MultiEdit", "NotebookEdit", "Write"), "edit"),
    **dict.fromkeys(("Glob", "Grep", "Read"), "read"),
}
LONGEST_TIMEOUT_MS = 2**31 - 1
# It has no hook for a model call, but each call comes after one of these.
_GATES = {
    event: [{"hookCallbackIds": [event], "timeout": LONGEST_TIMEOUT_MS // 1000}]
    for event in ("UserPromptSubmit", "PostToolBatch", "SubagentStart", "PostCompact")
}


class Run:
    """One process's part of a conversation. Events of other shapes than those expected are passed over."""

    _child: Child
    _tasks: asyncio.TaskGroup

    def __init__(self, task: Task, listener: Listener) -> None:
        self._task, self._listener = task, listener
        self.outcome: Outcome | None = None
        self.last_text = ""
        self.tally = Tally(listener)
        self._totals: dict[str, asyncio.Event] = {}  # requests for them, until they are answered
        self._ending = False
        self._between_turns: Outcome | None = None  # The last turn's, while guidance waits for another.
        self._queued: dict[str, Guidance] = {}
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._streamed = ""  # The message whose text came in pieces.
        self._first = str(uuid.uuid4())
        self._api_error = ""
        self._retries: Counter[Trouble] = Counter()
        self._limit_lifts: float | None = None

    async def converse(self, child: Child) -> int | None:
        self._child = child
        try:
            async with asyncio.TaskGroup() as self._tasks:
                if self._task.metered:
                    child.send(control("initialize", hooks=_GATES))
                self._say(self._task.prompt, self._first)
                guiding = self._tasks.create_task(self._guide())
                try:
                    return await child.wait()
                finally:
                    self._end(None)
                    guiding.cancel()
        except asyncio.CancelledError:
            await child.wait()
            raise

    def receive(self, event: Message) -> None:
        try:
            self._take(event)
        except WRONG_SHAPE:
            self._listener.notice("Passed over an event of an unexpected shape.")
            if event.get("type") == "result":  # Nothing follows it, so the tool would wait for ever.
                self._end(None)

    def _take(self, event: Message) -> None:
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                self._listener.began(Conversation(session, str(self._task.copy)), str(event.get("model", "")))
            case {"type": "stream_event", "event": dict(piece)}:
                self._stream(piece)
            case {"type": "command_lifecycle", "state": "started", "command_uuid": str(key)} | {
                "type": "user",
                "isReplay": True,
                "uuid": str(key),
            }:
                if key == self._first:
                    self._listener.prompted()
                if guidance := self._queued.pop(key, None):
                    self._between_turns = None
                    self._listener.applied(guidance)
            case {"type": "command_lifecycle", "state": str(state), "command_uuid": str(key)} if state != "queued":
                if self._queued.pop(key, None) and self._between_turns and not self._queued:
                    self._end(self._between_turns)
            case {"type": "assistant", "error": str(error)} if not event.get("parent_tool_use_id"):
                self._api_error = error
            case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    self._show(block, event)
                if "usage" in (message := event["message"]):
                    self._count(message["id"], message["usage"], whole=message["id"] != self._streamed)
            case {"type": "control_response", "response": {"request_id": str(key)}} if key in self._totals:
                self._totals.pop(key).set()
                self.tally.session(event["response"]["response"]["session"]["model_usage"])
            case {"type": "control_request", "request_id": str(key), "request": dict(request)} if not self._ending:
                self._asking[key] = self._tasks.create_task(self._answer(key, request))
            case {"type": "control_cancel_request", "request_id": str(key)} if key in self._asking:
                self._asking.pop(key).cancel()
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                self._limit_lifts = limit.get("resetsAt") if limit.get("status") == "rejected" else None
            case {"type": "system", "subtype": "api_retry"}:
                self._retrying(event)
            case {"type": "result"}:
                with suppress(*WRONG_SHAPE):  # It stays unknown, and the result still counts.
                    self.tally.result(event["model_usage_since_last_result"])
                self.tally.tell()
                outcome = self._judge(event)
                if outcome.finished and self._queued:
                    self._between_turns = outcome
                else:
                    self._end(outcome)

    def _say(self, text: str, key: str) -> None:
        # With a leading slash it would be one of the tool's own commands, which succeeds and does none of the work.
        content = f"Task: {text}" if text.lstrip().startswith("/") else text
        self._child.send(json_line({"type": "user", "uuid": key, "message": {"role": "user", "content": content}}))

    async def _guide(self) -> None:
        while (guidance := await self._listener.guidance()) and not self._ending:
            self._queued[key := str(uuid.uuid4())] = guidance
            self._say(guidance.text, key)

    def _end(self, outcome: Outcome | None) -> None:
        if self._ending:
            return
        self._ending, self.outcome = True, outcome
        for asking in self._asking.values():
            asking.cancel()
        if outcome and outcome.trouble:
            self._listener.trouble(outcome.trouble)
        # Closing its input does not stop a turn, and queued guidance would start another.
        finished = outcome and outcome.finished
        self._child.send(b"" if finished else control("interrupt", cancel_queued=True), last=True)
        self._child.release(after=EXIT_GRACE)

    def _stream(self, piece: Message) -> None:
        match piece:
            case {"type": "message_start", "message": {"id": str(message)}}:
                self._streamed = message
            case {"type": "message_delta", "usage": dict(usage)}:
                self._count(self._streamed, usage, whole=True)
            case {"delta": {"type": "text_delta", "text": str(text)}}:
                self._listener.stream("text", text)
            case {"delta": {"type": "thinking_delta", "thinking": str(text)}}:
                self._listener.stream("thinking", text)

    def _count(self, message: str, usage: Message, *, whole: bool) -> None:
        self.tally.message(message, usage)
        # Under a budget it is told at the gate, so that the pause that it may bring cuts no command short.
        if whole and not self._task.metered:
            self.tally.tell()

    async def _gate(self) -> None:
        self._totals[key := str(uuid.uuid4())] = answered = asyncio.Event()
        self._child.send(control("get_usage", key, skip_behaviors=True))
        await answered.wait()
        self.tally.tell()
        await self._listener.cleared()

    def _show(self, block: object, event: Message) -> None:
        from_model = event["type"] == "assistant"
        streamed = event["message"].get("id") == self._streamed
        if from_model:
            self._api_error = ""
            self._retries.clear()
        match block:
            case {"type": "text", "text": str(text)} if from_model:
                self.last_text = ending(text, REPORT_LIMIT)
                self._listener.stream("text", "\n" if streamed else f"{self.last_text}\n")
            case {"type": "thinking", "thinking": str(text)} if text:
                self._listener.stream("thinking", "\n" if streamed else f"{ending(text, REPORT_LIMIT)}\n")
            case {"type": "tool_use", "id": str(call), "name": str(name), "input": dict(given)}:
                request = _request(name, given)
                self._listener.tool(call, request.action, request.paths[0] if request.paths else request.title)
            case {"type": "tool_result", "tool_use_id": str(call), **rest}:
                self._listener.result(call, ending(_text(rest.get("content")), REPORT_LIMIT), not rest.get("is_error"))

    async def _answer(self, key: str, request: Message) -> None:
        response: Message = {"subtype": "error", "error": "Plait does not support this request."}
        match request:
            case {"subtype": "can_use_tool", "tool_name": str(name), "input": dict(given)}:
                with suppress(*WRONG_SHAPE):
                    response = {"subtype": "success", "response": await self._decide(name, given, request)}
            case {"subtype": "hook_callback"}:
                await self._gate()
                response = {"subtype": "success", "response": {}}
        self._asking.pop(key, None)
        self._child.send(json_line({"type": "control_response", "response": {"request_id": key, **response}}))

    async def _decide(self, name: str, given: Message, asked: Message) -> Message:
        if name == "AskUserQuestion":
            answers = {}
            for each in given["questions"]:
                options = tuple(option["label"] for option in each.get("options", []))
                answers[each["question"]] = await self._listener.ask(each["question"], options)
            return {"behavior": "allow", "updatedInput": given | {"answers": answers}}
        request = _request(name, given)
        request = replace(request, paths=tuple(str(self._task.copy / path) for path in request.paths))
        if request.action == "edit" and asked.get("decision_reason_type") == "safetyCheck":
            # The tool would take up a hook written to its settings at once, so this is more than an edit.
            request = replace(request, action="other", title=f"{name} {' '.join(request.paths)}")
        decision = await self._listener.approve(request)
        if decision.allowed:
            return {"behavior": "allow", "updatedInput": given}
        return {"behavior": "deny", "message": decision.reason or "This was denied."}

    def _retrying(self, event: Message) -> None:
        status = event.get("error_status")
        trouble = _trouble(str(event.get("error")), status) or Trouble.UNREACHABLE
        words = f"The provider answered HTTP {status}." if status else "The connection to the provider failed."
        self._listener.trouble(trouble)
        self._listener.notice(words)
        self._retries[trouble] += 1
        # Its own back-off starts at under two seconds, so a longer delay is one that the provider asked for.
        if trouble is Trouble.RATE_LIMITED and (delay := float(event.get("retry_delay_ms") or 0) / 1000) >= 2:
            self._limit_lifts = max(self._limit_lifts or 0, time.time() + delay)
        # The tool would go on for three minutes. One retry is enough for it to renew an expired token.
        if trouble is not Trouble.UNREACHABLE and self._retries[trouble] > 1:
            self._end(self._troubled(trouble, words))

    def _judge(self, result: Message) -> Outcome:
        """By fields alone, so that an agent that writes about rate limits is not taken to have met one."""
        words = str(result.get("result") or "\n".join(map(str, result.get("errors") or [])))
        succeeded = result.get("subtype") == "success" and not result.get("is_error")
        if succeeded and result.get("num_turns") != 0:
            return Outcome(True, report=ending(words, REPORT_LIMIT))
        detail = ending(words, DETAIL_LIMIT)
        if result.get("startup_failure_reason") == "resume_target_not_found":
            return Outcome(False, forgot=True)
        if trouble := _trouble(self._api_error, result.get("api_error_status")):
            return self._troubled(trouble, detail)
        reason = NOT_TAKEN if succeeded else NO_MODEL if self._api_error == "model_not_found" else REPORTED_ERROR
        return Outcome(False, reason, detail, self.last_text)

    def _troubled(self, trouble: Trouble, detail: str) -> Outcome:
        lifts = self._limit_lifts if trouble is Trouble.RATE_LIMITED else None
        wait = max(lifts - time.time(), 0) if lifts else None
        return Outcome(False, detail=detail, report=self.last_text, trouble=trouble, retry_after=wait)


def control(subtype: str, key: str = "", **fields: object) -> bytes:
    return json_line(
        {"type": "control_request", "request_id": key or subtype, "request": {"subtype": subtype, **fields}}
    )


def _request(name: str, given: Message) -> Request:
    action = _ACTIONS.get(name, "other")
    if action == "command" and "command" in given:
        return Request(action, str(given["command"]), detail=str(given.get("description", "")))
    path = given.get("file_path") or given.get("notebook_path") or given.get("path")
    paths = (str(path),) if path and action != "other" else ()
    return Request(action, name, paths, ending(json.dumps(given, ensure_ascii=False), DETAIL_LIMIT))


def _text(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(str(part.get("text") or f"[{part.get('type')}]") for part in content if isinstance(part, dict))
    return str(content or "")


def _trouble(error: str, status: object) -> Trouble | None:
    match error, status:
        case ("billing_error", _) | (_, 402):
            return Trouble.OUT_OF_CREDIT
        case ("authentication_failed", _) | (_, 401):
            return Trouble.SIGNED_OUT
        case _, int(code) if code >= 500:
            return Trouble.UNREACHABLE
        case ("rate_limit", _) | (_, 429):
            return Trouble.RATE_LIMITED
        case "server_error" | "overloaded", _:
            return Trouble.UNREACHABLE
    return None
