"""What may be spent, and by whom: limits and policy."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click

from plait.client import Json
from plait.commands import options
from plait.context import UNLINKED, Context
from plait.output import show, table
from plait_proto.errors import invalid
from plait_proto.toml import parse_toml

_MEASURES = "tokens", "cost_usd", "attempts", "minutes", "iterations"


@click.command
@options.work
@options.limits("")
@options.as_json
def limits(work: str | None, as_json: bool, **values: Any) -> None:
    """Show a work's limits, or change them. 0 lifts one. A work that they had paused goes on."""
    context = Context()
    about = context.work(work)
    path = f"/api/works/{about['id']}/limits"
    found = context.client.get(path)
    if values["work_iterations"] == 0:
        raise invalid("Iterations always have a limit.", "Give a number from 1 to 20.")
    if options.given(values):
        found = context.client.call("PUT", path, options.budget(values, found["limits"]))
    own, rules = found["limits"], found["project"]["policy"]
    began = datetime.fromisoformat((about["room"] and about["round"]["at"]) or about["created_at"])
    minutes = max(datetime.now(UTC) - began, timedelta()) // timedelta(minutes=1)
    columns = {
        "SPENT": _spent(found["spent"]) | {"iterations": found["iterations"], "minutes": minutes},
        "WORK": own["work"] | {"iterations": found["most_iterations"]},
        "EACH AGENT": own["agent"],
        **(
            _columns(found["project"])
            if any(any(rules[scope].values()) for scope in ("agent", "work", "project"))
            else {}
        ),
    }
    held = [f"Paused: {each['text']}." for each in found["reached"]]
    show(as_json, found, "\n".join([_table(columns), *held]))


@click.command
@click.option("--set", "file", type=click.Path(path_type=Path), metavar="FILE", help="Replace it, as an admin.")
@options.as_json
def policy(file: Path | None, as_json: bool) -> None:
    """Show which harnesses, models and hosts this project may use, and its limits and routing."""
    context, new = Context(), parse_toml(file) if file else None
    project = context.project()
    if project is None or (project == UNLINKED and not file):
        raise invalid("This is not the checkout of a linked project.", "Run `plait link` in one.")
    project = context.make_link()["id"] if project == UNLINKED else project
    found = context.client.call("GET" if new is None else "PUT", f"/api/projects/{project}/policy", new)
    rules = found["policy"]
    lines = [f"{name.capitalize()}: {', '.join(rules[name]) or 'any'}" for name in ("harnesses", "models", "hosts")]
    lines += [f"Routing: {rule['how']} ({', '.join(rule['agents'])})" for rule in [rules["routing"]] if rule]
    show(as_json, found, "\n".join([*lines, "", _table(_columns(found))]))


def _columns(terms: Json) -> dict[str, Json]:
    rules = terms["policy"]
    return {
        "POLICY: WORK": rules["work"],
        "POLICY: AGENT": rules["agent"],
        "POLICY: MONTH": rules["project"],
        f"SPENT IN {terms['month']}": _spent(terms["spent"]),
    }


def _spent(spent: Json) -> Json:
    cost = f"{spent['cost_usd']:,.2f}"
    tokens = spent["tokens"] or ("unknown" if spent["unpriced"] else 0)
    return spent | {
        "tokens": tokens,
        "cost_usd": (f"{cost}+" if spent["cost_usd"] else "unknown") if spent["unpriced"] else cost,
    }


def _table(columns: dict[str, Json]) -> str:
    def cell(value: object) -> object:
        return f"{value:,.15g}" if isinstance(value, int | float) else value

    return table(
        ("MEASURE", *columns), ((name, *(cell(each.get(name)) for each in columns.values())) for name in _MEASURES)
    )
