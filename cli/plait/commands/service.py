"""This home as a service: host install and host uninstall."""

import fcntl
import os
import shlex
import sys
from contextlib import closing

import click

from plait import daemons, services
from plait.commands import options
from plait.daemons import Daemon, Role
from plait.home import Home
from plait.output import confirm, say, show

_STOP_ORDER: tuple[Role, ...] = ("host", "coordinator")


@click.command
@click.option("--print", "only_print", is_flag=True, help="Only show the service's files.")
@options.yes
@options.as_json
def install(only_print: bool, yes: bool, as_json: bool) -> None:
    """Run this machine's host as a systemd or launchd service, with its coordinator if it has one."""
    home = Home.locate()
    manager = services.of(home)
    roles: list[Role] = ["host"] if home.joined else ["coordinator", "host"]
    files = {manager.file(role): manager.text(role) for role in roles}
    document = {"files": {str(path): text for path, text in files.items()}, "started": False}
    for name in services.withheld():
        say(f"{name} has a sign-in in it, so it is left out. Set it in a harness's `env` in {home.config}.")
    if only_print:
        return show(as_json, document, "\n".join(f"# {path}\n{text}" for path, text in files.items()).strip())

    if not (said := services.failure(manager.probe)):
        _confirm_stop(home, yes)
    if not home.host.enrolment.exists():
        daemons.up(home, host=True)
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    wrote = "".join(f"Wrote {path}\n" for path in files)
    if said:
        steps = [("plait", "down"), *map(manager.enabling, roles), *map(manager.starting, roles)]
        todo = "".join(f"  {shlex.join(step)}\n" for step in steps)
        text = f"{wrote}The service manager did not answer: {said}\nWhere it does, run:\n{todo}{manager.caveat}"
        return show(as_json, document | {"commands": steps}, text)

    # Another command would start the daemons again between the stop and the start.
    with (home.path / "up.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for role in _STOP_ORDER:
            Daemon(home, role).stop()
            services.failure(manager.removing(role))  # as installed before, if it was
        for role in roles:
            services.run(manager.enabling(role))
            services.run(manager.starting(role))
            Daemon(home, role).await_service()
    return show(as_json, document | {"started": True}, f"{wrote}Plait runs as a service. {manager.caveat}")


@click.command
@options.yes
@options.as_json
def uninstall(yes: bool, as_json: bool) -> None:
    """Stop and remove this home's service. Its works are kept."""
    home = Home.locate()
    manager = services.of(home)
    files = {role: manager.file(role) for role in _STOP_ORDER if manager.file(role).exists()}
    if files:
        _confirm_stop(home, yes)
        for role, path in files.items():
            Daemon(home, role).stop()
            services.failure(manager.removing(role))  # without its file it cannot start, whatever this says
            path.unlink()
        services.failure(manager.probe)
    text = "Removed the service. `plait up` starts Plait without it." if files else "This home has no service."
    show(as_json, {"removed": [str(path) for path in files.values()]}, text)


@click.command("as-service", hidden=True)
@click.argument("role", type=click.Choice(_STOP_ORDER))
def as_service(role: Role) -> None:
    """Become a daemon, for a service manager."""
    daemon = Daemon(Home.locate(), role)
    # Failing here would be tried again and again, and so undo the next `plait down`.
    if daemon.state() is None and not (role == "coordinator" and daemon.home.joined):
        daemon.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with daemon.log.open("ab") as log:
            for stream in sys.stdout, sys.stderr:
                os.dup2(log.fileno(), stream.fileno())
        os.chdir(daemon.folder)
        command = ["serve"] if role == "coordinator" else ["host", "run"]
        os.execv(sys.executable, [*services.PLAIT, *command])


def _confirm_stop(home: Home, yes: bool) -> None:
    import sqlite3

    if "ready" in (Daemon(home, "host").state() or ()):
        # Not through `Journal`, which would upgrade the file under an older daemon.
        with closing(sqlite3.connect(home.host.journal)) as journal:
            running = journal.execute("SELECT 1 FROM attempts WHERE state = 'begun'").fetchone()
        if running:
            say("Agents are running on this host. They will end, with their files kept.")
            confirm("Go on?", yes)


COMMANDS = [install, uninstall, as_service]
