"""Settling how each agent runs, and whether a linked host can run it so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from plait_coordinator.rules.model.fleet import Fleet, Harness, Host, by_preference, named
from plait_coordinator.rules.model.limits import Policy
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.split import AgentSpec, Choice, Persona, Settings
from plait_coordinator.rules.model.work import Work
from plait_proto.agents import Permission
from plait_proto.documents import suggest
from plait_proto.errors import Kind, PlaitError, invalid

Spec = TypeVar("Spec", bound=AgentSpec)
_DECLARE = "Any other command can be declared under [harnesses.NAME] in a host's config.toml."
# These mean nothing to another harness.
_OF_ONE_HARNESS = ("model", "effort")


class NotOffered(PlaitError):
    """Worth asking the hosts again about: `harness`, or with None any, may be ready by now."""

    def __init__(self, harness: str | None, message: str, hint: str, for_now: bool = False) -> None:
        super().__init__(message, hint, Kind.UNAVAILABLE if for_now else Kind.INVALID)
        self.harness = harness


@dataclass(frozen=True)
class Defaults:
    choice: Choice = field(default_factory=Choice)
    personas: Mapping[str, Persona] = field(default_factory=dict)

    def under(self, agent: Spec) -> Spec:
        """The agent's own settings, then its persona's, then these."""
        return overlaid(agent, self.expanded(agent), self.expanded(self.choice))

    def below(self, choice: Choice) -> Choice:
        """The same for settings that are kept for later, when the persona may be gone."""
        return overlaid(Choice(), self.expanded(choice), self.expanded(self.choice))

    def expanded(self, choice: Choice) -> Settings:
        if not choice.persona:
            return choice
        if choice.persona.lower() not in self.personas:
            hint = suggest(choice.persona, self.personas) or "Save one with `plait persona add`."
            raise invalid(f"There is no persona {choice.persona!r}.", hint)
        return overlaid(choice, choice, self.personas[choice.persona.lower()])


Layered = TypeVar("Layered", bound=Settings)


def overlaid(target: Layered, top: Settings, below: Settings) -> Layered:
    other_tool = top.harness and below.harness and top.harness.lower() != below.harness.lower()
    values = {name: getattr(top, name) for name in Settings.model_fields}
    for name in [name for name, value in values.items() if value is None]:
        values[name] = None if other_tool and name in _OF_ONE_HARNESS else getattr(below, name)
    return target.model_copy(update=values)


def staffed(agent: Agent, fleet: Fleet, work: Work) -> Agent:
    """The agent with its harness settled, if some linked host can run it."""
    policy = work.terms.policy
    named_harness, named_host = (
        agent.harness and policy.forbids("harnesses", agent.harness),
        agent.host and policy.forbids("hosts", named(fleet, agent.host).name),
    )
    if why := named_harness or named_host or policy.forbids("models", agent.model):
        raise invalid(f"{agent.name} cannot run: {why}.", "See `plait policy`.")
    host, harness = first_choice(agent, fleet, work)
    lacking = {
        "a model": agent.model and "model" not in harness.abilities,
        "an effort": agent.effort and "effort" not in harness.abilities,
        "MCP servers": agent.mcp and "mcp" not in harness.abilities,
    }
    if thing := next((thing for thing, lacks in lacking.items() if lacks), None):
        raise invalid(f"{agent.name} is given {thing}, which {harness.title} does not take.")
    if not host.honours(agent, harness):
        raise invalid(f"{harness.title} cannot ask before every command, as {agent.name} would have to.")
    if unknown := set(agent.mcp or ()) - set(host.offer.servers):
        hint = f"{suggest(min(unknown), host.offer.servers)} Declare one there with `plait mcp add`.".strip()
        raise NotOffered(harness.name, f"{host.name} has no MCP server {min(unknown)!r}.", hint)
    # By default the level falls when confinement does. One that was asked for would not.
    must_confine = agent.permission is Permission.UNATTENDED and not harness.unconfined
    settled = {"harness": harness.name, "host": agent.host and host.name, "must_confine": must_confine}
    return agent.model_copy(update=settled)


def first_choice(agent: AgentSpec, fleet: Fleet, work: Work) -> tuple[Host, Harness]:
    hosts = [named(fleet, agent.host)] if agent.host else by_preference(fleet, work)
    policy = work.terms.policy
    if hosts and not (hosts := [host for host in hosts if not policy.forbids("hosts", host.name)]):
        raise invalid("The project's policy allows none of its hosts.", "See `plait policy`.")
    if not (hosts := [host for host in hosts if host.labelled(agent)]):
        labels = {label for host in fleet.values() for label in host.offer.labels}
        others = ", ".join(host.name for host in by_preference(fleet, work) if host.labelled(agent))
        hint = f"These have: {others}." if others else suggest(min(set(agent.labels) - labels, default=""), labels)
        lacking = f"{agent.name} needs the labels {', '.join(agent.labels)}, which {agent.host or 'each host'} lacks."
        message = lacking if agent.labels else "No host has linked this project."
        raise NotOffered(agent.harness, message, f"{hint} A host lists its labels in config.toml.".strip())
    hosts.sort(key=lambda host: (not host.takes(work), bool(host.closed)))
    if problem := hosts[0].offer.problem or hosts[0].offer.unable:
        raise NotOffered(agent.harness, f"On {hosts[0].name}: {problem}", "")
    hosts.sort(key=lambda host: not set(agent.mcp or ()) <= set(host.offer.servers))
    return _harness(agent.harness, hosts, policy)


def _harness(wanted: str | None, hosts: Sequence[Host], policy: Policy) -> tuple[Host, Harness]:
    known = [(host, harness) for host in hosts for harness in host.offer.harnesses]
    known = [(host, harness) for host, harness in known if not policy.forbids("harnesses", harness.name)]
    matching = [(host, h) for host, h in known if wanted is None or h.name.lower() == wanted.lower()]
    # One that is still being checked is waited for, or the default would depend on which probe is quickest.
    first = next(((host, h) for host, h in matching if h.ready or (h.checking and host.online)), None)
    if first and first[1].ready:
        return first
    fixes = "\n".join(f"{harness.name} on {host.name}: {harness.problem}" for host, harness in matching)
    checking = any(harness.checking for _, harness in matching)  # as when its host went away meanwhile
    if wanted is None:
        raise NotOffered(None, "No coding tool is ready to use.", f"{fixes}\n{_DECLARE}".strip(), checking)
    if matching:
        raise NotOffered(wanted, f"The harness {wanted!r} is not ready.", fixes, checking)
    where = ", ".join(host.name for host in hosts)
    choices = suggest(wanted, dict.fromkeys(harness.name for _, harness in known))
    raise NotOffered(
        wanted, f"Unknown harness {wanted!r}: it is not offered on {where}.", f"{choices} {_DECLARE}".strip()
    )
