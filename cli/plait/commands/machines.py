"""This machine and the others: up, down, serve, hosts, link, and the host commands."""

from contextlib import suppress
from pathlib import Path

import click

from plait import daemons
from plait.commands import options, service
from plait.context import Context
from plait.daemons import Daemon
from plait.home import Home, SignIn
from plait.output import confirm, say, show
from plait_proto.errors import PlaitError, refused

_address = click.option(
    "--address", metavar="NAME", help="Where other machines reach this one. It then listens everywhere, with TLS."
)
_port = click.option(
    "--port",
    type=click.IntRange(1, 65533),
    metavar="N",
    help="Listen on N, N+1 and N+2. Default: the last, or free ones.",
)
_via = click.option(
    "--via",
    metavar="NAME[:PORT]",
    help="Reach the coordinator there, such as through a tunnel, on PORT and the next two.",
)
_name = click.option("--name", help="This host's name. Default: the machine's.")


@click.group("host", commands=service.COMMANDS)
def host_commands() -> None:
    """Add machines, and run this one's host."""


@click.command
@_address
@_port
@_via
@_name
@options.as_json
def up(address: str | None, port: int | None, via: str | None, name: str | None, as_json: bool) -> None:
    """Start the coordinator and this machine's host. They run in the background."""
    from plait import reaching

    home, advice = Home.locate(), []
    if serving := [f"--{key}={value}" for key, value in (("address", address), ("port", port)) if value is not None]:
        from plait_coordinator.settings import Settings

        if home.joined:
            hint = "To say where that one is now, use --via NAME:PORT."
            raise refused("This home has joined another coordinator, so it has no address of its own to set.", hint)
        before = Settings.saved(home.coordinator)
        if Settings.load(home.coordinator, address, port=port) != before and via is None:
            Daemon(home, "coordinator").stop()
    if via is not None:
        reaching.follow(home, via)
    elif home.joined:
        with suppress(PlaitError):  # its host starts all the same, and keeps trying
            reaching.follow(home, None)
    client = daemons.up(home, True, name, serving)
    if serving:
        advice = Settings.load(home.coordinator).advice(before)
    for line in advice:
        say(line)
    daemons.await_connection(home, client)
    sign_in, host = home.sign_in, (context := Context()).host
    assert sign_in
    if name not in (None, host.name):
        say(f"This host keeps the name {host.name}: --name counts only at the first start.")
    document = {"url": sign_in.url, "token": sign_in.token, "host": host.name, "home": str(home.path), "advice": advice}
    show(as_json, document, f"Plait is up at {sign_in.url}. This host is {host.name}, and its home is {home.path}.")
    if not as_json:
        say(f"Open the dashboard: {context.sign_in_link()['url']}")


@click.command
@options.as_json
def down(as_json: bool) -> None:
    """Stop this machine's host and coordinator. Running agents end with their files kept."""
    home = Home.locate()
    stopped = [daemon.role for daemon in (Daemon(home, "host"), Daemon(home, "coordinator")) if daemon.stop()]
    show(
        as_json,
        {"stopped": stopped},
        f"Stopped the {' and the '.join(stopped)}." if stopped else "Plait is not running.",
    )


@click.command
@_address
@_port
@click.option("--database", metavar="URL", envvar="PLAIT_DATABASE", help="A postgresql:// URL. Default: SQLite.")
@click.option("--redis", metavar="URL", envvar="PLAIT_REDIS", help="A redis:// URL, for replicas of one database.")
@click.option("--public-url", metavar="URL", envvar="PLAIT_PUBLIC_URL", help="Where a reverse proxy serves browsers.")
@click.option("--packages", metavar="PLACE", help="A folder or s3://BUCKET/PREFIX for sealed packages.")
@click.option("--retention-days", type=click.IntRange(0), help="Delete works that long after they are closed.")
@options.as_json
def serve(as_json: bool, **given: str | int | None) -> None:
    """Run a coordinator in the foreground. It remembers its options; an empty one, or 0, clears it."""
    from plait import foreground

    def announce(sign_in: SignIn) -> None:
        show(as_json, {"url": sign_in.url, "token": sign_in.token}, f"The coordinator is up at {sign_in.url}.")

    foreground.coordinator(Home.locate(), given, announce)


@host_commands.command
@click.argument("code")
@_name
@_via
@options.yes
@options.as_json
def join(code: str, name: str | None, via: str | None, yes: bool, as_json: bool) -> None:
    """Enrol this machine with a coordinator, and sign its commands in there."""
    from plait import reaching

    def agree(aside: Path) -> None:
        say(f"This home is in use. Joining stops what it replaces, and moves its works and keys to {aside}.")
        confirm("Join?", yes)

    enrolment = reaching.join(home := Home.locate(), code, name or daemons.machine_name(), via, agree)
    assert home.sign_in
    url = home.sign_in.url
    text = f"Joined {url} as {enrolment.name}. Next, run `plait link` in a checkout of the project."
    show(as_json, {"id": enrolment.id, "name": enrolment.name, "url": url}, text)


@host_commands.command("run")
@options.as_json
def run_host(as_json: bool) -> None:
    """Run this machine's host in the foreground."""
    from plait import foreground

    foreground.host(
        Home.locate(),
        lambda host: show(as_json, {"id": host.id, "name": host.name}, f"The host {host.name} is running."),
    )
