"""Any ACP agent that a host declares."""

from dataclasses import dataclass, field, replace

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.acp.agent import Agent
from plait_host_agent.harnesses.acp.session import Session
from plait_host_agent.harnesses.base import Abilities, Footprint


@dataclass
class Declared(Agent):
    title: str
    config: HarnessConfig
    # What every ACP agent can do, until a probe has seen what this one advertises.
    abilities: Abilities = field(default=Abilities("acp", guidance=True, approvals=True, mcp=True), compare=False)
    sign_in = "sign in to it"
    install = "Install it, and check its command in config.toml."

    def footprint(self) -> Footprint:
        return Footprint()

    def examine(self, session: Session) -> str:
        self.abilities = replace(
            self.abilities,
            conversation=session.can("load") or session.can("resume"),
            model=bool(session.models),
            effort=bool(session.efforts),
        )
        return ""
