"""Claude Code as a harness: its abilities, its files, its settings and its probe."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.base import (
    DETAIL_LIMIT,
    Abilities,
    Footprint,
    Outcome,
    Probe,
    Task,
    Wrap,
    exit_reason,
    failure,
)
from plait_host_agent.harnesses.carrying.carrier import Carrier
from plait_host_agent.harnesses.carrying.claude import Transcripts
from plait_host_agent.harnesses.claude.run import COMMAND_TOOLS, LONGEST_TIMEOUT_MS, NO_RESULT, Run, control
from plait_host_agent.harnesses.environment import environment, in_home, withheld_keys
from plait_host_agent.harnesses.listener import Conversation, Listener
from plait_host_agent.harnesses.probing import Trial, Unready, objects
from plait_host_agent.harnesses.streams import JsonLines, Message, Tail
from plait_host_agent.processes import ProcessError
from plait_proto.agents import Permission

_INSTALL = "Install it with `npm install -g @anthropic-ai/claude-code`, then run `claude auth login`."
_PROTOCOL = ("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
_MODES = {Permission.ASK: "default", Permission.UNATTENDED: "acceptEdits"}  # It refuses bypassPermissions to root.
_UNTRUSTING = (
    *("--setting-sources", "user"),
    # Leaving the project's settings out leaves its instructions out as well.
    *("--append-system-prompt", "If the project has a CLAUDE.md or .claude/CLAUDE.md, read it first and follow it."),
)
# The process ends with the turn, so nothing can wake it later; and work in a worktree would be in no checkpoint.
_USELESS_TOOLS = ("CronCreate", "EnterWorktree", "ScheduleWakeup")
# What a later session of the user's would run or obey, within the tool's folder. `shell-snapshots` and
# `session-env` are sourced too, but if they are read-only its commands lose their PATH and what hooks export.
_SETTINGS = (
    *("settings.json", "settings.local.json", "CLAUDE.md", "agents", "commands", "hooks", "local", "output-styles"),
    *("plugins", "rules", "scripts", "skills", "workflows"),
)


@dataclass(frozen=True)
class Claude(Carrier):
    config: HarnessConfig
    title = "Claude Code"
    sign_in = "run `claude auth login`"
    abilities = Abilities(
        "stream-json",
        guidance=True,
        conversation=True,
        moves=True,
        attach=True,
        approvals=True,
        asks_always=True,
        questions=True,
        mcp=True,
        model=True,
        effort=True,
        tokens=True,
        cost=True,
    )

    @property
    def _program(self) -> tuple[str, ...]:
        return self.config.command or ("claude",)

    @property
    def archive(self) -> Transcripts:
        return Transcripts(self.footprint().writable[0])

    def footprint(self) -> Footprint:
        env = environment(self.config)
        folder = in_home(env, ".claude", "CLAUDE_CONFIG_DIR")
        # It lists MCP servers. By default it lies beside the folder, where nothing is writable.
        servers = [folder / ".claude.json"] if env.get("CLAUDE_CONFIG_DIR") else []
        # Its older name. A placeholder under that name would hide the user's file from the tool.
        servers += folder.glob(".config.json")
        scripts = [path for kind in ("sh", "py", "js") for path in sorted(folder.glob(f"*.{kind}"))]  # status lines
        return Footprint(
            writable=(folder, in_home(env, ".cache", "XDG_CACHE_HOME") / "claude-cli-nodejs"),
            read_only=(*(folder / name for name in _SETTINGS), *servers, *scripts),
            project=(".claude", ".mcp.json", "CLAUDE.md", "CLAUDE.local.md"),
        )

    async def probe(self, wrap: Wrap | None = None) -> Probe:
        trial, version = Trial(self.title, self._program, environment(self.config), wrap, _INSTALL), ""
        try:
            version = await trial.version()
            about = await self._describe(trial)
        except Unready as error:
            return error.probe(version)
        models = tuple(str(model["value"]) for model in about.get("models", []))
        if account := _account(about.get("account", {})):
            return Probe(True, version, account=account, models=models)
        keys = withheld_keys(self.config, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
        return Probe(False, version, f"{self.title} is signed out: {self.sign_in}.{keys}", models=models)

    async def run(self, task: Task, listener: Listener) -> Outcome:
        try:
            command = (*self._program, *self.config.args, *self._flags(task))
        except (OSError, ValueError) as error:
            return Outcome(False, "Claude Code's settings could not be prepared", str(error))
        # The turn's result ends the attempt, so work left to run in the background would be cut short.
        own = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1", "CLAUDE_CODE_TMPDIR": str(task.temp)}
        run, errors = Run(task, listener), Tail(DETAIL_LIMIT, listener)
        events = JsonLines(run.receive, listener)
        try:
            async with task.start(command, environment(self.config) | own, stdout=events, stderr=errors) as child:
                status = await run.converse(child)
        except ProcessError as error:
            return failure(error, listener)
        finally:
            run.tally.tell()
        return run.outcome or Outcome(
            False, f"{NO_RESULT}: it {exit_reason(status)}" if status else NO_RESULT, errors.text, run.last_text
        )

    def attach(self, conversation: Conversation) -> tuple[Sequence[str], Mapping[str, str]]:
        return (*self._program, *self.config.args, "--resume", conversation.id), environment(self.config)

    async def _describe(self, trial: Trial) -> Message:
        quiet = ("--no-session-persistence", "--strict-mcp-config", "--setting-sources", "user")
        hookless = ("--settings", '{"disableAllHooks": true}')  # The owner's replaces it, as it may hold the sign-in.
        _, output, errors = await trial.run(
            *hookless, *self.config.args, *_PROTOCOL, *quiet, given=control("initialize")
        )
        for message in objects(output):
            match message:
                case {"type": "control_response", "response": {"response": dict(about)}}:
                    return about
        raise Unready(f"{self.title} does not start: {errors[-300:]}", "Check its `args`, or run `claude update`.")

    def _flags(self, task: Task) -> list[str]:
        """They follow the owner's `args`, so that those cannot loosen the permission level."""
        settings = task.temp / "claude-settings.json"
        settings.touch(0o600)
        settings.write_text(json.dumps(self._settings(task)))
        flags = [*_PROTOCOL, "--include-partial-messages", "--replay-user-messages"]
        flags += ["--permission-prompt-tool", "stdio", *(() if task.trust_project else _UNTRUSTING)]
        servers = {
            server.name: {"command": server.command[0], "args": server.command[1:], "timeout": LONGEST_TIMEOUT_MS}
            for server in task.servers
        }
        options = {
            "settings": str(settings),
            "permission-mode": _MODES.get(task.permission),
            "model": task.model,
            "effort": task.effort,
            "resume": task.conversation and task.conversation.id,
            "mcp-config": servers and json.dumps({"mcpServers": servers}),
        }
        return flags + [f"--{name}={value}" for name, value in options.items() if value]

    def _settings(self, task: Task) -> Message:
        """Only the last `--settings` counts, so the owner's is the start of ours."""
        words = [part for word in self.config.args for part in re.split(r"(?<=^--settings)=", word)]
        given = words[words.index("--settings") + 1] if "--settings" in words[:-1] else "{}"
        settings: Message = json.loads(given if given.startswith("{") else (task.copy / given).read_text())
        rules: dict[str, list[str]] = {"allow": [], "ask": [], "deny": [*_USELESS_TOOLS]}
        for server in task.servers:
            rules["ask" if task.asks_before(server.name) else "allow"].append(
                "mcp__" + re.sub(r"[^\w-]", "_", server.name)
            )
        if task.permission is Permission.ASK:
            rules["ask"] += COMMAND_TOOLS
            settings.setdefault("sandbox", {})["autoAllowBashIfSandboxed"] = False
        elif task.trust_project:
            rules["allow"] += _allowed_by_project(task.copy)
        if task.wrap:  # Its own sandbox may not start within ours.
            settings.setdefault("sandbox", {})["enabled"] = False
        for kind, more in rules.items():
            settings.setdefault("permissions", {}).setdefault(kind, []).extend(more)
        return settings


def _allowed_by_project(copy: Path) -> list[str]:
    """The tool runs a project's hooks anywhere, but heeds these only in a folder that a person has opened it in."""
    try:
        return [*json.loads((copy / ".claude/settings.json").read_text())["permissions"]["allow"]]
    except (OSError, ValueError, LookupError, TypeError):  # The tool, too, passes over a faulty file.
        return []


def _account(account: Message) -> str:
    match account:
        case {"apiProvider": str(provider)} if provider != "firstParty":
            return f"the host's {provider} account"
        case {"subscriptionType": str(plan)}:
            return f"subscription ({plan})"
        case {"apiKeySource": str(source)} if source != "none":
            return f"API key from {source}"
        case {"tokenSource": str(source)} if source != "none":
            return f"token from {source}"
        case {"email": str()}:
            return "its own sign-in"
    return ""
