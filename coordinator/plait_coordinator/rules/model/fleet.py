"""The hosts as the rules see them, and which of them can take an agent."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, Field, computed_field

from plait_coordinator.rules.model.split import AgentSpec
from plait_coordinator.rules.model.team import Person
from plait_coordinator.rules.model.work import Work
from plait_proto.agents import Permission
from plait_proto.consent import Consent
from plait_proto.documents import suggest
from plait_proto.errors import invalid
from plait_proto.ids import Commit, HostId, TeamId
from plait_proto.wire import fingerprint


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
    unable: str = Field(default="", description="Why it can take no new work for now, such as a full disk.")
    max_permission: Permission = Permission.UNATTENDED
    unconfined: str = Field(default="", description="Why the host cannot confine, if it cannot.")
    servers: list[str] = []
    labels: list[str] = []
    always_on: bool = False
    consent: Consent = Consent()
    doubts: list[str] = Field(default=[], description="Changed identity keys of peers, which it refuses for now.")


class Host(BaseModel):
    id: HostId
    team: TeamId
    name: str
    owner: Person
    identity_key: str
    draining: bool = Field(default=False, description="It is given no new attempts.")
    revoked: bool = False
    presence: Presence = Presence.OFFLINE
    seen_at: datetime
    offer: Offer = Offer()
    # Known only in a project's fleet: the slots that other works take, the slots and turn of the first of those that
    # wait for one, whether it compares for another work, and commits it had when it linked.
    busy: int = Field(default=0, exclude=True)
    first_in_line: tuple[int, float] | None = Field(default=None, exclude=True)
    compares: bool = Field(default=False, exclude=True)
    haves: list[Commit] = Field(default=[], exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def fingerprint(self) -> str:
        return fingerprint(bytes.fromhex(self.identity_key))[:32]

    @property
    def online(self) -> bool:
        return self.presence is Presence.ONLINE

    @property
    def closed(self) -> str:
        """Why it is given no new work, if it is not."""
        return f"{self.name} is draining" if self.draining else self.offer.unable

    @property
    def capacity(self) -> int:
        return max(self.offer.max_agents, 1)

    def owned(self, work: Work) -> bool:
        return self.owner.id == work.driver.id

    def takes(self, work: Work, agent: AgentSpec | None = None) -> bool:
        """Whether its owner has agreed to keep the work, and to run this agent of it."""
        if self.revoked or self.owned(work):
            return not self.revoked
        given = self.offer.consent.given(work.driver.id, work.project, work.id, self.confines(agent))
        return given and self.id not in work.declined

    def confines(self, agent: AgentSpec | None) -> bool:
        harness = self.harness(agent.harness) if agent else None
        return not (self.offer.unconfined or (harness and harness.unconfined))

    def doubts(self, peer: "Host") -> bool:
        return peer.identity_key in self.offer.doubts

    def labelled(self, agent: AgentSpec) -> bool:
        return set(agent.labels) <= set(self.offer.labels)

    def harness(self, name: str | None) -> Harness | None:
        return next((harness for harness in self.offer.harnesses if harness.name == name), None)

    def honours(self, agent: AgentSpec, harness: Harness) -> bool:
        return "asks_always" in harness.abilities or Permission.ASK not in (agent.permission, self.offer.max_permission)

    def suits(self, agent: AgentSpec) -> bool:
        harness = self.harness(agent.harness)
        usable = harness and (harness.ready or harness.checking) and self.honours(agent, harness)
        return bool(usable) and set(agent.mcp or ()) <= set(self.offer.servers) and self.labelled(agent)


Fleet = Mapping[HostId, Host]


def by_preference(fleet: Fleet, work: Work) -> list[Host]:
    hosts = [host for host in fleet.values() if not host.revoked]
    return sorted(
        hosts, key=lambda h: (not h.takes(work), not h.owned(work), h.id != work.origin, not h.online, h.name)
    )


def named(fleet: Fleet, name: str) -> Host:
    """By its name or its id."""
    hosts = [host for host in fleet.values() if not host.revoked]
    for host in hosts:
        if name.lower() in (host.id, host.name.lower()):
            return host
    hint = f"{suggest(name, (host.name for host in hosts))} Or run `plait link` on that host."
    raise invalid(f"The host {name[:80]!r} has not linked this project.", hint.strip())
