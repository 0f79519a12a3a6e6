"""What a work asks of each host, in the protocol's terms."""

from collections import defaultdict

from plait_coordinator.rules.hosts import checking, exchange, limiting, watching
from plait_coordinator.rules.model.attaching import Attachment
from plait_coordinator.rules.model.attempt import Attempt, Status
from plait_coordinator.rules.model.fleet import Fleet
from plait_coordinator.rules.model.item import BASE, Transfer
from plait_coordinator.rules.model.round import Agent
from plait_coordinator.rules.model.work import Work
from plait_coordinator.rules.rounds import history, planning, rivals, supervising
from plait_proto.ids import HostId, ItemId
from plait_proto.v1 import host_pb2 as pb


def assignments(work: Work, fleet: Fleet) -> dict[HostId, pb.Assignment]:
    base = work.items[BASE].message()
    to: dict[HostId, pb.Assignment] = defaultdict(
        lambda: pb.Assignment(work_id=work.id, project_id=work.project, base=base)
    )
    for agent, attempt in work.round.attempts():
        if not attempt.released:
            # A lost attempt that nothing has replaced goes on, should its host come back.
            wanted = attempt.live or (attempt.status is Status.LOST and attempt is agent.current)
            wanted &= not attempt.written_off
            launch = _launch(work, agent, attempt) if wanted and not attempt.ran else None
            to[attempt.host].attempts.add(
                attempt_id=attempt.id,
                fence=attempt.number,
                stop=not wanted,
                launch=launch,
                pause=attempt.pause,
                steer=attempt.steer,
                pack=attempt.steer if wanted and agent.move and agent.move.stage == "packing" else 0,
                metered=(metered := limiting.metered(work, agent)),
                cleared=attempt.calls if metered and not attempt.limited else 0,
                limited=attempt.limited,
                guidance=_guidance(work, agent, attempt),
                replies=[
                    pb.Reply(ask_id=id, allow=bool(reply.allow), always=reply.always, text=reply.text)
                    for id, reply in attempt.replies.items()
                ],
            )
    for combination in work.round.combinations:
        if combination.status == "combining" and combination.host:
            to[combination.host].combinations.add(
                combination_id=combination.id,
                writers=[_earlier(work, writer) for writer in combination.writers],
                resolutions=[work.items[id].commit or "" for id in combination.resolutions],
                needs=exchange.combination_needs(combination),
                since=work.base if work.base_item in combination.writers else "",
                starts_agent=any(
                    work.round.combination(work.round.upstream(agent)) is combination
                    for agent in work.round.agents
                    if agent.status is Status.WAITING and not agent.waiting_on
                ),
            )
    for run in work.round.runs:
        if run.host and not run.ended:
            job = run.job.model_dump(exclude={"writers"}, exclude_none=True)
            writers = [_earlier(work, writer) for writer in run.job.writers]
            to[run.host].runs.add(run_id=run.id, writers=writers, needs=run.needs, **job)
    for host, assignment in to.items():
        if assignment.attempts or assignment.runs:
            assignment.guest = "" if fleet[host].owned(work) else work.driver.id
            assignment.project_file = work.project_file.model_dump_json(exclude_defaults=True)
    if (publication := work.publication) and publication.number and publication.state == "open" and not work.discarded:
        to[publication.host].following.CopyFrom(following(work))
    for host, of_base in work.short.items():
        if of_base and host not in work.lacks_base:
            to[host].seek_base = work.retries + 1
    for transfer in work.transfers:
        if transfer.key and not transfer.uploaded_at:
            to[transfer.sender].sends.append(_transfer(work, transfer, transfer.receiver, fleet))
        elif transfer.uploaded_at and _can_import(work, transfer):
            to[transfer.receiver].receives.append(_transfer(work, transfer, transfer.sender, fleet))
    for host in work.to_drop:
        to[host].drop = not to[host].attempts
    for comparer in watching.comparers(work, fleet):
        to[comparer.id].watch.CopyFrom(watching.order(work, comparer, fleet, checking.result(work)))
    return dict(to)


def following(work: Work) -> pb.Following:
    found = work.publication
    assert found
    return pb.Following(remote=found.remote or "", number=found.number or 0, handled=found.handled)


def is_task(assignment: pb.Assignment) -> bool:
    """Whether the work waits for it. One that is only watched may be at rest."""
    jobs = assignment.attempts, assignment.combinations, assignment.runs, assignment.sends, assignment.receives
    return any([*jobs, assignment.seek_base, assignment.drop])


def _guidance(work: Work, agent: Agent, attempt: Attempt) -> list[pb.Guidance]:
    given = [each for each in agent.guidance if each.attempt == attempt.id and each.state != "undelivered"]
    notices = [work.items[notice.id] for notice in agent.notices if notice.attempt == attempt.id]
    # What it starts with, it waits for. What comes later, it is given once its host has all of it.
    here = {
        *attempt.attached,
        *(id for each in given for id in each.attached if attempt.host in work.items[id].holders),
    }
    return [
        *(
            pb.Guidance(
                id=each.id,
                text=each.text,
                attached=[work.items[id].report or "" for id in each.attached],
                attachments=_files(each.attachments),
            )
            for each in given
            if here.issuperset(each.attached)
        ),
        *(pb.Guidance(id=item.id, note=item.details or "") for item in notices if attempt.host in item.holders),
    ]


def _files(attachments: list[Attachment]) -> list[pb.Attachment]:
    return [pb.Attachment(id=each.id, name=each.name) for each in attachments]


def _can_import(work: Work, transfer: Transfer) -> bool:
    if transfer.item == BASE:
        return transfer.receiver in work.lacks_base
    return not exchange.missing(work, transfer.receiver, work.items[transfer.item].built_on)


def _launch(work: Work, agent: Agent, attempt: Attempt) -> pb.Launch:
    carried = {each.last.id for each in work.round.agents if each.carries or each.is_target}
    return pb.Launch(
        request="" if work.room else work.request,
        in_room=bool(work.room),
        history=history.passages(work),
        duty=_duty(work, agent),
        candidates=[_earlier(work, id) for id in agent.weighs],
        hidden=rivals.telltales(work, agent) if agent.duty == "judge" else (),
        attachments=_files(work.attachments_for(agent)),
        agent=agent.name,
        responsibility=agent.responsibility,
        writer=agent.writer,
        brief=agent.brief,
        harness=attempt.harness or "",
        model=agent.model or "",
        effort=agent.effort or "",
        permission=agent.permission or "",
        instructions=agent.instructions or "",
        servers=agent.mcp or [],
        edited_by=sorted({edit.person for edit in agent.edits}) if attempt.resume or attempt.redo else [],
        must_confine=agent.must_confine,
        allowed_paths=agent.allowed_paths,
        guidance=[each.text for each in agent.guidance if each.state == "applied" and each.attempt != attempt.id],
        base=work.round.base,
        start=work.items[attempt.start].commit or "",
        dependencies=[_earlier(work, id) for id in attempt.inputs if not (work.room and id in carried)],
        resume=_earlier(work, attempt.resume) if attempt.resume else None,
        redo=_earlier(work, attempt.redo) if attempt.redo else None,
        needs=exchange.attempt_needs(attempt),
    )


def _duty(work: Work, agent: Agent) -> pb.Duty | None:
    if agent.duty == "verify":
        return supervising.duty(work)
    if agent.duty in ("spec", "plan"):
        return planning.duty(work)
    return pb.Duty(kind=agent.duty, choices=rivals.letters(agent)) if agent.duty else None


def _earlier(work: Work, id: ItemId) -> pb.Earlier:
    found = work.round.attempt(id) or work.round.attempt(work.items[id].rolling_of or id)
    assert found
    agent, attempt = found
    return pb.Earlier(
        agent=agent.name,
        responsibility=agent.responsibility,
        start=work.items[attempt.start].commit or "",
        # Only its files are carried on. What an unfinished attempt printed is a log, and no report.
        item=pb.Item(id=id, commit=work.commit(id) or "") if agent.carries else work.items[id].message(),
        reason=attempt.reason or "",
    )


def _transfer(work: Work, transfer: Transfer, peer: HostId, fleet: Fleet) -> pb.Transfer:
    item = work.items[transfer.item]
    key = pb.OneTimeKey.FromString(bytes.fromhex(transfer.key or ""))
    label = pb.Label(
        transfer_id=transfer.id,
        work_id=work.id,
        base=work.round.base,
        item=item.message(),
        sender_id=transfer.sender,
        receiver_id=transfer.receiver,
        key_id=key.id,
    )
    # As of its own round, so that the label stays the same for as long as the package travels.
    found = work.around(item.id).round.attempt(item.rolling_of or item.id)
    if found := found if found and not found[0].carries else None:
        label.agent, label.attempt = found[0].name, found[1].number
    if item.id == BASE:
        haves = work.lacks_base.get(transfer.receiver, fleet[transfer.receiver].haves)
    else:
        siblings = [id for id in (found[1].rolling if found else ()) if transfer.receiver in work.items[id].holders]
        haves = [commit for id in (*item.built_on, *siblings[-1:]) if (commit := work.commit(id))]
    other = pb.Peer(host_id=peer, name=fleet[peer].name, identity_key=bytes.fromhex(fleet[peer].identity_key))
    return pb.Transfer(label=label, peer=other, key=key, haves=haves)
