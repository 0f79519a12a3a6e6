"""This host's dealings with a forge, under its owner's own sign-in."""

import asyncio
import json
import re
from collections import defaultdict
from dataclasses import asdict

import structlog

from plait_host_agent import workspaces
from plait_host_agent.equipment import Equipment
from plait_host_agent.holdings import notes
from plait_host_agent.holdings.projects import Project
from plait_host_agent.running.redaction import Redactor
from plait_host_agent.site import Site
from plait_integration.checkout import Checkout
from plait_integration.publishing import publish
from plait_proto.errors import Kind, PlaitError
from plait_proto.ids import Commit, checked, commit_id
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import fingerprint

_POLL_SECONDS = 180
_turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
log = structlog.get_logger()


async def answer(site: Site, query: pb.Query) -> bytes:
    project, work = site.projects[query.project_id], query.work_id
    match query.WhichOneof("body"):
        case "publish":
            return await send_out(site, project, work, query.publish)
        case "hear":
            return (await hear(site, project, work, query.hear)).SerializeToString()
        case "newer_base":
            return (await newer_base(site, project, work, query.newer_base)).SerializeToString()
    return await asyncio.to_thread(issue, project, query.issue)


async def send_out(site: Site, project: Project, work: str, order: pb.Publish) -> bytes:
    to, checkout = order.to, _checkout(project)
    redact = Redactor((await asyncio.to_thread(Equipment.load, site.folders)).secrets())

    def told(part: pb.Part) -> str:
        reports = (notes.get(site.folders, work, report).decode().strip() for report in part.reports)
        return redact("\n\n".join(dict.fromkeys(filter(None, reports))))

    steps = [publish.Step(part.name, commit_id(part.commit), told(part)) for part in order.parts]
    request = publish.Request(
        work=checked(work),
        request=redact(order.request),
        base=commit_id(to.base),
        steps=steps,
        result=commit_id(order.result),
        checks=list(map(redact, order.checks)),
        evidence=list(map(redact, order.evidence)),
        began_on=to.began_on or None,
        branch=order.branch or None,
        target=to.target or None,
        remote=to.remote or None,
        title=order.title if order.HasField("title") else None,
        body=order.body if order.HasField("body") else None,
        history="one" if order.history == "one" else "writers",
        draft=order.draft,
        pushed=list(map(commit_id, order.pushed)),
        number=order.number or None,
    )

    def act() -> object:
        if order.push != "all":
            plan = publish.plan(project.store, checkout, request)
            if order.push == "plan":
                return asdict(plan)
            if plan.unpushed:
                message = "Commits of the base that the remote lacks would go out too."
                raise PlaitError(message, "Confirm that with --yes, or with `with_unpushed`.", Kind.NEEDS_PERSON)
        return asdict(publish.publish(project.store, checkout, request, site.folders.published(work)))

    async with _turns[work]:
        return json.dumps(await asyncio.to_thread(act)).encode()


async def hear(site: Site, project: Project, work: str, following: pb.Following) -> pb.Heard:
    found = await asyncio.to_thread(
        lambda: publish.feedback(_checkout(project), following.remote or None, following.number)
    )
    # Once it is merged, an agent's answer could not be published.
    failing, comments = (
        [r for r in remarks if r.id not in following.handled and found.state != "merged"]
        for remarks in (found.failing, found.comments)
    )
    news = pb.ForgeNews(state=found.state, failing=[r.id for r in failing], comments=[r.id for r in comments])
    lines = [f"CI fails: {remark.text}" for remark in failing]
    lines += [
        f"{r.author} comments{f' on {r.path}' * bool(r.path)}{f', line {r.line}' * bool(r.line)}: {r.text}"
        for r in comments
    ]
    if text := "\n\n".join(lines).encode(errors="replace"):
        news.item.id, news.item.report = f"{work}-f{fingerprint(text)[:12]}", notes.put(site.folders, work, text)
        if not site.journal.item(work, news.item.id):
            site.journal.hold(work, news.item)
    return pb.Heard(news=news, feedback=json.dumps(asdict(found)))


async def follow(site: Site, assignment: pb.Assignment) -> None:
    work, told = assignment.work_id, None
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        try:
            news = (await hear(site, site.projects[assignment.project_id], work, assignment.following)).news
        except PlaitError as error:
            log.warning("a pull request could not be read", work=work, error=str(error))
            continue
        if news != told:
            site.journal.report(pb.Report(work_id=work, forge_news=(told := news)))


async def newer_base(site: Site, project: Project, work: str, to: pb.Destination) -> pb.NewerBase:
    def fetch() -> tuple[str, Commit]:
        wanted = (to.remote or None, to.target or None, to.began_on or None)
        return publish.newer_base(project.store, _checkout(project), commit_id(to.base), *wanted)

    target, commit = await asyncio.to_thread(fetch)
    return pb.NewerBase(target=target, item=await workspaces.hold_base(site, project, work, commit))


def issue(project: Project, url: str) -> bytes:
    title, body = publish.issue(_checkout(project), url)
    # The request rests on the coordinator, so it takes neither the address's sign-in nor its query.
    shown = re.sub(r"(?<=//)[^/]*@|\?.*", "", url)
    return f"{title}\n\n{body}\n\nFrom {shown}".encode(errors="replace")


def _checkout(project: Project) -> Checkout:
    if not (checkout := project.checkout()):
        raise PlaitError("The project's checkout on this host is gone.", "Run `plait link` in another.")
    return checkout
