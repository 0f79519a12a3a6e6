"""What is saved for later runs: drafts and presets."""

from pathlib import Path

import click

from plait.client import Json
from plait.commands import options
from plait.context import Context, segment
from plait.output import headline, local_time, show, table
from plait_proto.errors import invalid
from plait_proto.toml import parse_toml


@click.command
@click.option("--search", metavar="WORDS", help="Only those whose request has these words.")
@options.as_json
def drafts(search: str | None, as_json: bool) -> None:
    """List this project's drafts. Run one with `plait run --draft ID`."""
    context = Context(host=False)
    found = context.client.get("/api/drafts", project=context.project(), q=search)
    rows = [
        (d["id"], local_time(d["updated_at"]), d["edited_by"], len(d["agents"]), headline(d["request"])) for d in found
    ]
    text = table(("DRAFT", "EDITED", "BY", "AGENTS", "REQUEST"), rows)
    show(as_json, found, text if found else "No drafts. Save one in the dashboard, under New work.")


def draft_here(context: Context, id: str) -> Json:
    draft: Json = context.client.get(f"/api/drafts/{segment(id)}")
    if draft["project"] != context.project():
        raise invalid(f"The draft {id} is another project's.", "Run it in a checkout of that project.")
    return draft


@click.group("preset")
def preset_commands() -> None:
    """Save a split under a name."""


@preset_commands.command
@click.argument("name")
@click.option("--team", required=True, type=click.Path(path_type=Path), metavar="FILE", help="It lists the agents.")
@options.as_json
def save(name: str, team: Path, as_json: bool) -> None:
    """Save a team file as a preset, or replace one of yours."""
    split = parse_toml(team)
    saved = Context(host=False).client.call("PUT", f"/api/presets/{segment(name)}", split)
    show(as_json, saved, f"Saved {name}. Use it with `plait run REQUEST --preset {name}`.")


@preset_commands.command("list")
@options.as_json
def list_presets(as_json: bool) -> None:
    """List the presets."""
    found = Context(host=False).client.get("/api/presets")
    rows = [
        (p["name"], "built in" if p["built_in"] else "saved", ", ".join(a["name"] for a in p["agents"])) for p in found
    ]
    show(as_json, found, table(("NAME", "KIND", "AGENTS"), rows))


@preset_commands.command
@click.argument("name")
@options.as_json
def remove(name: str, as_json: bool) -> None:
    """Remove a preset. Works that used it are unchanged."""
    show(as_json, Context(host=False).client.call("DELETE", f"/api/presets/{segment(name)}"), f"Removed {name}.")
