"""The `plait` command."""

import os
import signal
import sys
from itertools import takewhile
from typing import Annotated

import typer

from plait.commands import looking, machines, results, running, steering
from plait.demo.tour import demo
from plait.output import say, show
from plait_proto.errors import Kind, PlaitError, invalid

_EXIT = {Kind.INVALID: 2, Kind.NOT_FOUND: 2, Kind.NEEDS_PERSON: 3}

# Rich's help and tracebacks would add a fifth of a second to every start.
app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)
for command in (
    *(running.run, looking.status, running.wait, looking.diff, results.apply),
    *(looking.works, looking.agents, looking.attention, looking.logs, looking.report),
    *(running.add, steering.stop, steering.start, steering.resolve, results.recover, results.discard, results.prune),
    *(machines.up, machines.down, machines.serve, machines.link, machines.hosts, demo),
):
    app.command()(command)

host = typer.Typer(help="Add machines, and run this one's host.", rich_markup_mode=None, no_args_is_help=True)
host.command()(machines.invite)
host.command()(machines.join)
host.command("run")(machines.run_host)
app.add_typer(host, name="host")


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"plait {version('plait')}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
def plait(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run one request as several coding agents, on your own machines, to one combined result."""


def main() -> None:
    # Before gRPC loads: its fork handlers crash spawns, and its notices would land among a command's messages.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    as_json = "--json" in takewhile("--".__ne__, sys.argv[1:])
    try:
        sys.exit(app(prog_name="plait", standalone_mode=False))
    except typer.TyperException as misuse:
        misuse.show()  # type: ignore[attr-defined]
        show(as_json, invalid(misuse.format_message()).document(), "")
        sys.exit(2)
    except typer.Abort:
        sys.exit(128 + signal.SIGINT)
    except (PlaitError, OSError) as cause:
        error = cause if isinstance(cause, PlaitError) else PlaitError(f"{cause}.")
        say(f"error: {error.message}\n{error.hint}".strip())
        show(as_json, error.document(), "")
        sys.exit(_EXIT.get(error.kind, 1))
