"""Hermes. Its failures look like answers, so they are read from its log, as are its tokens."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.acp.agent import Agent
from plait_host_agent.harnesses.acp.calls import Call
from plait_host_agent.harnesses.acp.faults import EndedError, Fault, forgotten
from plait_host_agent.harnesses.acp.quirks import News, Signal
from plait_host_agent.harnesses.acp.session import Session, words
from plait_host_agent.harnesses.base import Abilities, Footprint, Task
from plait_host_agent.harnesses.environment import environment, in_home
from plait_host_agent.harnesses.jsonrpc import RpcError
from plait_host_agent.harnesses.listener import Conversation, Listener, Usage
from plait_host_agent.harnesses.probing import Trial, Unready
from plait_host_agent.harnesses.streams import Message
from plait_proto.agents import Trouble

_RECORD = r"[\d-]+ [\d:]+ \[\w+\] [\w.]+: "
_FAILED = re.compile(_RECORD + r"API call failed \(attempt .*? error_type=(\w+) .*?summary=((?:HTTP (\d{3}))?.*)")
_USED = re.compile(_RECORD + r"API call #\d+: .*? in=(\d+) out=(\d+)")
_STEERED = re.compile(_RECORD + "Delivered /steer")
_NO_ANSWER = re.compile("Connect|Timeout|Protocol|ReadError")

# Its installer puts the program itself among its state.
_SETTINGS = ("config.yaml", ".env", "shell-hooks-allowlist.json", "active_profile", "SOUL.md")
_CODE = ("hooks", "plugins", "skills", "scripts", "cron", "profiles", "bin", "node", "node_modules", "hermes-agent")


@dataclass
class Hermes(Agent):
    config: HarnessConfig
    title = "Hermes"
    program = "hermes"
    sign_in = "run `hermes model`"
    install = "Install it with `uv tool install 'hermes-agent[acp,mcp]'`."
    keys = ("OPENROUTER_API_KEY", "ANTHROPIC_API_KEY", "OPENAI_API_KEY")
    abilities = Abilities(
        "acp", guidance=True, conversation=True, attach=True, approvals=True, mcp=True, model=True, tokens=True
    )
    steer = "/steer "
    interruptible = False  # After a cancel it queues every prompt for ever.
    approval_patience = 50.0  # of 60, which no setting changes
    question_patience = 280.0  # of 300

    def footprint(self) -> Footprint:
        own = in_home(environment(self.config), ".hermes", "HERMES_HOME")
        with suppress(OSError):
            if own.parent.name != "profiles" and (name := (own / "active_profile").read_text().strip()) != "default":
                own = own / "profiles" / name if name else own
        return Footprint((own,), tuple(own / name for name in _SETTINGS + _CODE), (".hermes", ".hermes.md"))

    def attach(self, conversation: Conversation) -> tuple[Sequence[str], Mapping[str, str]]:
        return (*self.command, "--resume", conversation.id), environment(self.config)

    def launch(self, task: Task | None) -> tuple[Sequence[str], Mapping[str, str]]:
        untrusted = {"HERMES_ENABLE_PROJECT_PLUGINS": "0"} if task and not task.trust_project else {}
        return ("acp",), environment(self.config) | untrusted

    async def choose(self, session: Session, task: Task, listener: Listener) -> None:
        if not session.offer:
            raise forgotten()
        self.examine(session)
        before = session.model
        await super().choose(session, task, listener)
        if session.model != before:  # A change of model drops the MCP servers.
            await session.load(session.id, task.servers)

    def heard(self, method: str, params: Message) -> News | None:
        match params:
            case {"update": {"content": {"text": str(text)}}} if text.startswith("⏩ Steer queued"):
                return Signal.NOISE
        return None

    def logged(self, line: str) -> News:
        if found := _FAILED.match(line):
            if found[3] or _NO_ANSWER.search(found[1]):
                return Fault.of(int(found[3]) if found[3] else None, found[2])
            return Fault(None, found[2])
        if found := _USED.match(line):
            return Usage(int(found[1]), int(found[2]))
        return Signal.STEERED if _STEERED.match(line) else Signal.NOISE

    def mend(self, call: Message) -> Message:
        match call:
            # A command's title is cut short.
            case {"sessionUpdate": "tool_call", "kind": "execute", "content": [{"content": {"text": str(text)}}]}:
                return call | {"rawInput": {"command": text[2:]}} if text.startswith("$ ") else call
            # The files of a patch come as one path.
            case {"rawInput": {"tool": "patch"}, "content": [{"path": str(paths)}]}:
                return call | {"locations": [{"path": path} for path in paths.split(", ")]}
        return call

    def server(self, call: Call, names: Sequence[str]) -> str | None:
        return next((name for name in names if re.fullmatch(rf"mcp__{re.escape(name)}__\w+", call.name)), None)

    def failed(self, answer: Message) -> bool:
        return not answer.get("usage")

    def fault(self, error: RpcError) -> Fault:
        unset = re.search("No (LLM|inference) provider configured|no API key was found", words(error))
        return Fault(Trouble.SIGNED_OUT, words(error)) if unset else super().fault(error)

    def examine(self, session: Session) -> str:
        ways = [way["id"] for way in session.greeting["authMethods"] if way.get("type") != "terminal"]
        if not ways:
            raise EndedError(Fault(Trouble.SIGNED_OUT, "Hermes has no provider set up.").outcome())
        return f"its provider '{ways[0]}'"

    async def tidy(self, trial: Trial, session: Session) -> None:
        if session.id:
            with suppress(Unready):
                await trial.run("sessions", "delete", "--yes", session.id)
