"""The observer: fixed rules for what an agent is told of a warning. It never starts, stops or merges anything."""

from datetime import datetime, timedelta

from plait_coordinator.rules.hosts import watching
from plait_coordinator.rules.model.fleet import Fleet
from plait_coordinator.rules.model.item import Item
from plait_coordinator.rules.model.warning import Notice
from plait_coordinator.rules.model.work import Work

BETWEEN_NOTICES = timedelta(seconds=60)
MAX_NOTICES = 10  # to one agent


def observe(work: Work, fleet: Fleet, now: datetime) -> bool:
    """Whether anyone is told. The comparer writes a notice, since it names paths. It travels sealed."""
    sent = False
    for warning in work.watch.warnings:
        agent = next((agent for agent in work.round.agents if agent.id == warning.tell), None)
        if not (agent and warning.note and work.watch.host and (attempt := watching.listening(work, agent, fleet))):
            continue
        told = [n for n in agent.notices if n.warning == warning.key and (n.applied or n.attempt == attempt.id)]
        recent = any(now - notice.at < BETWEEN_NOTICES for notice in agent.notices)
        if recent or len(agent.notices) >= MAX_NOTICES or any(notice.count >= warning.count for notice in told):
            continue
        id = work.new_id("n")
        work.items[id] = Item(id=id, title="a notice", details=warning.note, holders=[work.watch.host], kept=False)
        about = next((party.label(work.id) for party in warning.agents if party.id != agent.id), None)
        agent.notices.append(
            Notice(
                id=id,
                warning=warning.key,
                kind=warning.kind,
                about=about,
                count=warning.count,
                attempt=attempt.id,
                at=now,
            )
        )
        sent = True
    return sent
