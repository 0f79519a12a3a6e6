"""An ACP agent as a harness."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from plait_host_agent.harnesses.acp.faults import EndedError
from plait_host_agent.harnesses.acp.quirks import Quirks
from plait_host_agent.harnesses.acp.run import Run
from plait_host_agent.harnesses.acp.session import Session
from plait_host_agent.harnesses.base import DETAIL_LIMIT, Outcome, Probe, Task, Wrap, exit_reason
from plait_host_agent.harnesses.carrying.carrier import Carrier
from plait_host_agent.harnesses.environment import withheld_keys
from plait_host_agent.harnesses.jsonrpc import WRONG_SHAPE, ExitedError, RpcError
from plait_host_agent.harnesses.listener import Conversation, Listener
from plait_host_agent.harnesses.probing import Trial, Unheard, Unready
from plait_host_agent.harnesses.streams import Tail
from plait_proto.agents import Trouble
from plait_proto.errors import refused


class Agent(Quirks, Carrier):
    title: str
    sign_in: str
    install: ClassVar[str]
    keys: ClassVar[tuple[str, ...]] = ()  # the variables that can sign it in

    async def run(self, task: Task, listener: Listener) -> Outcome:
        return await Run(self, task, listener).outcome()

    def attach(self, conversation: Conversation) -> tuple[Sequence[str], Mapping[str, str]]:
        raise refused(f"Plait cannot open a conversation in {self.title}.", "Use `plait open` instead.")

    async def probe(self, wrap: Wrap | None = None) -> Probe:
        try:
            args, env = self.launch(None)
        except EndedError as ended:
            return Probe(False, problem=ended.outcome.detail)
        trial = Trial(self.title, self.command, env, wrap, self.install)
        session, errors = Session(trial.folder, Unheard()), Tail(DETAIL_LIMIT)
        version = ""
        try:
            await self.vet(trial)
            started = trial.start(*args, *self.config.args, stdout=session.receiver(self.sign_in_prompt), stderr=errors)
            async with started as child, session.peer.serving(child):
                await session.initialize()
                version = str((session.greeting.get("agentInfo") or {}).get("version", ""))
                await session.begin()
                if session.can("delete"):
                    await session.call("delete")
            return Probe(True, version, account=self.examine(session), models=session.models)
        except Unready as error:
            return error.probe(version)
        except RpcError as error:
            return self._unready(self.fault(error).outcome(), version)
        except EndedError as ended:
            return self._unready(ended.outcome, version)
        except ExitedError as error:
            return self._unready(Outcome(False, detail=errors.text or f"It {exit_reason(error.status or 0)}."), version)
        except WRONG_SHAPE:
            return self._unready(Outcome(False, detail="Its answers are not those of ACP."), version)
        finally:
            await self.tidy(trial, session)

    async def vet(self, trial: Trial) -> None:
        """Before a probe. Raises `Unready` if the program must not be started as an agent."""

    def examine(self, session: Session) -> str:
        """Looks at a probe's session, and says which sign-in it bills. Raises `EndedError` if it could not run."""
        return ""

    async def tidy(self, trial: Trial, session: Session) -> None:
        """Remove what a probe's session left behind."""

    def _unready(self, outcome: Outcome, version: str) -> Probe:
        if outcome.trouble is Trouble.SIGNED_OUT:
            keys = withheld_keys(self.config, *self.keys)
            return Probe(False, version, f"{self.title} is signed out: {self.sign_in}.{keys}")
        why = " ".join(re.sub(r"\x1b\[[\d;]*m", "", outcome.detail).split())[-300:].rstrip(".")
        return Probe(False, version, f"{self.title} does not start: {why}. {self.install}")
