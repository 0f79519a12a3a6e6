"""One run of Codex: its thread and its turns, guidance and approvals."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.base import DETAIL_LIMIT, OWN_SERVER, Outcome, Task
from plait_host_agent.harnesses.codex.events import DELTAS, Events, Faults, changed_paths, script_of
from plait_host_agent.harnesses.codex.gate import A_YEAR, Gate
from plait_host_agent.harnesses.environment import environment, withheld_keys
from plait_host_agent.harnesses.jsonrpc import Peer, RpcError
from plait_host_agent.harnesses.listener import Conversation, Guidance, Listener, Request, Usage
from plait_host_agent.harnesses.probing import Unready
from plait_host_agent.harnesses.streams import Message, ending
from plait_host_agent.processes import MARKER_VARIABLE, Child
from plait_proto.agents import Permission

_NO_SANDBOX = "danger-full-access"


async def greet(peer: Peer, folder: Path) -> Message:
    """Shake hands, and give the settings that hold in `folder`."""
    client = {"name": "plait", "title": "Plait", "version": "1"}
    await peer.call("initialize", {"clientInfo": client, "capabilities": {"experimentalApi": True}})
    peer.notify("initialized")
    return dict((await peer.call("config/read", {"cwd": str(folder)}))["config"])


def provider_in(settings: Message) -> str:
    return str(settings.get("model_provider") or "openai")


async def billed_account(peer: Peer, settings: Message, config: HarnessConfig) -> str:
    """Which sign-in is billed. Raises `Unready` if there is none."""
    provider = provider_in(settings)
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


class Run:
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
        self.events = Events(listener)
        self.gate = Gate(task, listener, self.peer)
        self._faults = Faults(listener)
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
        settings = await greet(self.peer, self._task.copy)
        await billed_account(self.peer, settings, self._config)
        options = {
            "cwd": str(self._task.copy),
            "model": self._task.model or None,
            "config": self._overrides() | await self.gate.trust(),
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
            servers[server.name] = {
                "command": server.command[0],
                "args": server.command[1:],
                "env_vars": [*environment(self._config), MARKER_VARIABLE],  # Otherwise it gets only a handful.
                "default_tools_approval_mode": "prompt" if self._task.asks_before(server.name) else "approve",
                "tool_timeout_sec": A_YEAR,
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
            case "hook/started":
                self.gate.started(params["run"])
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
            case _ if ours and method in DELTAS:
                self.events.delta(params["itemId"], DELTAS[method], params["delta"])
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
        if item["type"] == "mcpToolCall" and item["server"] == OWN_SERVER:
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
                if remark.text == self._task.prompt:
                    self._listener.prompted()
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
            request = Request("command", script_of(params["command"]), detail=detail)
        return {"decision": "accept" if await self._allowed(params, request) else "decline"}

    async def _approve_edit(self, params: Message) -> Message:
        changes = self.events.changes.get(params["itemId"], [])  # The request itself names no file.
        paths = (*changed_paths(changes), *filter(None, [params.get("grantRoot")]))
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


def _input(*texts: str) -> list[Message]:
    return [{"type": "text", "text": text} for text in texts]
