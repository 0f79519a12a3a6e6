"""Backing a coordinator up, and restoring it."""

from pathlib import Path

import click

from plait.commands import options
from plait.daemons import Daemon
from plait.home import Home
from plait.output import local_time, show
from plait_proto.errors import refused

_file = click.argument("file", type=click.Path(path_type=Path))


@click.command
@_file
@options.as_json
def backup(file: Path, as_json: bool) -> None:
    """Write all that this coordinator holds to a new file. It can be running."""
    from plait_coordinator import backups

    header = backups.back_up(_home().coordinator, file)
    document = {"path": str(file.absolute()), "bytes": file.stat().st_size, "taken_at": header.taken_at.isoformat()}
    show(as_json, document, f"Wrote {file}. Keep it private: it holds the key that hosts trust.")


@click.command
@_file
@click.option(
    "--database",
    metavar="URL",
    envvar="PLAIT_DATABASE",
    help="An empty postgresql:// database. Default: this home's, or SQLite.",
)
@options.as_json
def restore(file: Path, database: str | None, as_json: bool) -> None:
    """Fill an empty database from a backup."""
    from plait_coordinator import backups

    home, header = _home(), backups.check(file)
    with Daemon(home, "coordinator").owning():
        settings = backups.restore(home.coordinator, file, header, database)
    taken_at = header.taken_at.isoformat()
    text = (
        f"Restored the backup of {local_time(taken_at)}. Stop the old coordinator, then start this one with"
        " `plait serve`, and --address NAME if it has moved.\n"
        f"If it has, run on each host: plait up --via NAME:{settings.port}"
    )
    show(as_json, {"taken_at": taken_at, "address": settings.address, "port": settings.port}, text)


def _home() -> Home:
    if (home := Home.locate()).joined:
        raise refused("This home has joined another coordinator.", "Run this in the coordinator's home, or a new one.")
    return home
