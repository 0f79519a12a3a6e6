"""The hosts as the rules see them, and which of them can take an agent."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from enum import StrEnum

from pydantic import BaseModel, Field, computed_field

from plait_coordinator.rules.split import AgentSpec
from plait_proto.agents import Permission
from plait_proto.ids import Commit, HostId
from plait_proto.wire import fingerprint

LEASE = timedelta(seconds=60)
MAX_KEEPERS = 3


class Presence(StrEnum):
    ONLINE = "online"
    OFFLINE = "offline"
    LOST = "lost"  # offline for longer than its lease


class Harness(BaseModel):
    name: str
    ready: bool = False
    version: str = ""
    problem: str = ""
    checking: bool = False
    title: str = ""
    protocol: str = ""
    account: str = Field(default="", description="Which sign-in is billed.")
    models: list[str] = []
    abilities: list[str] = []
    unconfined: str = Field(default="", description="Why it would run unconfined, if it would.")


class Offer(BaseModel):
    max_agents: int = 0
    harnesses: list[Harness] = []
    problem: str = ""
    max_permission: Permission = Permission.UNATTENDED
    unconfined: str = Field(default="", description="Why the host cannot confine, if it cannot.")
    servers: list[str] = []


class Host(BaseModel):
    id: HostId
    name: str
    identity_key: str
    presence: Presence = Presence.OFFLINE
    seen_at: datetime
    offer: Offer = Offer()
    # Known only in a project's fleet: the slots that other works take, and commits it had when it linked.
    busy: int = Field(default=0, exclude=True)
    haves: list[Commit] = Field(default=[], exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def fingerprint(self) -> str:
        return fingerprint(bytes.fromhex(self.identity_key))[:32]

    @property
    def online(self) -> bool:
        return self.presence is Presence.ONLINE

    def harness(self, name: str | None) -> Harness | None:
        return next((harness for harness in self.offer.harnesses if harness.name == name), None)

    def honours(self, agent: AgentSpec, harness: Harness) -> bool:
        return "asks_always" in harness.abilities or Permission.ASK not in (agent.permission, self.offer.max_permission)

    def suits(self, agent: AgentSpec) -> bool:
        harness = self.harness(agent.harness)
        usable = harness and (harness.ready or harness.checking) and self.honours(agent, harness)
        return bool(usable) and set(agent.mcp or ()) <= set(self.offer.servers)


Fleet = Mapping[HostId, Host]


def by_preference(fleet: Fleet, origin: HostId) -> list[Host]:
    return sorted(fleet.values(), key=lambda host: (host.id != origin, not host.online, host.name))


def keepers(fleet: Fleet, origin: HostId, agents: Sequence[AgentSpec]) -> list[HostId]:
    """Hosts that run agents get most of the work anyway, so they come before the others."""
    named = {agent.host for agent in agents}
    hosts = sorted(by_preference(fleet, origin), key=lambda host: (host.id != origin, host.name not in named))
    hosts = [host for host in hosts if host.presence is not Presence.LOST or host.id == origin or host.name in named]
    return [host.id for host in hosts[:MAX_KEEPERS]]
