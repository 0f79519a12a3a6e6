"""Personas: settings for an agent, saved under a name."""

from typing import Any

import click

from plait.commands import options
from plait.context import Context, segment
from plait.output import headline, show, table
from plait_proto.errors import Kind, PlaitError, invalid


@click.group("persona")
def persona_commands() -> None:
    """Save an agent's settings under a name."""


@persona_commands.command
@click.argument("name")
@options.settings
@options.as_json
def add(name: str, as_json: bool, **settings: Any) -> None:
    """Save a persona."""
    saved = Context(host=False).client.post("/api/personas", {"name": name, **options.given(settings)})
    show(as_json, saved, f"Saved {name}. Use it with `--persona {name}`, or in a team file.")


@persona_commands.command
@click.argument("name")
@options.settings
@click.option("--unset", multiple=True, metavar="SETTING", help="Leave this to the host or the harness again.")
@options.as_json
def edit(name: str, unset: tuple[str, ...], as_json: bool, **settings: Any) -> None:
    """Change some of a persona's settings."""
    client = Context(host=False).client
    found = next((each for each in client.get("/api/personas") if each["name"].lower() == name.lower()), None)
    if not found:
        raise PlaitError(f"There is no persona {name!r}.", "List them with `plait persona list`.", Kind.NOT_FOUND)
    if unknown := set(unset) - settings.keys():
        raise invalid(f"There is no setting {min(unknown)!r}.", f"Choose from: {', '.join(settings)}.")
    path = f"/api/personas/{found.pop('name')}"
    show(as_json, client.call("PUT", path, found | dict.fromkeys(unset) | options.given(settings)), f"Saved {name}.")


@persona_commands.command("list")
@options.as_json
def list_personas(as_json: bool) -> None:
    """List the personas."""
    found = Context(host=False).client.get("/api/personas")
    columns = ("name", "harness", "model", "effort", "permission")
    rows = [(*(p[c] for c in columns), ", ".join(p["mcp"] or ()), headline(p["instructions"] or "", 40)) for p in found]
    text = table([column.upper() for column in (*columns, "mcp", "instructions")], rows)
    show(as_json, found, text if found else "No personas yet. Save one with `plait persona add NAME --harness claude`.")


@persona_commands.command
@click.argument("name")
@options.as_json
def remove(name: str, as_json: bool) -> None:
    """Remove a persona. Works that used it are unchanged."""
    show(as_json, Context(host=False).client.call("DELETE", f"/api/personas/{segment(name)}"), f"Removed {name}.")
