"""The hosts as the rules see them, and which of them can take an agent."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from enum import StrEnum

from pydantic import BaseModel, Field, computed_field

from plait_coordinator.rules.split import AgentSpec
from plait_proto.documents import suggest
from plait_proto.errors import invalid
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
    ready: bool
    version: str
    problem: str


class Offer(BaseModel):
    max_agents: int = 0
    harnesses: list[Harness] = []
    problem: str = ""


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

    def offers(self, harness: str | None) -> bool:
        return any(h.ready and h.name == harness for h in self.offer.harnesses)


Fleet = Mapping[HostId, Host]


def by_preference(fleet: Fleet, origin: HostId) -> list[Host]:
    return sorted(fleet.values(), key=lambda host: (host.id != origin, not host.online, host.name))


def keepers(fleet: Fleet, origin: HostId, agents: Sequence[AgentSpec]) -> list[HostId]:
    """Hosts that run agents get most of the work anyway, so they come before the others."""
    named = {agent.host for agent in agents}
    hosts = sorted(by_preference(fleet, origin), key=lambda host: (host.id != origin, host.name not in named))
    hosts = [host for host in hosts if host.presence is not Presence.LOST or host.id == origin or host.name in named]
    return [host.id for host in hosts[:MAX_KEEPERS]]


def staffed(agent: AgentSpec, default_harness: str | None, fleet: Fleet, origin: HostId) -> AgentSpec:
    """The agent with its harness settled, if some linked host can run it."""
    hosts = by_preference(fleet, origin)
    if agent.host:
        hosts = [host for host in hosts if host.name.lower() == agent.host.lower()]
        if not hosts:
            raise invalid(
                f"{agent.name} names the host {agent.host!r}, which has not linked this project.",
                f"{suggest(agent.host, (host.name for host in fleet.values()))} Or run `plait link` on that host.",
            )
    if hosts[0].offer.problem:
        raise invalid(f"On {hosts[0].name}: {hosts[0].offer.problem}")
    harness = _harness(agent.harness or default_harness, hosts)
    return agent.model_copy(update={"harness": harness, "host": agent.host and hosts[0].name})


def _harness(wanted: str | None, hosts: Sequence[Host]) -> str:
    known = [(host, harness) for host in hosts for harness in host.offer.harnesses]
    matching = [(host, h) for host, h in known if wanted is None or h.name.lower() == wanted.lower()]
    if ready := next((harness for _, harness in matching if harness.ready), None):
        return ready.name
    fixes = "\n".join(f"{harness.name} on {host.name}: {harness.problem}" for host, harness in matching)
    declare = "Any other command can be declared under [harnesses.NAME] in a host's config.toml."
    if wanted is None:
        raise invalid("No coding tool is ready to use.", f"{fixes}\n{declare}".strip())
    if matching:
        raise invalid(f"The harness {wanted!r} is not ready.", fixes)
    where = ", ".join(host.name for host in hosts)
    choices = suggest(wanted, dict.fromkeys(harness.name for _, harness in known))
    raise invalid(f"Unknown harness {wanted!r}: it is not offered on {where}.", f"{choices} {declare}".strip())
