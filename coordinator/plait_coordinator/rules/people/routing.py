"""Choosing who takes a task for which nobody was named, and who takes over when that one cannot."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

from plait_coordinator.rules.model.attempt import Status
from plait_coordinator.rules.model.fleet import Fleet, by_preference
from plait_coordinator.rules.model.limits import Routing
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.split import Persona
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people.staffing import NotOffered, overlaid, staffed
from plait_proto.agents import Trouble
from plait_proto.errors import PlaitError
from plait_proto.parts import Responsibility

_TROUBLES = {
    Trouble.SIGNED_OUT: "is signed out",
    Trouble.OUT_OF_CREDIT: "is out of credit",
    Trouble.RATE_LIMITED: "has reached a usage limit",
}


def known(personas: Mapping[str, Persona], fleet: Fleet) -> dict[str, Persona]:
    """By the name that addresses them. A persona comes before a harness."""
    names = [harness.name for host in fleet.values() if not host.revoked for harness in host.offer.harnesses]
    return {_handle(name): Persona(name=_handle(name), harness=name) for name in names} | dict(personas)


def ready_harnesses(work: Work, fleet: Fleet) -> list[str]:
    hosts = [host for host in by_preference(fleet, work) if host.takes(work)]
    if checking := next(
        (each for host in hosts for each in host.offer.harnesses if each.checking and host.online), None
    ):
        # It is waited for, or who answers would depend on which probe is quickest.
        raise NotOffered(checking.name, f"The harness {checking.name!r} is still being checked.", "Try again.")
    names = (each.name for host in hosts for each in host.offer.harnesses if each.ready)
    return list(dict.fromkeys(_handle(name) for name in names if not work.terms.policy.forbids("harnesses", name)))


def chosen(
    work: Work, rule: Routing, known: Mapping[str, Persona], fleet: Fleet
) -> tuple[list[Persona], str, list[Persona]]:
    """Who takes it, why, and who stands in."""
    names = dict.fromkeys(name.lower() for name in rule.agents)
    listed = [known.get(name) or Persona(name=_handle(name), harness=name) for name in names]
    if rule.how != "fallback":
        return listed[: 1 if rule.how == "fixed" else None], f"the routing is {rule.how}", []
    passed: list[str] = []
    for index, who in enumerate(listed):
        try:
            require_able(work, who, fleet)
        except NotOffered as error:
            if any(h.checking and h.name == error.harness for host in fleet.values() for h in host.offer.harnesses):
                raise  # it is waited for, as it may be ready in a moment
            passed.append(f"{who.name} is not ready")
        except PlaitError as error:  # such as the policy's refusal
            passed.append(error.message.rstrip("."))
        else:
            passed.append(f"{who.name} is {'next' if passed else 'first'} in the fallback order")
            return [who], ", and ".join(passed), listed[index + 1 :]
    raise NotOffered(
        None, f"Nobody in the fallback order is ready: {', '.join(rule.agents)}.", "See `plait harnesses`."
    )


def require_able(work: Work, who: Persona, fleet: Fleet) -> None:
    staffed(Agent(**dict(who), id="", responsibility=Responsibility.RESEARCH, brief="-"), fleet, work)


def fall_back(work: Work, agent: Agent, fleet: Fleet, now: datetime) -> None:
    attempt = agent.current
    if not (agent.fallbacks and attempt and attempt.trouble in _TROUBLES and attempt.trouble):
        return
    if attempt.status is not Status.FAILED and not (attempt.live and attempt.resumes_at and not attempt.pause):
        return
    why = f"{agent.harness} {_TROUBLES[attempt.trouble]}"
    while agent.fallbacks:
        who = agent.fallbacks.pop(0)
        with suppress(PlaitError):
            for name, value in staffed(overlaid(agent, who, agent), fleet, work):
                setattr(agent, name, value)
            if attempt.live:
                attempt.end(Status.STOPPED, why, now)
            agent.next, agent.routed = "resume", f"{why}, and {who.name} is next in the fallback order"
            return


def _handle(harness: str) -> str:
    return re.sub(r"[^a-z0-9_-]+", "-", harness.lower()).strip("-_")[:40] or "tool"
