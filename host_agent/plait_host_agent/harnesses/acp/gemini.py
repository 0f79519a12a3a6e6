"""Gemini CLI. It keeps each conversation in a file, under a name for the folder that it ran in."""

import glob
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.acp.agent import Agent
from plait_host_agent.harnesses.acp.calls import Call
from plait_host_agent.harnesses.acp.faults import Fault, forgotten
from plait_host_agent.harnesses.acp.quirks import News, Signal
from plait_host_agent.harnesses.acp.session import Session, words
from plait_host_agent.harnesses.base import Abilities, Footprint, Task
from plait_host_agent.harnesses.carrying.gemini import Chats
from plait_host_agent.harnesses.environment import environment, in_home
from plait_host_agent.harnesses.jsonrpc import RpcError
from plait_host_agent.harnesses.listener import Conversation, Listener, Usage
from plait_host_agent.harnesses.probing import Trial, objects
from plait_host_agent.harnesses.streams import Message
from plait_proto.agents import Permission

# A model's own thoughts always begin with a heading in bold, so it cannot write this.
_RETRY = re.compile(r"\[Retry \d+/\d+\] (.*)\. Retrying in (\d+)s\.\.\.", re.S)
_STATUS = re.compile(r'"code\\?":\s*(\d{3})\b')
_VARIABLE = re.compile(r"""^(?:export +)?(\w+) *= *["']?([^"'\s]*)""", re.M)
_OWNER = ".project_root"
_SETTINGS = ("settings.json", ".env", "trustedFolders.json", "trusted_hooks.json", "GEMINI.md", "acknowledgments")
_CODE = ("policies", "extensions", "commands", "skills", "agents", "bin", "tmp/bin", "antigravity-cli")
_ACCOUNTS = {"oauth-personal": "Google account", "gemini-api-key": "Gemini API key", "vertex-ai": "Vertex AI"}


@dataclass
class Gemini(Agent):
    config: HarnessConfig
    title = "Gemini CLI"
    program = "gemini"
    sign_in = "run `gemini` and sign in"
    install = "Install it with `npm install -g @google/gemini-cli`."
    keys = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    abilities = Abilities(
        "acp",
        guidance=True,
        conversation=True,
        moves=True,
        attach=True,
        approvals=True,
        asks_always=True,
        mcp=True,
        model=True,
        tokens=True,
    )
    sign_in_prompt = b"Please visit the following URL to authorize"
    question_patience = 570.0  # of 600, which only the user's own settings can change

    @property
    def archive(self) -> Chats:
        return Chats(self._home)

    def footprint(self) -> Footprint:
        project = (".gemini", ".agents/skills", ".geminiignore", "GEMINI.md")
        return Footprint((self._home,), tuple(self._home / name for name in _SETTINGS + _CODE), project)

    def attach(self, conversation: Conversation) -> tuple[Sequence[str], Mapping[str, str]]:
        self._bring(conversation.id, Path(conversation.folder))
        return (*self.command, "--resume", conversation.id), environment(self.config)

    def launch(self, task: Task | None) -> tuple[Sequence[str], Mapping[str, str]]:
        args = ["--acp"]
        # Otherwise it runs as two processes, and a sign-in that has lapsed opens a browser.
        env = environment(self.config, {"GEMINI_CLI_NO_RELAUNCH": "true", "NO_BROWSER": "true"})
        trusted = not task or task.trust_project
        env["GEMINI_CLI_TRUST_WORKSPACE"] = str(trusted).lower()
        if not trusted:  # It then passes over the user's own file too, where their key may be.
            env = dict(_VARIABLE.findall(self._setting(".env"))) | env
        if task and task.conversation and not self._way_in():
            # With a key alone it begins a conversation, but loads one only if it is also given an address.
            env.setdefault("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com")
        if (found := shutil.which(self.command[0], path=env["PATH"])) and _has_own_node(found):
            env["PATH"] = f"{Path(found).parent}{os.pathsep}{env['PATH']}"  # A version manager's, which it came with.
        if not task or task.wrap:
            env["GEMINI_SANDBOX"] = "false"  # Its own needs a container engine, which confinement hides.
        if task and task.model:
            args += [f"--model={task.model}"]
        if task and task.permission is Permission.ASK:
            args += ["--approval-mode=default", f"--admin-policy={Path(__file__).with_name('gemini_ask.toml')}"]
        return args, env

    async def prepare(self, task: Task) -> None:
        if task.conversation and not self._bring(task.conversation.id, task.copy):
            raise forgotten()

    def _bring(self, conversation: str, copy: Path) -> bool:
        """It finds a conversation only among those of the folder that it runs in."""
        if not (file := self._file(conversation)):
            return False
        if not (chats := self._chats(copy)):
            chats = self._home / f"tmp/plait-{hashlib.sha256(bytes(copy)).hexdigest()[:12]}/chats"
            chats.parent.mkdir(exist_ok=True)
            (chats.parent / _OWNER).write_text(str(copy.resolve()))
        chats.mkdir(exist_ok=True)
        file.rename(chats / file.name)
        return True

    async def choose(self, session: Session, task: Task, listener: Listener) -> None:
        await super().choose(session, task, listener)
        if task.servers and not task.trust_project:
            listener.notice("Gemini CLI starts no MCP server in a project that is not trusted, so it has none.")

    def heard(self, method: str, params: Message) -> News | None:
        match params.get("update"):
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": str(text)}}:
                if found := _RETRY.fullmatch(text):
                    return Fault.of(_status(found[1]), found[1])
        return None

    def logged(self, line: str) -> News:
        return Signal.NOISE

    def server(self, call: Call, names: Sequence[str]) -> str | None:
        # A call's id starts with its tool's name.
        id = call.fields.get("toolCallId", "")
        return next((name for name in names if id.startswith(f"mcp_{name}_")), None)

    def question(self, call: Call, session: str) -> Message:
        calls = (each for message in self._messages(self._file(session)) for each in message.get("toolCalls", ()))
        return next((each["args"] for each in calls if each["id"] == call.fields["toolCallId"]), {})

    def spent(self, session: str) -> Usage | None:
        # Over ACP it gives none for a turn that is cancelled or fails.
        counts = [message["tokens"] for message in self._messages(self._file(session)) if message.get("tokens")]
        written = sum(count.get("output", 0) + count.get("thoughts", 0) for count in counts)
        return Usage(sum(count.get("input", 0) for count in counts), written)

    def fault(self, error: RpcError) -> Fault:
        return Fault.of(error.code, words(error)) if 400 <= error.code < 600 else super().fault(error)

    def examine(self, session: Session) -> str:
        way = self._way_in() or "gemini-api-key"
        return _ACCOUNTS.get(way, way)

    async def tidy(self, trial: Trial, session: Session) -> None:
        for file in chats.glob("session-*.jsonl") if (chats := self._chats(trial.folder)) else ():
            if sum(1 for _ in self._messages(file)) <= 1:  # which describes the folder
                file.unlink(missing_ok=True)

    @property
    def _home(self) -> Path:
        return in_home(environment(self.config), variable="GEMINI_CLI_HOME") / ".gemini"

    def _setting(self, name: str) -> str:
        return file.read_text(errors="replace") if (file := self._home / name).is_file() else ""

    def _way_in(self) -> str:
        # The file may have comments, so it is not read as JSON.
        found = re.search(r'"selectedType"\s*:\s*"([\w-]+)"', self._setting("settings.json"))
        return found[1] if found else ""

    def _chats(self, folder: Path) -> Path | None:
        owners = filter(Path.is_file, self._home.glob(f"tmp/*/{_OWNER}"))
        wanted = bytes(folder.resolve())
        return next((owner.with_name("chats") for owner in owners if owner.read_bytes().strip() == wanted), None)

    def _file(self, session: str) -> Path | None:
        files = filter(Path.is_file, self._home.glob(f"tmp/*/chats/session-*-{glob.escape(session[:8])}.jsonl"))
        return max(files, key=lambda file: file.stat().st_size, default=None)

    def _messages(self, file: Path | None) -> Iterator[Message]:
        """A message is written again each time that it changes."""
        lines = objects(file.read_text(errors="replace") if file and file.is_file() else "")
        return iter({line["id"]: line for line in lines if "id" in line}.values())


def _has_own_node(program: str) -> bool:
    return Path(program).with_name("node").exists() and str(Path(program).parent) not in os.get_exec_path()


def _status(error: str) -> int | None:
    if found := _STATUS.search(error):
        return int(found[1])
    return 429 if re.search("quota|exhausted|rate limit", error, re.I) else None
