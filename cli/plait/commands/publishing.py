"""From a result to its pull request: approve, accept, publish, pr and update."""

from typing import Any

import click

from plait import screens, standing
from plait.client import Json
from plait.commands import options
from plait.commands.planning import approve_spec
from plait.context import Context
from plait.editor import edited
from plait.following import follow
from plait.output import confirm, indented, interactive, one_line, say, show
from plait_proto.errors import Kind, PlaitError, invalid, refused
from plait_proto.words import counted

_override = click.option(
    "--override", metavar="REASON", help="Accept it against failing checks or a review, on record."
)
_remote = click.option("--remote", metavar="NAME", help="Where to push. Default: where git would.")
_target = click.option(
    "--target", metavar="BRANCH", help="Default: the branch that the work began on, or the main one."
)


@click.command
@options.work
@click.option("--undo", is_flag=True, help="Withdraw your approval.")
@options.as_json
def approve(work: str | None, undo: bool, as_json: bool) -> None:
    """Approve the result exactly as it is now, or the spec that a planner has written."""
    context = Context()
    found = context.work(work)
    if undo:
        return show(as_json, context.client.call("DELETE", f"/api/works/{found['id']}/approval"), "Withdrawn.")
    if found["planning"] and found["planning"]["stage"]:
        return approve_spec(context, found, as_json)
    changed = _approve(context, found)
    return show(as_json, changed, f"Approved {changed['result']['commit'][:12]}. {standing.next_step(changed)}")


@click.command
@options.work
@_override
@options.as_json
def accept(work: str | None, override: str | None, as_json: bool) -> None:
    """As the driver, accept the approved result for publishing."""
    context = Context()
    changed = _accept(context, context.work(work), override)
    show(as_json, changed, f"Accepted {changed['result']['commit'][:12]}. {standing.next_step(changed)}")


@click.command
@options.work
@click.option("--branch", metavar="NAME", help="Default: the work's, or one named after the request.")
@_target
@_remote
@click.option("--title")
@click.option("--body")
@click.option("--edit", is_flag=True, help="Edit the title and the body first, in $VISUAL or $EDITOR.")
@click.option(
    "--history", type=click.Choice(["writers", "one"]), help="A commit for each writer (the default), or one."
)
@click.option("--draft/--no-draft", default=None)
@_override
@click.option("--dry-run", is_flag=True, help="Only show what would go where.")
@click.option(
    "--yes", "-y", is_flag=True, help="Also approve and accept it, and let unpushed commits of the base go out."
)
@options.as_json
def publish(
    work: str | None, edit: bool, override: str | None, dry_run: bool, yes: bool, as_json: bool, **how: Any
) -> None:
    """Push the accepted result from this host, and open its one pull request, or update it."""
    if override is not None and not yes:
        raise invalid("Only --yes accepts the result, so --override needs it.", "Or use `plait accept --override`.")
    context = Context(host=True)
    found = context.work(work)
    path, how = f"/api/works/{found['id']}/publication", how | {"host": _linked(context, found)}
    plan = context.client.post(f"{path}/plan", how)
    if dry_run:
        return show(as_json, plan, f"{_described(found, plan)}\n\n{plan['title']}\n\n{plan['body']}")
    say(_described(found, plan))
    accepted = (acceptance := found["review"]["acceptance"]) and not acceptance["outdated"]
    if edit and not interactive():
        raise PlaitError("Editing needs a terminal.", "Use --title and --body.", Kind.NEEDS_PERSON)
    if yes and not accepted:
        accepted = _accept(context, _approve(context, found), override)
    if accepted and plan["unpushed"]:
        confirm("Push those too?", yes)
        how["with_unpushed"] = True
    how |= _edited(plan) if edit and accepted else {}
    done = context.client.call("PUT", path, how | {"commit": found["result"]["commit"]})
    opened = f"{'Updated' if (found['publication'] or {}).get('url') == done['url'] else 'Opened'} {done['url']}"
    text = opened if done["url"] else f"Pushed {done['plan']['branch']}."
    return show(as_json, done, f"{text}\n{done['todo']}".strip())


@click.command
@options.work
@options.as_json
def pr(work: str | None, as_json: bool) -> None:
    """Show the pull request's state, its failing CI and its review comments."""
    context = Context()
    id = context.work_id(work)
    feedback, found = context.client.get(f"/api/works/{id}/publication"), context.work(id)
    lines = [f"{found['publication']['url']} is {feedback['state']}."]
    for title, remarks in ("CI fails", feedback["failing"]), ("Comment", feedback["comments"]):
        for remark in remarks:
            place = ":".join(str(part) for part in (remark["path"], remark["line"]) if part)
            by = "".join(
                f" {word} {one_line(what)}" for word, what in (("by", remark["author"]), ("on", place)) if what
            )
            lines.append(f"{title}{by}:\n{indented(remark['text'])}")
    if found["publication"]["failing"] or found["publication"]["comments"]:
        lines.append(f"To send what is new to an agent: plait fix {id}")
    show(as_json, feedback, "\n\n".join(lines))


@click.command
@options.work
@_target
@_remote
@options.detach
@options.as_json
def update(work: str | None, target: str | None, remote: str | None, detach: bool, as_json: bool) -> None:
    """Bring a work up to date with its target branch. The result is then checked and approved afresh."""
    context = Context(host=True)
    found = context.work(work)
    body = {"host": _linked(context, found), "target": target, "remote": remote}
    changed = context.client.post(f"/api/works/{found['id']}/update", body)
    if changed["base"] == found["base"]:
        return show(as_json, changed, "It is up to date.")
    if detach:
        return show(as_json, changed, f"Follow it with `plait wait {found['id']}`.")
    return follow(context.client, found["id"], as_json)


def _linked(context: Context, work: Json) -> str:
    """This host, with the checkout at hand as the one whose remotes count."""
    from plait_host_agent.membership import links

    if context.project() == work["project"]:
        context.link or context.make_link(work["project"])
        assert context.link
        links.use(context.home.host, context.link)
    return context.host.id


def _approve(context: Context, work: Json) -> Json:
    for warning in (each for each in work["warnings"] if each["kind"] == "out_of_bounds"):
        say(screens.warning(warning))
    approved: Json = context.client.call("PUT", f"/api/works/{work['id']}/approval", {"commit": _commit(work)})
    return approved


def _accept(context: Context, work: Json, override: str | None) -> Json:
    body = {"commit": _commit(work), "override": override}
    accepted: Json = context.client.call("PUT", f"/api/works/{work['id']}/acceptance", body)
    return accepted


def _commit(work: Json) -> str:
    if not work["result"]["commit"]:
        raise refused("This work has no combined result yet.", f"See why with `plait status {work['id']}`.")
    return str(work["result"]["commit"])


def _described(work: Json, plan: Json) -> str:
    lines = [
        f"Account: {plan['account'] or 'whichever git signs in with'}" + f" ({plan['forge']})" * bool(plan["forge"]),
        f"From:    {plan['head_repository']} {plan['branch']}",
        f"Into:    {plan['repository']} {plan['target']}",
    ]
    if plan["unpushed"]:
        lines += [
            "These are not on the remote, and go out too:",
            *(f"  {one_line(each, 100)}" for each in plan["unpushed"]),
        ]
    if plan["behind"]:
        clash = f", and conflicts with the result in {one_line(', '.join(plan['conflicts']), 200)}" * bool(
            plan["conflicts"]
        )
        lines.append(
            f"{plan['target']} has gained {counted(plan['behind'], 'commit')}{clash}. See `plait update {work['id']}`."
        )
    return "\n".join(lines)


def _edited(plan: Json) -> Json:
    with edited(f"{plan['title']}\n\n{plan['body']}\n", "PULL_REQUEST.md") as file:
        title, _, body = file.read_text(encoding="utf-8-sig", errors="replace").strip().partition("\n")
        if not title.strip():
            raise invalid("The title is empty, so nothing was published.")
    return {"title": title.strip(), "body": body.strip()}
