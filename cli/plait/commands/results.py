"""Getting work out of Plait, and letting it go: apply, recover and discard."""

from datetime import datetime, timedelta
from pathlib import Path

import click

from plait import screens
from plait.client import Json
from plait.commands import options
from plait.context import Context
from plait.output import confirm, headline, say, show
from plait_host_agent.membership import links
from plait_proto.errors import Kind, PlaitError, invalid, refused
from plait_proto.files import write_private
from plait_proto.ids import Commit
from plait_proto.words import counted


@click.command
@options.work
@click.option("--branch", metavar="NAME", help="Only create this branch.")
@options.as_json
def apply(work: str | None, branch: str | None, as_json: bool) -> None:
    """Bring the combined result into this checkout. It becomes one commit under your name."""
    from plait_integration import applying
    from plait_integration.store import Store

    context = Context(host=True)
    checkout, found = context.checkout, context.work(work)
    if context.project() != found["project"]:
        raise invalid(f"The work {found['id']} is another project's.", "Run this in a checkout of that project.")
    if not context.link:
        context.make_link(found["project"])
    result = context.client.post(f"/api/works/{found['id']}/deliveries", {"host": context.host.id})["commit"]
    found["result"]["commit"] = result
    for agent in found["agents"]:
        if agent["open_on"]:
            message = f"{agent['name']} is open on {agent['open_on']}, and edits there are not in the result."
            raise PlaitError(
                message, f"First run `plait open {agent['name']} --done`, or --abandon.", Kind.NEEDS_PERSON
            )
        if agent["status"] != "finished" and not agent["left_out"]:
            say(f"Note that {agent['name']} has not finished: its status is {agent['status']}.")
    for objection in (each for each in found["review"]["objections"] if not each.endswith("did not finish")):
        say(f"Note that {objection}.")
    for warning in (each for each in found["warnings"] if each["kind"] == "out_of_bounds"):
        say(screens.warning(warning))
    store, base = Store(context.home.host.store(found["project"])), found["base"]
    commit, files = None, len(store.touched(base, result))
    nothing = "This checkout has the result already." if files else "The result has no changes to apply."
    if branch is not None and not files:
        text = nothing
    elif branch is not None:
        # A base made of uncommitted edits is Plait's own commit, which does not belong in anyone's history.
        parent = Commit(store.git.text("rev-parse", f"{base}^")) if found["uncommitted"] else base
        commit = applying.create_branch(store, checkout, branch, parent, result, _message(found))
        text = f"Created the branch {branch} at {commit[:12]}."
    else:
        record = context.home.host.work(found["id"]) / f"applied-{links.cache(context.home.host, checkout.root).stem}"
        if found["uncommitted"]:
            earlier = Commit(record.read_text()) if record.exists() else None
        else:
            # A day early, for clocks that disagree.
            since = datetime.fromisoformat(found["created_at"]) - timedelta(days=1)
            earlier = applying.applied_earlier(checkout, _trailer(found), since.isoformat(timespec="seconds"))
        if earlier and not store.has(earlier):
            raise refused(
                "This checkout has an earlier result that this host lacks.", "Use `plait apply --branch NAME`."
            )
        if not found["uncommitted"] and not checkout.git.succeeds("merge-base", "--is-ancestor", base, "HEAD"):
            say(f"The work began at {base[:12]}, which is not in this branch. Only the work's own change comes in.")
        applied = applying.apply(
            store, checkout, base, result, _message(found), files_only=found["uncommitted"], earlier=earlier
        )
        write_private(record, result.encode())
        commit, files = applied.commit, applied.files
        how = (
            f"as commit {commit[:12]} on {checkout.branch() or 'HEAD'}"
            if commit
            else "as edits, beside the uncommitted ones that the work began with"
        )
        text = f"Applied {counted(files, 'file')} {how}." if files else nothing
    context.client.post(f"/api/works/{found['id']}/applied", {"commit": result, "branch": branch if commit else None})
    show(as_json, {"work": found["id"], "commit": commit, "branch": branch, "files": files}, text)


@click.command
@options.agent
@click.argument("folder", type=click.Path(path_type=Path))
@options.attempt
@options.as_json
def recover(agent: str, folder: Path, attempt: int | None, as_json: bool) -> None:
    """Copy an attempt's files and commits into a new repository."""
    from plait_host_agent.holdings.projects import Project
    from plait_integration import recovering
    from plait_integration.store import Store

    context = Context(host=True)
    found, folders = context.agent(agent), context.home.host
    project = context.work(found["work"])["project"]
    saved = [a for a in found["attempts"] if (a["checkpoint"] or a["copy_kept"]) and attempt in (None, a["number"])]
    if not saved:
        raise refused(f"{found['name']} has no such checkpoint.", "Only a writer has one, and only once it has ended.")
    chosen = saved[-1]
    kept = f"Its copy holds more, and is kept on {chosen['host']}" if chosen["copy_kept"] else ""
    here = Project(folders, project) if folders.store(project).exists() else None
    copy = held.path if kept and here and (held := here.copies.find(chosen["id"])) else None
    kept += f" at {copy}" if copy else ""
    if not chosen["checkpoint"]:
        raise refused(f"Attempt {chosen['number']} could not be checkpointed.", f"{kept}.")
    context.client.post(f"/api/agents/{found['id']}/deliveries", {"host": context.host.id}, attempt=chosen["number"])
    histories = [folders.history(found["work"], chosen["id"]), *([copy / ".git"] if copy else [])]
    history = next((path for path in histories if (path / "objects").is_dir()), None)
    store = Store(folders.store(project))
    branches = recovering.recover(store, chosen["start"], chosen["checkpoint"], history, folder.absolute())
    lines = [f"Recovered attempt {chosen['number']} of {found['name']} into {folder}, as staged edits."]
    lines += [f"Its own commits are on: {', '.join(branches)}"] if branches else []
    if chosen["host"] != context.host.name:
        lines.append(f"Commits that it made stay on {chosen['host']}: run this there to get them too.")
    document = {"path": str(folder.absolute()), "branches": branches, "copy": copy and str(copy)}
    show(as_json, document, "\n".join([*lines, kept]).strip())


@click.command
@options.work
@options.yes
@options.as_json
def discard(work: str | None, yes: bool, as_json: bool) -> None:
    """Give a work up: delete its checkpoints, notes and copies on every host."""
    _let_go(work, yes, as_json, closing=False)


@click.command
@options.work
@options.yes
@options.as_json
def close(work: str | None, yes: bool, as_json: bool) -> None:
    """Finish with a work that is published or applied, and free its disk on every host."""
    _let_go(work, yes, as_json, closing=True)


def _let_go(work: str | None, yes: bool, as_json: bool, closing: bool) -> None:
    context = Context()
    found = context.work(work)
    if found["status"] in ("closed", "discarded"):
        return show(as_json, found, f"The work {found['id']} was {found['status']} already.")
    if closing and "close" not in found["can"]:
        hint = f"To give it up all the same: plait discard {found['id']}"
        raise refused("Its result, as it is now, has not been published or applied.", hint)
    say(
        f"{'Closing' if closing else 'Discarding'} {found['id']} ({headline(found['request'])}) deletes, on every host:"
    )
    for agent in found["agents"]:
        if attempts := agent["attempts"]:
            things = [f"the transcripts and reports of {counted(len(attempts), 'attempt')}"]
            if saved := sum(bool(attempt["checkpoint"]) for attempt in attempts):
                latest = f" (the latest changes {counted(agent['files'], 'file')})" if agent["files"] else ""
                things.append(counted(saved, "checkpoint") + latest)
            things += [
                f"its copy on {a['host']}, with files that are in no checkpoint" for a in attempts if a["copy_kept"]
            ]
            say(f"  {agent['name']}: {'; '.join(things)}")
    if earlier := found["round"]["number"] - 1:
        say(f"  {counted(earlier, 'earlier round')}: all answers, transcripts and versions of the files")
    if found["result"]["files"]:
        say(f"  the combined result ({counted(found['result']['files'], 'file')}); what you applied or published stays")
    if found["open_by_hand"]:
        say("  the folders that a person has open to edit by hand, with the edits in it")
    say(f"  what its evidence is made from: to keep that, first run `plait evidence {found['id']}`")
    confirm("Close it?" if closing else "Discard it?", yes)
    path = f"/api/works/{found['id']}"
    changed = context.client.post(f"{path}/close") if closing else context.client.call("DELETE", path, confirm=True)
    return show(as_json, changed, f"{changed['status'].capitalize()} {found['id']}.")


def _message(work: Json) -> str:
    request = work["request"].replace("\0", "").strip()
    subject, result = headline(request), work["result"]
    body = "" if subject == request else f"{request[:10_000]}\n\n"
    return f"{subject}\n\n{body}Plait-Agents: {', '.join(result['combined'])}\n{_trailer(work)}{result['commit']}\n"


def _trailer(work: Json) -> str:
    return f"Plait-Work: {work['id']} "
