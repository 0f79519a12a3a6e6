"""The team: its members, their tokens, and the audit."""

import json

import click

from plait.client import Json
from plait.commands import options
from plait.context import UNLINKED, Context, segment
from plait.output import confirm, local_time, one_line, say, show, table
from plait_proto.errors import invalid


@click.group("member")
def member_commands() -> None:
    """List and change the team's members."""


@member_commands.command("list")
@options.as_json
def list_members(as_json: bool) -> None:
    """List the members, with the projects whose code each may see."""
    client = Context(host=False).client
    found, me = client.get("/api/members"), client.get("/api/me")
    names = {project["id"]: project["name"] for project in client.get("/api/projects")}
    rows = [
        (
            each["name"] + " (you)" * (each["id"] == me["member"]["id"]),
            each["role"],
            each["email"],
            ", ".join(sorted(names[id] for id in {*each["allowed"], *each["linked"]})),
        )
        for each in found
    ]
    show(as_json, found, table(("MEMBER", "ROLE", "EMAIL", "SEES THE CODE OF"), rows))


@member_commands.command
@click.argument("name")
@options.role
@options.email
@options.as_json
def add(name: str, role: str | None, email: str | None, as_json: bool) -> None:
    """Add a member who needs no machine of their own. `plait host invite --member` adds one who does."""
    added = Context(host=False).client.post("/api/members", {"name": name, "role": role, "email": email})
    show(as_json, added, f"Added {name} as {added['role']}.")


@member_commands.command
@click.argument("name")
@options.role
@options.email
@options.as_json
def edit(name: str, role: str | None, email: str | None, as_json: bool) -> None:
    """Change a member's role or address."""
    if (role, email) == (None, None):
        raise invalid("Say what to change.", "Give --role or --email.")
    changed = Context(host=False).client.call("PATCH", f"/api/members/{segment(name)}", {"role": role, "email": email})
    show(as_json, changed, f"Saved {changed['name']}: {', '.join(filter(None, (changed['role'], changed['email'])))}.")


@member_commands.command
@click.argument("name")
@options.yes
@options.as_json
def remove(name: str, yes: bool, as_json: bool) -> None:
    """Remove a member from the team."""
    say(f"This revokes the tokens and hosts of {name}, and stops the agents of works that they drive.")
    confirm(f"Remove {name}?", yes)
    removed = Context(host=False).client.call("DELETE", f"/api/members/{segment(name)}")
    show(as_json, removed, f"Removed {removed['name']}. Go on with a work of theirs by `plait take-over WORK`.")


@member_commands.command
@click.argument("name")
@click.option("--project", metavar="NAME", help="Default: this directory's.")
@click.option("--undo", is_flag=True, help="Take it back.")
@options.as_json
def allow(name: str, project: str | None, undo: bool, as_json: bool) -> None:
    """Let a member see a project's code, though no host of theirs has linked it."""
    context = Context(host=False)
    wanted, known = (project or context.project() or UNLINKED).lower(), context.client.get("/api/projects")
    found = [each for each in known if wanted in (each["id"], each["name"].lower())]
    if len(found) != 1:
        choices = ", ".join(f"{each['name']} ({each['id']})" for each in known)
        raise invalid(
            "Say which project, with --project.", f"Choose from: {choices}." if known else "There is none yet."
        )
    id = found[0]["id"]
    member = context.client.call("DELETE" if undo else "PUT", f"/api/members/{segment(name)}/code/{id}")
    may = "may" if not undo else "has linked it, and so may still" if id in member["linked"] else "may not"
    show(as_json, member, f"{member['name']} {may} see the code of {found[0]['name']}.")


@click.group("token")
def token_commands() -> None:
    """Make and revoke API tokens."""


@token_commands.command
@click.argument("name")
@click.option("--days", type=int, help="Default: until it is revoked.")
@options.as_json
def create(name: str, days: int | None, as_json: bool) -> None:
    """Make a token that acts as you. It is shown only now."""
    issued = Context(host=False).client.post("/api/tokens", {"name": name, "days": days})
    say(f"This is shown only once. To revoke it: plait token revoke {issued['id']}")
    show(as_json, issued, issued["token"])


@token_commands.command("list")
@click.option("--member", metavar="NAME", help="Another member's, for an admin.")
@options.as_json
def list_tokens(member: str | None, as_json: bool) -> None:
    """List all that can act as you: tokens, browser sessions, and unused join codes and links."""
    found = Context(host=False).client.get("/api/tokens", member=member)
    rows = [(t["id"], t["purpose"], t["name"], local_time(t["created_at"]), local_time(t["expires_at"])) for t in found]
    show(as_json, found, table(("ID", "KIND", "NAME", "MADE", "EXPIRES"), rows))


@token_commands.command
@click.argument("id")
@options.as_json
def revoke(id: str, as_json: bool) -> None:
    """Revoke one of those. Its open streams end too."""
    show(as_json, Context(host=False).client.call("DELETE", f"/api/tokens/{segment(id)}"), f"Revoked {id}.")


@click.group("team")
def team_commands() -> None:
    """Keep several teams on one coordinator."""


@team_commands.command("add")
@click.argument("name")
@click.option("--admin", required=True, metavar="NAME", help="Its first member.")
@options.as_json
def add_team(name: str, admin: str, as_json: bool) -> None:
    """Add a team that sees nothing of the others. It is for the coordinator's operator."""
    from plait.commands.hosts import show_invitation

    show_invitation(as_json, Context(host=False).client.post("/api/teams", {"name": name, "admin": admin}), True)


@click.command
@click.option("--work", metavar="ID", help="Only what was done to this work.")
@click.option("--member", metavar="NAME", help="Only what this member did.")
@click.option("--limit", type=click.IntRange(1, 1000), default=100, help="The most entries.")
@click.option("--before", type=click.IntRange(1), metavar="ENTRY", help="Go on from the page that ended there.")
@options.as_json
def audit(work: str | None, member: str | None, limit: int, before: int | None, as_json: bool) -> None:
    """Show who did what, to what, and when. The newest comes first."""
    context = Context(host=False)
    found = context.client.get(
        "/api/audit", work=work and context.work_id(work), member=member, limit=limit, before=before
    )
    rows = [
        (e["cursor"], local_time(e["at"], seconds=True), e["actor"], e["kind"].removeprefix("command."), _subject(e))
        for e in found
    ]
    show(as_json, found, table(("ENTRY", "WHEN", "WHO", "DID", "TO"), rows) if found else "Nothing was done.")


def _subject(entry: Json) -> str:
    data = {key: value for key, value in entry["data"].items() if value not in (None, "")}
    target = "/".join(filter(None, (entry["work"], data.pop("agent", None))))
    details = (f"{key}={one_line(v if isinstance(v, str) else json.dumps(v), 40)}" for key, v in data.items())
    return " ".join([target, *details]).strip()
