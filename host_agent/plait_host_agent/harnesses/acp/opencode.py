"""OpenCode. Over ACP it tells neither retries nor all its tokens, so it runs with the plugin `opencode.js`."""

import json
import re
import secrets
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.acp.agent import Agent
from plait_host_agent.harnesses.acp.calls import Call
from plait_host_agent.harnesses.acp.faults import EndedError, Fault, forgotten
from plait_host_agent.harnesses.acp.quirks import News, Signal
from plait_host_agent.harnesses.acp.session import Session
from plait_host_agent.harnesses.base import DETAIL_LIMIT, Abilities, Footprint, McpServer, Outcome, Task
from plait_host_agent.harnesses.carrying.files import STORED_LIMIT
from plait_host_agent.harnesses.carrying.opencode import Sessions
from plait_host_agent.harnesses.environment import environment, in_home
from plait_host_agent.harnesses.listener import Conversation, Listener, Usage
from plait_host_agent.harnesses.probing import Trial
from plait_host_agent.harnesses.streams import Message, Tail
from plait_proto.agents import Permission, Trouble

_PLUGIN = Path(__file__).with_name("opencode.js").as_uri()
_FOLDERS = {"DATA": ".local/share", "STATE": ".local/state", "CACHE": ".cache", "CONFIG": ".config"}
_IGNORED = "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore"
_RETRIES = "npm_config_fetch_retries"
_LONGEST_TIMER = 2**31 - 1  # milliseconds


@dataclass
class OpenCode(Agent):
    config: HarnessConfig
    title = "OpenCode"
    program = "opencode"
    sign_in = 'run `opencode auth login`, and name a "model" of that provider in opencode.json'
    install = "Install it with `npm install -g opencode-ai`."
    keys = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY", "OPENCODE_API_KEY")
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
        effort=True,
        tokens=True,
        cost=True,
    )
    steer = ""
    gated = True

    @property
    def archive(self) -> Sessions:
        return Sessions(self._export, self._import)

    def footprint(self) -> Footprint:
        data, state, cache, config = map(self._folder, _FOLDERS)
        code = (data / "bin", cache / "bin", cache / "packages", cache / "node_modules")
        return Footprint(
            (data, state, cache, config), (config, *code), (".opencode", "opencode.json", "opencode.jsonc")
        )

    def attach(self, conversation: Conversation) -> tuple[Sequence[str], Mapping[str, str]]:
        return (*self.command, "--session", conversation.id), environment(self.config)

    def launch(self, task: Task | None) -> tuple[Sequence[str], Mapping[str, str]]:
        servers = task.servers if task else ()
        asking = task and task.permission is Permission.ASK
        wanted = {
            "acp": True,
            "metered": bool(task and task.metered),
            "ask": ["bash", *(_prefix(server.name) for server in servers)] if asking else [],
            "servers": {s.name: {"type": "local", "command": s.command, "timeout": _LONGEST_TIMER} for s in servers},
        }
        env = self._with_plugin(wanted | self._choice(task.model if task else ""))
        # It listens on a port, where anyone on the machine could otherwise have it run commands.
        env["OPENCODE_SERVER_PASSWORD"] = secrets.token_hex(16)
        if not task:
            env["OPENCODE_DB"] = ":memory:"
        if not (task and task.trust_project):
            env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        return ("acp",), env

    async def vet(self, trial: Trial) -> None:
        if trial.wrap and shutil.which(self.command[0], path=trial.env["PATH"]):
            self._settle()

    async def prepare(self, task: Task) -> None:
        if task.wrap:
            self._settle(task.copy / ".opencode")
        # A conversation that is only loaded runs its commands in the folder where it began.
        if task.conversation and task.conversation.folder != str(task.copy):
            try:
                await self._import(task, await self._export(task, task.conversation.id))
            except ValueError as error:
                raise forgotten(str(error)) from None

    def servers(self, task: Task) -> Sequence[McpServer]:
        return ()  # Given by the protocol, their calls would time out after a minute.

    async def choose(self, session: Session, task: Task, listener: Listener) -> None:
        model = self._named(session) or session.model
        # Unasked it takes a model's first effort, which is the lowest.
        await super().choose(session, replace(task, model=model), listener)
        if not task.effort and "default" in session.efforts:
            await session.set_effort("default")

    def heard(self, method: str, params: Message) -> News | None:
        match method:
            case "_plait/fault":
                return Fault.of(params.get("status"), params["words"], params.get("wait"))
            case "_plait/prompted":
                return Signal.STEERED
            case "_plait/used":
                tokens = params["tokens"]
                read, written = tokens["input"] + sum(tokens["cache"].values()), tokens["output"] + tokens["reasoning"]
                # Where it knows no price or count, it says zero.
                return Usage(read or None, written or None, params["cost"] or None)
        return Signal.NOISE if params.get("update", {}).get("sessionUpdate") == "usage_update" else None

    def logged(self, line: str) -> News:
        return Signal.NOISE

    def server(self, call: Call, names: Sequence[str]) -> str | None:
        tool = call.name if call.action == "other" else ""
        return next((name for name in names if re.fullmatch(rf"{_prefix(name)}[\w-]+", tool)), None)

    def examine(self, session: Session) -> str:
        return f"its provider '{(self._named(session) or session.model).partition('/')[0]}'"

    def _folder(self, kind: str) -> Path:
        return in_home(environment(self.config), _FOLDERS[kind], f"XDG_{kind}_HOME") / "opencode"

    def _settle(self, *more: Path) -> None:
        """It adds this file to each folder of settings that lacks it, and crashes if the folder is read-only."""
        env = environment(self.config)
        with suppress(OSError):
            self._folder("CONFIG").mkdir(parents=True, exist_ok=True)
        own = (self._folder("CONFIG"), in_home(env, ".opencode"), env.get("OPENCODE_CONFIG_DIR"))
        for folder in filter(None, (*own, *(folder for folder in more if not folder.is_symlink()))):
            with suppress(OSError), Path(folder, ".gitignore").open("x") as file:
                file.write(_IGNORED)

    def _choice(self, model: str) -> Message:
        """What the plugin is told about the model."""
        return {"model": model}

    def _named(self, session: Session) -> str:
        """The model that was chosen, if any. Without its provider OpenCode would quietly take another's."""
        if (configured := session.preamble.get("_plait/configured")) is None:
            detail = "Plait needs its plugin, which `--pure` and OPENCODE_PURE turn off."
            raise EndedError(Outcome(False, "its tool did not load Plait's plugin", detail))
        model = str(configured.get("model") or "")
        provider = model.partition("/")[0]
        if model and "/" not in model:
            raise EndedError(Outcome(False, "its tool does not have the chosen model", "Give it as provider/model."))
        if not any(offered.startswith(f"{provider}/" if provider else "") for offered in session.models):
            detail = f"OpenCode is not signed in to {provider or 'any provider'}."
            raise EndedError(Fault(Trouble.SIGNED_OUT, detail).outcome())
        return model

    def _with_plugin(self, wanted: Message) -> dict[str, str]:
        env = environment(self.config)
        try:
            own = dict(json.loads(env.get("OPENCODE_CONFIG_CONTENT") or "{}"))
        except (ValueError, TypeError):
            detail = "OPENCODE_CONFIG_CONTENT must be a JSON object, without comments."
            raise EndedError(Outcome(False, "its tool's settings cannot be read", detail)) from None
        wanted["unset"] = ["OPENCODE_CONFIG_CONTENT", "OPENCODE_SERVER_PASSWORD"]  # for its commands
        if _RETRIES not in env:
            # Before it loads any plugin it fetches a package that ours does not need, for over a minute if offline.
            env[_RETRIES] = "0"
            wanted["unset"].append(_RETRIES)
        own["plugin"] = [*own.get("plugin", ()), _PLUGIN]
        return env | {"OPENCODE_CONFIG_CONTENT": json.dumps(own), "PLAIT_OPENCODE": json.dumps(wanted)}

    async def _export(self, task: Task, conversation: str) -> bytes:
        return await self._transfer(task, "export", conversation)

    async def _import(self, task: Task, exported: bytes) -> None:
        (file := task.temp / f"{secrets.token_hex(8)}.json").write_bytes(exported)
        await self._transfer(task, "import", str(file))

    async def _transfer(self, task: Task, action: str, subject: str) -> bytes:
        """Raises `ValueError` if the tool refuses."""

        def keep(data: bytes) -> None:
            output.extend(data)
            if len(output) > STORED_LIMIT:
                raise ValueError("The conversation is too long.")

        if task.wrap:
            self._settle()
        output, errors = bytearray(), Tail(DETAIL_LIMIT)
        env = environment(self.config) | {"OPENCODE_DISABLE_PROJECT_CONFIG": "1", "OPENCODE_PURE": "1"}
        async with task.start((*self.command, action, subject), env, stdout=keep, stderr=errors) as child:
            child.send(b"", last=True)
            status = await child.wait()
        if status:
            raise ValueError(errors.text)
        return bytes(output)


def _prefix(server: str) -> str:
    """How the names of a server's tools start."""
    return re.sub(r"[^\w-]", "_", server, flags=re.A) + "_"
