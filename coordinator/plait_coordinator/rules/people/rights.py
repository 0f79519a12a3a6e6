"""Who may do what. That one team sees nothing of another is the store's part: see `Records`."""

from plait_coordinator.rules.model.attempt import Reply, Status
from plait_coordinator.rules.model.fleet import Fleet, Host
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.team import Member, Role
from plait_coordinator.rules.model.work import Work
from plait_proto.errors import forbidden, refused


def require_role(member: Member, role: Role) -> None:
    if not member.role.reaches(role):
        hint = f"An admin can change it: plait member edit {member.name} --role {role}"
        raise forbidden(f"That needs the role {role}, and yours is {member.role}.", hint)


def require_code(member: Member, project: str) -> None:
    if not member.sees_code(project):
        hint = f"Run `plait link` in a checkout of it, or ask an admin for `plait member allow {member.name}`."
        raise forbidden(f"{member.name} may not see this project's code.", hint)


def require_own(member: Member, host: Host) -> None:
    if host.owner.id != member.id:
        raise forbidden(f"The host {host.name} belongs to {host.owner.name}.", "Only they can do that.")


def require_own_or_admin(member: Member, owner: str) -> None:
    if owner != member.id:
        require_role(member, Role.ADMIN)


def drives(member: Member, work: Work) -> bool:
    return member.id == work.driver.id and member.role.reaches(Role.EDITOR)


def require_driver(member: Member, work: Work, steers: bool = True) -> None:
    """To steer an agent is to read code through it. Ending or giving up the work is not."""
    require_role(member, Role.EDITOR)
    if not drives(member, work):
        way = f"plait take-over {work.id}" if member.role is Role.ADMIN else f"plait hand-over {member.name} {work.id}"
        who = "You can take it over" if member.role is Role.ADMIN else "They can hand it over"
        raise forbidden(f"That is for {work.driver.name} to decide, who drives this work.", f"{who}: {way}")
    if steers:
        require_code(member, work.project)


def require_hand_over(member: Member, work: Work, to: Member | None) -> None:
    """Whoever it is offered to can take it, or with no `to` turn it down."""
    offered = work.offered_to and work.offered_to.id == member.id and (not to or to.id == member.id)
    if member.role is not Role.ADMIN and not offered:
        require_driver(member, work, steers=False)
    if to and not to.role.reaches(Role.EDITOR):
        raise refused(f"{to.name} is a {to.role}, and a driver is at least an editor.")
    if to:
        require_code(to, work.project)


def require_halt(member: Member, work: Work, agent: Agent, fleet: Fleet) -> None:
    """Stop, Pause and Resume. A host's owner has them for whatever runs there, whatever their role."""
    if member.role is not Role.ADMIN and not _hosts(member, agent, fleet):
        require_driver(member, work, steers=False)


def require_start(member: Member, work: Work, agent: Agent, host: Host | None, changed: bool) -> None:
    """Any editor may take an agent that lacks a host onto their own, as it is."""
    require_role(member, Role.EDITOR)
    own = host and host.owner.id == member.id
    if changed or not own or agent.status not in (Status.WAITING, Status.LOST):
        require_driver(member, work)


def require_reply(member: Member, work: Work, agent: Agent, reply: Reply, fleet: Fleet) -> None:
    attempt = agent.current
    # "Always" becomes a rule of the host, and an owner who caps permissions means to be the one who is asked.
    if attempt and reply.allow and (reply.always or attempt.approver):
        require_own(member, fleet[attempt.host])
    elif reply.allow is None or not _hosts(member, agent, fleet):
        require_driver(member, work)


def _hosts(member: Member, agent: Agent, fleet: Fleet) -> bool:
    return bool(agent.current and fleet[agent.current.host].owner.id == member.id)
