"""Holding Codex before each model call, by a hook that waits for a line from a pipe. Only for a metered task."""

import json
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from plait_host_agent.harnesses.base import Task
from plait_host_agent.harnesses.jsonrpc import Peer
from plait_host_agent.harnesses.listener import Listener
from plait_host_agent.harnesses.pipes import pipe
from plait_host_agent.harnesses.streams import Message
from plait_host_agent.processes import ProcessError

A_YEAR = 365 * 24 * 3600


class Gate:
    def __init__(self, task: Task, listener: Listener, peer: Peer) -> None:
        self._task, self._listener, self._peer = task, listener, peer
        self._hook: Message = {}

    @contextmanager
    def installed(self) -> Iterator[Sequence[str]]:
        """Gives Codex's arguments. The pipe must outlast its processes, as closing it would let them pass."""
        if not self._task.metered:
            yield ()
            return
        with pipe(self._task.temp) as self._pipe:
            self._command = shlex.join(["/bin/sh", "-c", 'read -r _ <"$0"', str(self._pipe.path)])
            hook = f'{{type="command",command={json.dumps(self._command, ensure_ascii=False)},timeout={A_YEAR}}}'
            yield "-c", f"hooks.PreModelRequest=[{{hooks=[{hook}]}}]"

    async def trust(self) -> Message:
        """The settings that let this hook run, and no other that the user has not reviewed."""
        if not self._task.metered:
            return {}
        for folder in (await self._peer.call("hooks/list", {"cwds": [str(self._task.copy)]}))["data"]:
            for hook in folder["hooks"]:
                if hook.get("command") == self._command:
                    self._hook = hook
                    return {"hooks.state": {hook["key"]: {"trusted_hash": hook["currentHash"]}}}
        raise ProcessError("it cannot be held to a budget", "That takes a hook, and Codex's settings turn hooks off.")

    def started(self, run: Message) -> None:
        """Any hook has. The usage of the call before has been told by now."""
        if all(run[field] == self._hook.get(field) for field in ("eventName", "source")):
            self._peer.start(self._open())

    async def _open(self) -> None:
        await self._listener.cleared()
        self._pipe.release()
