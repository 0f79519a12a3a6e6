"""The team's hosts: hosts, link, and host invite, drain, revoke and trust."""

from contextlib import closing

import click

from plait.client import Json
from plait.commands import options
from plait.commands.machines import host_commands
from plait.context import Context
from plait.output import confirm, say, show, table
from plait_proto.errors import refused

__all__ = ["host_commands"]


@click.command
@options.as_json
def hosts(as_json: bool) -> None:
    """List the hosts, with their harnesses and fingerprints."""
    context = Context(host=False)
    found, pins = context.client.get("/api/hosts"), _pins(context)
    rows, faults = [], []
    for host in found:
        name, offer = host["name"], host["offer"]
        ready = ", ".join(harness["name"] for harness in offer["harnesses"] if harness["ready"])
        known = host["pinned"] = pins.get(name.lower())
        shown = known or f"{host['fingerprint']} (not pinned yet)"
        presence = host["presence"] + ", draining" * host["draining"] + ", takes no work" * bool(offer["unable"])
        rows.append(
            (name, host["owner"]["name"], presence, offer["max_agents"], ready, ", ".join(offer["labels"]), shown)
        )
        if known not in (None, host["fingerprint"]):
            faults.append(f"The identity key of {name} has CHANGED. To look and confirm: plait host trust {name}")
        faults += [f"{name} cannot confine its agents: {offer['unconfined']}"] if offer["unconfined"] else []
        faults += [f"{name}: {fault}" for fault in (offer["problem"], offer["unable"]) if fault]
    header = ("HOST", "OWNER", "PRESENCE", "SLOTS", "HARNESSES", "LABELS", "FINGERPRINT")
    unused = ["OWNER"] * (len({row[1] for row in rows}) < 2) + ["LABELS"] * (not any(row[5] for row in rows))
    text = "\n".join([table(header, rows, without=unused), "", *faults]).strip()
    show(as_json, found, text if found else "No hosts yet. Run `plait up`, or `plait host invite` for another machine.")


@click.command
@click.option("--project", help="A project's name or id. Default: found by shared history.")
@options.as_json
def link(project: str | None, as_json: bool) -> None:
    """Offer this checkout to the team's project. Its agents can then run on this host."""
    context = Context(host=True)
    linked = context.make_link(project or (context.link.project if context.link else None))
    others = len(linked["hosts"]) - 1
    company = f"with {others} more" if others else "so far the only one"
    show(as_json, linked, f"Linked {context.checkout.root} to the project {linked['name']} on this host, {company}.")


@host_commands.command
@click.option("--member", metavar="NAME", help="For a teammate's machine. One who is new is added to the team.")
@options.role
@options.email
@options.as_json
def invite(member: str | None, role: str | None, email: str | None, as_json: bool) -> None:
    """Make a single-use code for another machine: yours, or a teammate's."""
    body = {"member": member, "role": role, "email": email}
    show_invitation(as_json, Context(host=False).client.post("/api/invitations", body), bool(member))


def show_invitation(as_json: bool, invitation: Json, for_another: bool) -> None:
    if invitation["loopback"]:
        say("This code works only on this machine. For another, first run `plait up --address NAME`.")
    where = f"a machine of {invitation['member']} ({invitation['role']})" if for_another else "the new host"
    say(f"On {where}, within {invitation['expires_in'] // 60} minutes, run:")
    show(as_json, invitation, f"plait host join {invitation['code']} --name NAME")


@host_commands.command
@click.argument("host", required=False)
@click.option("--undo", is_flag=True, help="Let it take new attempts again.")
@options.as_json
def drain(host: str | None, undo: bool, as_json: bool) -> None:
    """Give a host no new attempts. Those that run there go on. Default: this one."""
    context = Context()
    found = context.client.call("DELETE" if undo else "PUT", f"/api/hosts/{context.host_named(host)['id']}/draining")
    name = found["name"]
    show(as_json, found, f"{name} takes agents again." if undo else f"{name} takes no new agents. To end that: --undo")


@host_commands.command
@click.argument("host")
@options.yes
@options.as_json
def revoke(host: str, yes: bool, as_json: bool) -> None:
    """Cut a host off for good, with the token of its commands."""
    context = Context(host=False)
    found = context.host_named(host)
    say(f"Agents that run on {found['name']} are lost, and so is whatever only it holds. Its files stay on its disk.")
    confirm(f"Revoke {found['name']}, a host of {found['owner']['name']}?", yes)
    show(as_json, context.client.call("DELETE", f"/api/hosts/{found['id']}"), f"Revoked {found['name']}.")


@host_commands.command
@click.argument("host")
@options.yes
@options.as_json
def trust(host: str, yes: bool, as_json: bool) -> None:
    """Confirm a host's changed identity key, so that this one exchanges checkpoints with it again."""
    from plait_host_agent.journal import Journal
    from plait_proto.v1.host_pb2 import Peer

    context = Context(host=True)
    found = context.host_named(host)
    name, key = found["name"], bytes.fromhex(found["identity_key"])
    if found["id"] == context.host.id:
        raise refused(f"{name} is this host.", "Run this on the hosts that refuse its key.")
    if (before := _pins(context).get(name.lower())) != _fingerprint(key):
        say(f"Pinned here:  {before or 'nothing yet'}\nOffered now:  {_fingerprint(key)}")
        say(f"Have {found['owner']['name']} run `plait hosts` on {name}, and compare it with what they see.")
        confirm("Is it the same?", yes)
    with closing(Journal(context.home.host.journal)) as journal:
        journal.trust(Peer(host_id=found["id"], name=name, identity_key=key))
    context.client.post(f"/api/hosts/{context.host.id}/refresh")
    show(as_json, {"host": name, "fingerprint": _fingerprint(key)}, f"This host trusts {name} by {_fingerprint(key)}.")


def _pins(context: Context) -> dict[str, str]:
    """What this machine knows for itself, since a fingerprint from the coordinator proves nothing about it."""
    from plait_host_agent.journal import Journal
    from plait_host_agent.membership.enrolment import Enrolment

    if not (own := Enrolment.load(context.home.host)):
        return {}
    with closing(Journal(context.home.host.journal)) as journal:
        keys = journal.pins() | {own.name.lower(): bytes.fromhex(own.public_key)}
    return {name: _fingerprint(key) for name, key in keys.items()}


def _fingerprint(key: bytes) -> str:
    from plait_proto.wire import fingerprint

    return fingerprint(key)[:32]
