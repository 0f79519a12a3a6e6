"""What a team does around a work: comments, proposed guidance, and who drives."""

import click

from plait import screens, standing
from plait.client import Json
from plait.commands import options
from plait.context import Context, segment
from plait.output import confirm, indented, local_time, one_line, say, show
from plait_proto.errors import invalid


@click.command
@click.argument("text")
@options.work
@click.option("--agent", metavar="NAME", help="The agent that it is about; with --at, whose diff.")
@click.option("--at", metavar="PATH:LINE", help="A line of the diff, as `plait review` numbers it.")
@click.option("--send", is_flag=True, help="Send it to that line's writer now, rather than with `plait send`.")
@options.as_json
def comment(text: str, work: str | None, agent: str | None, at: str | None, send: bool, as_json: bool) -> None:
    """Say something about a work. No agent sees it, unless it is on a line and is sent."""
    path, _, line = (at or "").rpartition(":")
    if (at is not None or send) and not (path and line.isdecimal()):
        raise invalid("Say which line, as --at PATH:LINE.")
    context = Context(host=False)
    id = context.work_id(work)
    body = {"text": text, "agent": agent, "at": {"path": path.removeprefix("./"), "line": int(line)} if at else None}
    made = context.client.post(f"/api/works/{id}/comments", body)
    said = f"Noted for {made['agent']}. To send your comments: plait send {id}" if at else f"Commented on {id}."
    if send:
        context.client.post(f"/api/works/{id}/comments/send", {"numbers": [made["number"]]})
        made["sent"], said = True, standing.sent(context.work(id))
    show(as_json, made, said)


@click.command
@options.work
@options.as_json
def comments(work: str | None, as_json: bool) -> None:
    """Show what the team has said about a work."""
    context = Context(host=False)
    found = context.client.get(f"/api/works/{context.work_id(work)}/comments")
    said = [f"{c['by']}{_about(c)}, {local_time(c['at'])}:\n{indented(c['text'])}" for c in found]
    show(as_json, found, "\n\n".join(said) or "No comments yet.")


def _about(comment: Json) -> str:
    line = f" at {one_line(comment['path'])}:{comment['line']}" if comment["path"] else ""
    unsent = " (not sent)" * bool(comment["anchor"] and not comment["sent"])
    return f" on {comment['agent']}{line}{unsent}" if comment["agent"] else ""


@click.group("proposal")
def proposal_commands() -> None:
    """Decide on guidance that a teammate has proposed with `plait guide`."""


@proposal_commands.command
@click.argument("id")
@click.option("--text", help="What the agent gets, in place of the proposal's own words.")
@options.as_json
def accept(id: str, text: str | None, as_json: bool) -> None:
    """Give it to the agent."""
    work = Context(host=False).client.post(f"/api/proposals/{segment(id)}/accept", {"text": text})
    show(as_json, work, f"Accepted. `plait status {work['id']}` shows when the agent has it.")


@proposal_commands.command
@click.argument("id")
@click.argument("reason", required=False)
@options.as_json
def decline(id: str, reason: str | None, as_json: bool) -> None:
    """Keep it from the agent."""
    work = Context(host=False).client.post(f"/api/proposals/{segment(id)}/decline", {"reason": reason})
    show(as_json, work, "Declined.")


@click.command("hand-over")
@click.argument("member")
@options.work
@options.as_json
def hand_over(member: str, work: str | None, as_json: bool) -> None:
    """Ask a teammate to drive a work. Once they take it over, your hosts go on running it for them."""
    context = Context()
    changed = context.client.call("PUT", f"/api/works/{context.work_id(work)}/driver", {"member": member})
    id, offered = changed["id"], changed["offered_to"]
    show(
        as_json, changed, f"Offered to {offered}, for `plait take-over {id}`." if offered else f"{member} drives {id}."
    )


@click.command("take-over")
@options.work
@click.option("--decline", is_flag=True, help="Turn the offer down, or take your own back.")
@options.yes
@options.as_json
def take_over(work: str | None, decline: bool, yes: bool, as_json: bool) -> None:
    """Become the driver of a work that you were offered or, as an admin, of any."""
    context = Context(host=False)
    found = context.work(work)
    path = f"/api/works/{found['id']}/driver"
    if decline:
        return show(as_json, context.client.call("DELETE", f"{path}/offer"), f"{found['driver']} goes on driving it.")
    say(f"{screens.status(found)}\n\nIts agents can then run on your hosts, and your accounts pay for that.")
    confirm("Take it over?", yes)
    changed = context.client.call("PUT", path, {"member": context.client.get("/api/me")["member"]["name"]})
    return show(as_json, changed, f"You drive {changed['id']}.\n\n{screens.agents(changed)}")
