"""Files given with --attach."""

from collections.abc import Sequence
from pathlib import Path

import click

from plait.client import Client
from plait.output import one_line
from plait_proto.errors import invalid


def _checked(_context: click.Context, _parameter: click.Parameter, paths: Sequence[Path]) -> Sequence[Path]:
    """Before anything is asked or sent."""
    for path in paths:
        from plait_coordinator.rules.model.attaching import check_size

        if not path.is_file():
            raise invalid(f"{path} is not a regular file.", "Save its content in one, and attach that.")
        check_size(str(path), path.stat().st_size)
    return paths


option = click.option(
    "--attach",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    callback=_checked,
    help="A screenshot or another file for agents to look at. The coordinator stores it.",
)


def upload(client: Client, project: str, paths: Sequence[Path]) -> list[str]:
    route, kind = f"/api/projects/{project}/attachments", {"Content-Type": "application/octet-stream"}
    return [client.call("POST", route, path.read_bytes(), kind, name=one_line(path.name, 255))["id"] for path in paths]
