"""Outgoing webhooks."""

import click

from plait.client import Json
from plait.commands import options
from plait.context import Context, segment
from plait.output import local_time, show, table


@click.group("webhook")
def webhook_commands() -> None:
    """Tell Slack, or a program of yours, what newly waits in Attention. For admins."""


@webhook_commands.command
@click.argument("url")
@click.option("--format", type=click.Choice(["json", "slack"], False), default="json", help="Default: json.")
@options.as_json
def add(url: str, format: str, as_json: bool) -> None:
    """Add a webhook, and show its signing secret once."""
    added = Context(host=False).client.post("/api/webhooks", {"url": url, "format": format})
    text = (
        f"Added {added['id']}. Try it with `plait webhook test {added['id']}`.\nIts secret, which is not shown again:"
    )
    show(as_json, added, f"{text} {added['secret']}")


@webhook_commands.command("list")
@options.as_json
def list_webhooks(as_json: bool) -> None:
    """List the webhooks, each with its last delivery."""
    found = Context(host=False).client.get("/api/webhooks")
    rows = [(w["id"], w["url"], w["format"], w["last"] and local_time(w["last"]["at"]), _outcome(w)) for w in found]
    text = table(("WEBHOOK", "TO", "FORMAT", "LAST", "OUTCOME"), rows)
    show(as_json, found, text if found else "No webhooks yet. Add one with `plait webhook add URL`.")


@webhook_commands.command
@click.argument("id")
@options.as_json
def test(id: str, as_json: bool) -> None:
    """Send it a message now. Exits 1 if that fails."""
    tried = Context(host=False).client.post(f"/api/webhooks/{segment(id)}/test")
    show(as_json, tried, f"{tried['url']}: {_outcome(tried)}.")
    if not tried["last"]["ok"]:
        raise SystemExit(1)


@webhook_commands.command
@click.argument("id")
@options.as_json
def remove(id: str, as_json: bool) -> None:
    """Remove a webhook."""
    show(as_json, Context(host=False).client.call("DELETE", f"/api/webhooks/{segment(id)}"), f"Removed {id}.")


def _outcome(webhook: Json) -> str:
    return (last["reason"] or "delivered") if (last := webhook["last"]) else ""
