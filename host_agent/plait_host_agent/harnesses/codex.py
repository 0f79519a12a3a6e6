"""Codex, through `codex app-server`."""

import asyncio
import json
import re
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.base import (
    DETAIL_LIMIT,
    REPORT_LIMIT,
    Abilities,
    Footprint,
    Outcome,
    Probe,
    Task,
    Wrap,
    exit_reason,
    failure,
)
from plait_host_agent.harnesses.environment import environment, withheld_keys
from plait_host_agent.harnesses.jsonrpc import WRONG_SHAPE, ExitedError, Peer, RpcError
from plait_host_agent.harnesses.listener import Action, Conversation, Guidance, Listener, Request, Stream, Usage
from plait_host_agent.harnesses.probing import Trial, Unheard, Unready
from plait_host_agent.harnesses.streams import Message, Tail, ending
from plait_host_agent.running.processes import MARKER_VARIABLE, Child, ProcessError
from plait_proto.agents import Permission, Trouble

_INSTALL = "Install it with `npm install -g @openai/codex`, or give its full path in config.toml."
_A_YEAR = 365 * 24 * 3600
_NO_SANDBOX = "danger-full-access"
# In CODEX_HOME. Codex runs what is in them, or does what they say.
_SETTINGS = (
    *("config.toml", "managed_config.toml", "hooks.json", ".env", "AGENTS.md", "AGENTS.override.md"),
    *("agents", "app-server-daemon", "hooks", "packages", "plugins", "prompts", "rules", "shell_snapshots", "skills"),
)
_SYSTEM_SHELL = re.compile(r"(/usr|/usr/local|/opt/homebrew)?/bin/(ba|z|da)?sh")
_DELTAS: dict[str, Stream] = {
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


@dataclass(frozen=True)
class Codex:
    config: HarnessConfig
    title = "Codex"
    sign_in = "run `codex login`"
    # Not `questions`: outside plan mode, its own question tool does not wait for the answer.
    abilities = Abilities(
        "app-server",
        guidance=True,
        conversation=True,
        attach=True,
        approvals=True,
        asks_always=True,
        mcp=True,
        model=True,
        effort=True,
        tokens=True,
    )

    @property
    def _program(self) -> tuple[str, ...]:
        return (*(self.config.command or ("codex",)), *self.config.args)

    def footprint(self) -> Footprint:
        env = environment(self.config)
        home = Path(env.get("CODEX_HOME") or Path(env.get("HOME", Path.home()), ".codex"))
        return Footprint(
            writable=tuple(dict.fromkeys((home, Path(env.get("CODEX_SQLITE_HOME") or home)))),
            read_only=(*(home / name for name in _SETTINGS), *sorted(home.glob("*.config.toml"))),
            project=(".codex", ".agents", "AGENTS.md", "AGENTS.override.md"),
        )

    async def probe(self, wrap: Wrap | None = None) -> Probe:
        # A confined probe has no temporary folder, and Codex needs one to set up its databases.
        env = environment(self.config, {"SQLITE_TMPDIR": str(self.footprint().writable[0])})
        trial = Trial(self.title, self._program, env, wrap, _INSTALL)
        peer, errors, version = Peer(cast(Listener, Unheard()), lambda *_: None), Tail(DETAIL_LIMIT), ""
        try:
            version = await trial.version()
            async with trial.start("app-server", stdout=peer.receive, stderr=errors) as child, peer.serving(child):
                settings = await _greet(peer, trial.folder)
                account = await _account(peer, settings, self.config)
                listed = [model["model"] for model in (await peer.call("model/list"))["data"]]
        except Unready as error:
            return error.probe(version)
        except (ExitedError, RpcError, *WRONG_SHAPE) as error:
            why = errors.text if isinstance(error, ExitedError) else str(error)
            return Probe(
                False, version, f"`codex app-server` fails: {why[-300:]} Run `codex` to see why, or update it."
            )
        models = tuple(dict.fromkeys(filter(None, [settings.get("model"), *listed])))
        return Probe(True, version, account=account, models=models)

    async def run(self, task: Task, listener: Listener) -> Outcome:
        command = (*self._program, *_trust(task.copy, task.trust_project), "app-server")
        run, errors = _Run(self.config, task, listener), Tail(DETAIL_LIMIT)
        try:
            started = task.start(command, environment(self.config), stdout=run.peer.receive, stderr=errors)
            async with started as child, run.peer.serving(child):
                try:
                    return await run.converse()
                finally:
                    await run.leave(child)
        except ProcessError as error:
            return failure(error, listener)
        except Unready as error:
            return Outcome(False, detail=error.probe().problem, trouble=Trouble.SIGNED_OUT)
        except ExitedError as error:
            reason = exit_reason(error.status) if error.status else "ended without a result"
            return Outcome(False, reason, errors.text, run.events.report)
        except RpcError as error:
            return Outcome(False, "refused to run", error.message[:DETAIL_LIMIT], run.events.report)
        except WRONG_SHAPE as error:
            return Outcome(False, "gave an answer that Plait cannot read", repr(error), run.events.report)

    def attach(self, conversation: Conversation) -> tuple[Sequence[str], Mapping[str, str]]:
        # The shared background server would keep the conversation, and its commands, after the person has left.
        args = ("resume", conversation.id, "--cd", conversation.folder, "--no-daemon")
        trust = _trust(Path(conversation.folder), conversation.state.get("trusted", False))
        return (*self._program, *trust, *args), environment(self.config)


def _trust(folder: Path, trusted: bool) -> tuple[str, str]:
    """Told nothing of a folder, Codex writes a trust entry for it into the user's config.toml."""
    key = json.dumps(str(folder.resolve()), ensure_ascii=False)
    return "-c", f'projects={{{key}={{trust_level="{"trusted" if trusted else "untrusted"}"}}}}'


async def _greet(peer: Peer, folder: Path) -> Message:
    """Shake hands, and give the settings that hold in `folder`."""
    client = {"name": "plait", "title": "Plait", "version": "1"}
    await peer.call("initialize", {"clientInfo": client, "capabilities": {"experimentalApi": True}})
    peer.notify("initialized")
    return dict((await peer.call("config/read", {"cwd": str(folder)}))["config"])


async def _account(peer: Peer, settings: Message, config: HarnessConfig) -> str:
    """Which sign-in is billed. Raises `Unready` if there is none."""
    provider = settings.get("model_provider") or "openai"
    if key := (settings.get("model_providers") or {}).get(provider, {}).get("env_key"):
        if not environment(config).get(key):
            fix = withheld_keys(config, key).strip() or "Set it under `env` in Codex's section of config.toml."
            raise Unready(f"Codex is signed out: its provider '{provider}' needs {key}.", fix)
        return f"API key from {key}, for the provider '{provider}'"
    answer = await peer.call("account/read")
    match answer.get("account"):
        case None if answer.get("requiresOpenaiAuth"):
            raise Unready("Codex is signed out.", "Run `codex login`, or `codex login --with-api-key`.")
        case {"type": "chatgpt", "planType": plan}:
            return f"ChatGPT ({plan})"
        case {"type": "apiKey"}:
            return "API key from `codex login`"
    return f"the sign-in of the provider '{provider}'"


@dataclass(eq=False)
class _Remark:
    """Something for the model to hear."""

    text: str
    guidance: Guidance | None = None
    opened_turn: bool = False


class _Run:
    """One process: its thread, its turns, and what it asks."""

    def __init__(self, config: HarnessConfig, task: Task, listener: Listener) -> None:
        self._config, self._task, self._listener = config, task, listener
        handlers = {
            "item/commandExecution/requestApproval": self._approve_command,
            "item/fileChange/requestApproval": self._approve_edit,
            "item/permissions/requestApproval": self._approve_permissions,
            "item/tool/requestUserInput": self._ask,
            "mcpServer/elicitation/request": self._elicit,
        }
        self.peer = Peer(listener, self._notified, handlers)
        self.events = _Events(listener)
        self._faults = _Faults(listener)
        self._thread = self._turn = self._model = ""
        self._saved = False
        self._totals: dict[str, list[int]] = (
            dict(task.conversation.state.get("tokens", {})) if task.conversation else {}
        )
        self._outcome: Outcome | None = None  # of the latest turn
        self._changed: asyncio.Future[None] = asyncio.Future()
        self._speaking = asyncio.Lock()
        self._unheard = [_Remark(task.prompt)]
        self._owes_reply = False
        self._open_questions = 0
        self._asked_about: set[str] = set()

    async def converse(self) -> Outcome:
        settings = await _greet(self.peer, self._task.copy)
        await _account(self.peer, settings, self._config)
        options = {
            "cwd": str(self._task.copy),
            "model": self._task.model or None,
            "config": self._overrides(),
            **await self._permissions(settings),
        }
        if earlier := self._task.conversation:
            try:
                opened = await self.peer.call("thread/resume", options | {"threadId": earlier.id, "excludeTurns": True})
            except RpcError as error:
                if not error.message.startswith(("no rollout found", "invalid session id", "invalid thread id")):
                    raise
                return Outcome(False, "no longer has the conversation", error.message, forgot=True)
        else:
            opened = await self.peer.call("thread/start", options)
        self._thread, self._model = opened["thread"]["id"], opened["model"]
        self.peer.start(self._take_guidance())
        while (outcome := await self._take_turn()).finished:
            await self._until(lambda: self._unheard or not self._open_questions)
            if self._owes_reply and not self._unheard:  # It was recorded just as the turn ended.
                self._unheard.append(_Remark("Act on the message above."))
            if not self._unheard:
                break
        return outcome

    async def leave(self, child: Child) -> None:
        self.peer.withdraw()
        async with self.peer.parting():
            if self._turn:
                with suppress(RpcError):  # It has just ended.
                    await self.peer.call("turn/interrupt", {"threadId": self._thread, "turnId": self._turn})
                    await self._until(lambda: not self._turn)
            if self._thread:
                # Commands outlive their turn. Killed from outside, its sandbox leaves empty folders in the copy.
                await self.peer.call("thread/backgroundTerminals/clean", {"threadId": self._thread})
                child.send(b"", last=True)
                await child.wait()

    def _overrides(self) -> Message:
        servers = {}
        for server in self._task.servers:
            asks = self._task.permission is Permission.ASK and server.name != "plait"
            servers[server.name] = {
                "command": server.command[0],
                "args": server.command[1:],
                "env_vars": [*environment(self._config), MARKER_VARIABLE],  # Otherwise it gets only a handful.
                "default_tools_approval_mode": "prompt" if asks else "approve",
                "tool_timeout_sec": _A_YEAR,
            }
        # With a grace, the model's first request goes without the tools of a server that takes a second to start.
        waiting = {"mcp_servers": servers, "mcp_optional_startup_grace_ms": 0} if servers else {}
        return {"features.unbounded_connection_retries": False, **waiting}

    async def _permissions(self, settings: Message) -> Message:
        """Always in full, since a resumed thread would keep those of its last run."""
        if self._task.permission is Permission.UNATTENDED:
            # Not "never": that refuses what it would have asked about, such as `rm -rf build`.
            return {"approvalPolicy": "on-request", "approvalsReviewer": "user", "sandbox": _NO_SANDBOX}
        asking = {"approvalPolicy": "untrusted", "approvalsReviewer": "user"}
        own = {
            "approvalPolicy": settings.get("approval_policy") or "on-request",
            "approvalsReviewer": settings.get("approvals_reviewer") or "user",
        }
        rules = asking if self._task.permission is Permission.ASK else own
        sandbox, profile = settings.get("sandbox_mode") or "workspace-write", settings.get("default_permissions")
        if sandbox == "read-only" and rules["approvalPolicy"] == "never":  # It could not even ask to edit the copy.
            sandbox = "workspace-write"
        if (profile or sandbox).lstrip(":") != _NO_SANDBOX and not await self._sandbox_works():
            if rules is own:
                self._listener.notice("Codex's own sandbox does not work here, so it asks before every command.")
            return asking | {"sandbox": _NO_SANDBOX}
        return rules | ({"permissions": profile} if profile else {"sandbox": sandbox})

    async def _sandbox_works(self) -> bool:
        trial = {"command": ["/bin/sh", "-c", ":"], "sandboxPolicy": {"type": "workspaceWrite"}}
        try:
            return (await self.peer.call("command/exec", trial)).get("exitCode") == 0
        except RpcError:
            return False

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._changed = asyncio.Future()
            await self.peer.until(self._changed)

    def _wake(self) -> None:
        if not self._changed.done():
            self._changed.set_result(None)

    async def _take_turn(self) -> Outcome:
        async with self._speaking:
            self._outcome, self._owes_reply = None, False
            for remark in self._unheard:
                remark.opened_turn = True
            said = _input(*(remark.text for remark in self._unheard))
            turn = {"threadId": self._thread, "input": said, "effort": self._task.effort or None}
            await self.peer.call("turn/start", turn)
            await self._until(lambda: self._turn or self._outcome)
        await self._until(lambda: self._outcome)
        # One of the user's hooks may have kept these from the model, and would do so again.
        self._unheard = [remark for remark in self._unheard if not remark.opened_turn]
        assert self._outcome
        return self._outcome

    async def _take_guidance(self) -> None:
        while True:
            guidance = await self._listener.guidance()
            await self._say(_Remark(guidance.text, guidance))

    async def _say(self, remark: _Remark) -> None:
        """Into this turn, or else the next. Only its echo shows that it was heard: an interrupt drops what waits."""
        async with self._speaking:
            self._unheard.append(remark)
            self._wake()
            if self._turn:
                await self._steer(self._thread, self._turn, remark.text)

    async def _steer(self, thread: str, turn: str, text: str) -> None:
        with suppress(RpcError):  # The turn has just ended, or is of a kind that takes no input.
            await self.peer.call("turn/steer", {"threadId": thread, "expectedTurnId": turn, "input": _input(text)})

    def _notified(self, method: str, params: Message) -> None:
        ours = params.get("threadId") == self._thread  # The others are its sub-agents'.
        match method:
            case "serverRequest/resolved":
                self.peer.withdraw(params["requestId"])
            case "thread/tokenUsage/updated":
                self._count(params["threadId"], params["tokenUsage"])
            case "account/rateLimits/updated":
                self._faults.limits = params["rateLimits"]
            case "item/started" | "item/completed":
                self._item(params["threadId"], params["item"], ours, done=method == "item/completed")
            case "turn/started" if ours:
                self._turn = params["turn"]["id"]
            case "turn/completed" if ours:
                self._turn = ""
                self._outcome = self._outcome or self._faults.outcome(params["turn"], self.events.report)
            case "error" if ours and params["willRetry"]:
                self._outcome = self._outcome or self._faults.retrying(params["error"], self.events.report)
            case "model/rerouted" if ours:
                self._model = params["toModel"]
                self._save()
            case "warning" | "configWarning":
                self._listener.notice(f"Codex warns: {params.get('message') or params['summary']}")
            case "mcpServer/startupStatus/updated" if params["status"] == "failed":
                self._listener.notice(f"The MCP server '{params['name']}' did not start: {params.get('error')}")
            case _ if ours and method in _DELTAS:
                self.events.delta(params["itemId"], _DELTAS[method], params["delta"])
        self._wake()

    def _item(self, thread: str, item: Message, ours: bool, *, done: bool) -> None:
        if item["type"] == "userMessage":
            if ours and done:
                self._heard([part.get("text") for part in item["content"]])
            return
        if ours and not done:
            self._owes_reply = False
        if item["type"] not in ("agentMessage", "plan", "reasoning"):
            self.events.call(item, done=done)
            self._watch_call(thread, item, done=done)
        elif ours and done:
            self.events.words(item)
            for question in item.get("questions") or ():
                self.peer.start(self._ask_aside(question["title"], tuple(question.get("options") or ())))
                self._open_questions += 1

    def _watch_call(self, thread: str, item: Message, *, done: bool) -> None:
        if item["type"] == "mcpToolCall" and item["server"] == "plait":
            self.peer.start(self._hold_clocks(thread, held=not done))
        unasked = item["type"] == "commandExecution" and done and item["id"] not in self._asked_about
        if unasked and self._task.permission is Permission.ASK:
            self._listener.notice("That command needed no approval, as one of Codex's own rules allows it.")

    async def _hold_clocks(self, thread: str, *, held: bool) -> None:
        """In code mode the model would otherwise poll, at a price, for as long as a person takes to answer."""
        with suppress(RpcError):
            await self.peer.call(f"thread/{'increment' if held else 'decrement'}_elicitation", {"threadId": thread})

    def _heard(self, texts: list[str]) -> None:
        if not self._saved:  # Codex writes a thread down only with its first message.
            self._saved = True
            self._save()
        for text in texts:
            if remark := next((remark for remark in self._unheard if remark.text == text), None):
                self._unheard.remove(remark)
                self._owes_reply |= not remark.opened_turn
                if remark.guidance:
                    self._listener.applied(remark.guidance)

    def _save(self) -> None:
        if self._saved:
            state = {"tokens": dict(self._totals), "trusted": self._task.trust_project}
            self._listener.began(Conversation(self._thread, str(self._task.copy), state), self._model)

    def _count(self, thread: str, usage: Message) -> None:
        """Codex gives a thread's totals, also again on resuming. A sub-agent's may start from its parent's."""
        total, last = ([usage[part]["inputTokens"], usage[part]["outputTokens"]] for part in ("total", "last"))
        before = self._totals.get(thread)
        more = [max(now - then, 0) for now, then in zip(total, before, strict=True)] if before else last
        self._totals[thread] = total
        if any(more):
            self._faults.refusals = 0
            self._listener.used(Usage(*more))
            self._save()

    async def _allowed(self, params: Message, request: Request) -> bool:
        decision = await self._listener.approve(request)
        if not decision.allowed and decision.reason:
            # A refusal has no room for a reason. Sent first, it reaches the model in the same request.
            denial = f"Denied: {ending(request.title, 200)}\nReason: {decision.reason}"
            await self._steer(params["threadId"], params["turnId"], denial)
        return decision.allowed

    async def _approve_command(self, params: Message) -> Message:
        self._asked_about.add(params["itemId"])
        folder = params.get("cwd")
        elsewhere = folder and Path(folder).resolve() != self._task.copy.resolve()
        detail = "\n".join(filter(None, [params.get("reason"), f"In {folder}" if elsewhere else ""]))
        if network := params.get("networkApprovalContext"):
            request = Request("other", f"Connect to {network['host']}", detail=detail)
        else:
            request = Request("command", _script(params["command"]), detail=detail)
        return {"decision": "accept" if await self._allowed(params, request) else "decline"}

    async def _approve_edit(self, params: Message) -> Message:
        changes = self.events.changes.get(params["itemId"], [])  # The request itself names no file.
        paths = (*_paths(changes), *filter(None, [params.get("grantRoot")]))
        diff = "\n".join(change["diff"] for change in changes)
        request = Request("edit" if changes else "other", "apply_patch", paths, diff[:DETAIL_LIMIT])
        return {"decision": "accept" if await self._allowed(params, request) else "decline"}

    async def _approve_permissions(self, params: Message) -> Message:
        wanted = params["permissions"]
        request = Request("other", f"request_permissions {json.dumps(wanted)}", detail=params.get("reason") or "")
        return {"permissions": wanted if await self._allowed(params, request) else {}, "scope": "turn"}

    async def _elicit(self, params: Message) -> Message:
        server, about = params["serverName"], params.get("_meta") or {}
        if about.get("codex_approval_kind") == "mcp_tool_call":
            arguments = json.dumps(about.get("tool_params", {}), ensure_ascii=False)
            request = Request("other", f"mcp__{server}__{about['tool_name']}", detail=arguments[:DETAIL_LIMIT])
        elif params["mode"] != "form":
            self._listener.notice(f"Declined what the MCP server '{server}' asked, which needs Codex's own interface.")
            return {"action": "decline"}
        elif fields := params["requestedSchema"].get("properties"):
            content = {name: await self._fill(params["message"], name, field) for name, field in fields.items()}
            return {"action": "accept", "content": content}
        else:
            request = Request("other", f"{server}: {params['message']}")
        return {"action": "accept", "content": {}} if await self._allowed(params, request) else {"action": "decline"}

    async def _fill(self, message: str, name: str, field: Message) -> object:
        options = ("true", "false") if field.get("type") == "boolean" else tuple(field.get("enum", ()))
        answer = await self._listener.ask(f"{message} ({field.get('title') or name})", options)
        with suppress(ValueError):
            return answer if field.get("type") == "string" else json.loads(answer)
        return answer

    async def _ask(self, params: Message) -> Message:
        answers = {}
        for question in params["questions"]:
            options = tuple(option["label"] for option in question.get("options") or ())
            answers[question["id"]] = {"answers": [await self._listener.ask(question["question"], options)]}
        return {"answers": answers}

    async def _ask_aside(self, question: str, options: tuple[str, ...]) -> None:
        """The model goes on meanwhile, and may end its turn before the answer comes."""
        answer = await self._listener.ask(question, options)
        await self._say(_Remark(f"You asked: {question}\nAnswer: {answer}"))
        self._open_questions -= 1
        self._wake()


class _Events:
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


class _Faults:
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
    name = next(iter(info))
    return name, info[name].get("httpStatusCode")


def _words(error: Message) -> str:
    return str(error.get("additionalDetails") or error["message"])[:DETAIL_LIMIT]


def _input(*texts: str) -> list[Message]:
    return [{"type": "text", "text": text} for text in texts]


def _describe(item: Message) -> tuple[Action, str]:
    match item:
        case {"type": "commandExecution", "commandActions": [{"type": "read", "path": path}]}:
            return "read", path
        case {"type": "commandExecution"}:
            return "command", _script(item["command"])
        case {"type": "fileChange"}:
            return "edit", ", ".join(_paths(item["changes"]))
        case {"type": "imageView"}:
            return "read", item["path"]
        case {"type": "mcpToolCall"}:
            return "other", f"mcp__{item['server']}__{item['tool']}"
    return "other", item.get("tool") or item["type"]


def _script(command: str) -> str:
    """Without the shell that Codex puts around it. Any other program in that place stays in view."""
    with suppress(ValueError):
        match shlex.split(command):
            case [shell, "-c" | "-lc", script] if _SYSTEM_SHELL.fullmatch(shell):
                return script
    return command


def _paths(changes: list[Message]) -> list[str]:
    return [path for change in changes for path in (change["path"], change["kind"].get("move_path")) if path]
