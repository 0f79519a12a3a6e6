"""Whose work a host of yours takes."""

from collections.abc import Callable

import click

from plait.client import Json
from plait.commands import options
from plait.context import Context
from plait.output import confirm, headline, say, show, table
from plait_proto.errors import forbidden, invalid


@click.group("consent")
def consent_commands() -> None:
    """Let teammates' agents run on your host, or no longer."""


def _whom(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        options.as_json,
        click.option("--host", metavar="NAME", help="Another host of yours."),
        click.option("--unconfined", is_flag=True, help="Even where the host cannot confine them."),
        click.option("--project", metavar="NAME", help="Limit a standing rule to one project."),
        click.option("--everyone", is_flag=True, help="A standing rule for the whole team."),
        click.option("--member", metavar="NAME", help="A standing rule for all that this member drives."),
        click.argument("work", required=False),
    ):
        command = option(command)
    return command


@consent_commands.command
@_whom
@options.yes
def give(host: str | None, yes: bool, as_json: bool, **whom: str | bool | None) -> None:
    """Agree to one work, or by a standing rule. Its agents use the accounts that are signed in on your host."""
    context = Context(host=not host or None)
    found, body = context.host_named(host), _body(context, whom)
    if not context.owns(found):
        raise forbidden(f"The host {found['name']} belongs to {found['owner']['name']}.", "Only they can agree.")
    if body["work"]:
        work = context.work(body["work"])
        say(f"{work['driver']} drives {work['id']}: {headline(work['request'])}")
    ask_consent(found, yes, bool(body["unconfined"]))
    changed = context.client.post(f"/api/hosts/{found['id']}/consent", {**body, "agree": True})
    show(as_json, changed["offer"]["consent"], _described(context, changed))


@consent_commands.command
@_whom
def withdraw(host: str | None, as_json: bool, **whom: str | bool | None) -> None:
    """Say no to a work, or take a rule back. Agents that it covered leave your host, with their files."""
    context = Context(host=not host or None)
    path = f"/api/hosts/{context.host_named(host)['id']}/consent"
    changed = context.client.post(path, {**_body(context, whom), "agree": False})
    if whom["work"]:
        say(f"No rule takes that work now. To change your mind: plait consent give {whom['work']}")
    show(as_json, changed["offer"]["consent"], _described(context, changed))


@consent_commands.command("list")
@click.option("--host", metavar="NAME", help="Default: this one.")
@options.as_json
def list_consent(host: str | None, as_json: bool) -> None:
    """Show whose work a host takes."""
    context = Context(host=not host or None)
    found = context.host_named(host)
    show(as_json, found["offer"]["consent"], _described(context, found))


def ask_consent(host: Json, yes: bool, unconfined: bool = False) -> None:
    """Whose account pays comes first."""
    ready = [harness for harness in host["offer"]["harnesses"] if harness["ready"]]
    how = "NOT CONFINED where it cannot confine" if unconfined or host["offer"]["consent"]["unconfined"] else "confined"
    if how == "confined" and host["offer"]["unconfined"]:
        say(f"{host['name']} cannot confine, so nothing runs there before `plait consent give --unconfined`.")
    say(f"Their agents can run any command on {host['name']}, {how}. You pay:")
    for harness in ready:
        say(f"  {harness['name']}: {harness['account'] or 'whatever it is signed in to'}")
    confirm("Agree?", yes)


def _body(context: Context, whom: Json) -> Json:
    if not any(whom[kind] for kind in ("work", "member", "everyone", "unconfined")):
        raise invalid("Say whose work.", "Give a work's id, --member NAME or --everyone.")
    return whom | {"work": whom["work"] and context.work_id(whom["work"])}


def _described(context: Context, host: Json) -> str:
    consent, name = host["offer"]["consent"], host["name"]
    if not consent["grants"]:
        return f"{name} takes only the work of {host['owner']['name']}."
    names = {
        each["id"]: each["name"] for kind in ("members", "projects") for each in context.client.get(f"/api/{kind}")
    }
    rows = [
        (
            names.get(g["member"], "(removed)") if g["member"] else "everyone",
            names.get(g["project"], "any"),
            g["work"] or "any",
        )
        for g in consent["grants"]
    ]
    lines = [f"{name} also takes:", table(("DRIVER", "PROJECT", "WORK"), rows)]
    if consent["unconfined"]:
        lines.append("Even where it cannot confine.")
    elif host["offer"]["unconfined"]:
        lines.append(
            "But none of that runs, since it cannot confine. To allow that too: plait consent give --unconfined"
        )
    return "\n".join(lines)
