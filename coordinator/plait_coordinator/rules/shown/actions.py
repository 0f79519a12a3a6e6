"""What a member can do next, so that a page need repeat no rule."""

from collections.abc import Callable, Mapping
from functools import partial

from pydantic import Field

from plait_coordinator.rules.model.attempt import LIVE, Reply, Status
from plait_coordinator.rules.model.fleet import Fleet, Host
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.team import Member, Role
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.people import approving, rights
from plait_coordinator.rules.shown import shapes
from plait_proto.errors import PlaitError, refused

# By each action's name: whether the state allows it, and the check of the member's right to it.
Table = Mapping[str, tuple[object, Callable[[], object]]]


def fill(member: Member, work: Work, view: shapes.Work, fleet: Fleet) -> shapes.Work:
    view.drives, view.sees_code = rights.drives(member, work), member.sees_code(work.project)
    if not work.discarded:
        view.can = _answers(_of_work(member, work, view, fleet))
        for agent, shown in zip(work.round.agents, view.agents, strict=False):
            shown.can = _answers(_of_agent(member, work, agent, shown, fleet))
    return view


def of_member(member: Member) -> shapes.Can:
    return _answers(
        {
            "create": (True, partial(rights.require_role, member, Role.EDITOR)),
            "administer": (True, partial(rights.require_role, member, Role.ADMIN)),
        }
    )


class ListedHost(Host):
    can: shapes.Can = Field(description="`manage` (drain, revoke) and `configure`, each with why you may not, or null.")


def of_host(member: Member, host: Host) -> ListedHost:
    table = {
        "manage": (not host.revoked, partial(rights.require_own_or_admin, member, host.owner.id)),
        "configure": (not host.revoked, partial(rights.require_own, member, host)),
    }
    return ListedHost(**dict(host), can=_answers(table))


def _of_work(member: Member, work: Work, view: shapes.Work, fleet: Fleet) -> Table:
    def editor() -> None:
        rights.require_role(member, Role.EDITOR)
        rights.require_code(member, work.project)

    def publisher() -> None:
        editor()
        if not any(host.owner.id == member.id and host.online for host in fleet.values()):
            raise refused("That needs a host of yours that has linked the project, and none is online.")

    driver, ending = partial(rights.require_driver, member, work), partial(rights.require_driver, member, work, False)
    result, publication, accepted = view.result, view.publication, approving.is_accepted(work)
    failing = any(check.state == "failed" for check in result.checks)
    changed, approved = result.commit and result.files, approving.has_approved(work, member.id)
    return {
        "comment": (True, partial(rights.require_role, member, Role.COMMENTER)),
        "steer": (True, driver),
        "resolve": (result.conflict, driver),
        "regenerate": (result.conflict and result.conflict.in_lock_files and view.can_regenerate, driver),
        "retry": (failing or result.failed, driver),
        "fix": (
            (failing and not result.conflict)
            or approving.objecting(work)
            or (work.publication and work.publication.feedback),
            driver,
        ),
        "preview": (view.can_preview, editor),
        "approve": (changed and not approved, editor),
        "unapprove": (approved and view.status != "published", editor),
        "accept": (changed and not accepted, driver),
        "publish": (accepted and not (publication and publication.state == "merged"), publisher),
        "update": (changed and not view.uncommitted, publisher if view.drives else driver),
        "limit": (True, ending),
        "revise": (view.planning and view.planning.stage and not work.active, driver),
        "approve_plan": (view.planning and view.planning.awaited, driver),
        "hand_off": (not (work.active or work.room or work.round.plans or work.round.contenders()), driver),
        "ask": (work.room and view.drives, driver),
        "suggest": (work.room and not view.drives, partial(rights.require_role, member, Role.COMMENTER)),
        "weigh": (view.contests and not work.active, driver),
        "evidence": (not (work.active or work.round.plans), partial(rights.require_code, member, work.project)),
        "hand_over": (True, partial(rights.require_hand_over, member, work, None)),
        "take_over": (not view.drives, partial(rights.require_hand_over, member, work, member)),
        "close": (approving.is_safe_elsewhere(work), ending),
        "discard": (not any(attempt.live for _, attempt in work.round.attempts()), ending),
    }


def _of_agent(member: Member, work: Work, agent: Agent, shown: shapes.Agent, fleet: Fleet) -> Table:
    def take() -> None:
        rights.require_start(member, work, agent, own, False)

    def judge() -> None:
        rights.require_role(member, Role.EDITOR)
        rights.require_code(member, work.project)

    attempt, tool = agent.current, not agent.person
    own = next((host for host in fleet.values() if host.owner.id == member.id and host.online), None)
    live, waiting = agent.status in LIVE and not (agent.move and agent.move.under_way), agent.status is Status.WAITING
    driver, halt = (
        partial(rights.require_driver, member, work),
        partial(rights.require_halt, member, work, agent, fleet),
    )
    reply = partial(rights.require_reply, member, work, agent, fleet=fleet)
    guides, held = (
        tool and not agent.left_out,
        attempt and (attempt.pause or attempt.resumes_at) and not attempt.limited,
    )
    return {
        "guide": (guides and rights.drives(member, work), driver),
        "propose": (guides and not rights.drives(member, work), partial(rights.require_role, member, Role.COMMENTER)),
        "pause": (live and not (attempt and attempt.pause), halt),
        "resume": (live and held, halt),
        "stop": (tool and (waiting or agent.status in LIVE), halt),
        "start": (not waiting and agent.status not in LIVE and (tool or agent.left_out), driver),
        "start_here": (tool and own and (agent.ready or agent.status is Status.LOST), take),
        "move": (live and sum(not host.revoked for host in fleet.values()) > 1, driver),
        "allow": (shown.asks, partial(reply, Reply(allow=True))),
        "always": (shown.asks, partial(reply, Reply(allow=True, always=True))),
        "deny": (shown.asks, partial(reply, Reply(allow=False))),
        "answer": (shown.asks, partial(reply, Reply())),
        "choose": (
            agent in work.round.rivals(agent.contest)
            and agent.status is Status.FINISHED
            and agent.name not in work.round.winners.values(),
            driver,
        ),
        "judge": (agent.writer and agent.attempts and not agent.left_out and not agent.is_target, judge),
    }


def _answers(table: Table) -> shapes.Can:
    answers: shapes.Can = {}
    for action, (possible, check) in table.items():
        try:
            if possible:
                check()
                answers[action] = None
        except PlaitError as refusal:
            answers[action] = refusal.message
    return answers
