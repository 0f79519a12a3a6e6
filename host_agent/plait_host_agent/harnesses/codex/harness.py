"""Codex as a harness: its abilities, its files and its probe."""

import json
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
from plait_host_agent.harnesses.carrying.codex import Rollouts
from plait_host_agent.harnesses.codex.run import Run, billed_account, greet, provider_in
from plait_host_agent.harnesses.environment import environment, in_home
from plait_host_agent.harnesses.jsonrpc import WRONG_SHAPE, ExitedError, Peer, RpcError
from plait_host_agent.harnesses.listener import Conversation, Listener
from plait_host_agent.harnesses.probing import Trial, Unheard, Unready
from plait_host_agent.harnesses.streams import Tail
from plait_host_agent.processes import ProcessError
from plait_proto.agents import Trouble

_INSTALL = "Install it with `npm install -g @openai/codex`, or give its full path in config.toml."
# In CODEX_HOME. Codex runs what is in them, or does what they say.
_SETTINGS = (
    *("config.toml", "managed_config.toml", "hooks.json", ".env", "AGENTS.md", "AGENTS.override.md"),
    *("agents", "app-server-daemon", "hooks", "packages", "plugins", "prompts", "rules", "shell_snapshots", "skills"),
)


@dataclass(frozen=True)
class Codex(Carrier):
    config: HarnessConfig
    title = "Codex"
    sign_in = "run `codex login`"
    # Not `questions`: outside plan mode, its own question tool does not wait for the answer.
    abilities = Abilities(
        "app-server",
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
    )

    @property
    def _program(self) -> tuple[str, ...]:
        return (*(self.config.command or ("codex",)), *self.config.args)

    @property
    def archive(self) -> Rollouts:
        return Rollouts(self.footprint().writable[0], self._provider)

    def footprint(self) -> Footprint:
        env = environment(self.config)
        home = in_home(env, ".codex", "CODEX_HOME")
        return Footprint(
            writable=tuple(dict.fromkeys((home, Path(env.get("CODEX_SQLITE_HOME") or home)))),
            read_only=(*(home / name for name in _SETTINGS), *sorted(home.glob("*.config.toml"))),
            project=(".codex", ".agents", "AGENTS.md", "AGENTS.override.md"),
        )

    async def probe(self, wrap: Wrap | None = None) -> Probe:
        # A confined probe has no temporary folder, and Codex needs one to set up its databases.
        env = environment(self.config, {"SQLITE_TMPDIR": str(self.footprint().writable[0])})
        trial = Trial(self.title, self._program, env, wrap, _INSTALL)
        peer, errors, version = Peer(Unheard(), lambda *_: None), Tail(DETAIL_LIMIT), ""
        try:
            version = await trial.version()
            async with trial.start("app-server", stdout=peer.receive, stderr=errors) as child, peer.serving(child):
                settings = await greet(peer, trial.folder)
                account = await billed_account(peer, settings, self.config)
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
        run, errors = Run(self.config, task, listener), Tail(DETAIL_LIMIT)
        try:
            with run.gate.installed() as hook:
                command = (*self._program, *_trust(task.copy, task.trust_project), *hook, "app-server")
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

    async def _provider(self, task: Task) -> str:
        program = (*self._program, *_trust(task.copy, task.trust_project))
        env = environment(self.config) | {"TMPDIR": str(task.temp)}
        trial = Trial(self.title, program, env, task.wrap, _INSTALL, task.copy)
        peer = Peer(Unheard(), lambda *_: None)
        async with trial.start("app-server", stdout=peer.receive) as child, peer.serving(child):
            return provider_in(await greet(peer, task.copy))


def _trust(folder: Path, trusted: bool) -> tuple[str, str]:
    """Told nothing of a folder, Codex writes a trust entry for it into the user's config.toml."""
    key = json.dumps(str(folder.resolve()), ensure_ascii=False)
    return "-c", f'projects={{{key}={{trust_level="{"trusted" if trusted else "untrusted"}"}}}}'
