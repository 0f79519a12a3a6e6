"""The `plait` command."""

import signal
import sys
from importlib import import_module
from itertools import takewhile

import click

from plait.output import say, show
from plait_proto.errors import Kind, PlaitError, invalid

_EXIT = {Kind.INVALID: 2, Kind.NOT_FOUND: 2, Kind.NEEDS_PERSON: 3}
_MODULES = {
    "commands.running": "run wait add continue",
    "commands.planning": "plan revisions revise",
    "commands.rooms": "ask rooms room",
    "commands.rivalry": "compare judge merge choose",
    "commands.limiting": "limits policy",
    "commands.looking": "status works agents attention logs report diff",
    "commands.warning": "warnings claims defer observer",
    "commands.talking": "guide pause resume allow deny answer",
    "commands.steering": "stop start move resolve",
    "commands.taking_over": "open attach",
    "commands.previewing": "preview previews",
    "commands.reviewing": "review send verdict checks fix",
    "commands.publishing": "approve accept publish pr update",
    "commands.evidence": "evidence",
    "commands.results": "apply recover close discard",
    "commands.initialising": "init prune",
    "commands.machines": "up down serve",
    "commands.backups": "backup restore",
    "commands.hosts": "link hosts host",
    "commands.consenting": "consent",
    "commands.discussing": "comment comments proposal hand-over take-over",
    "commands.team": "member token team audit",
    "commands.signing_in": "sign-in sso public-url preview-domain",
    "commands.checking": "harnesses doctor",
    "commands.permissions": "permissions",
    "commands.personas": "persona",
    "commands.drafting": "drafts preset",
    "commands.webhooks": "webhook",
    "commands.endpoints": "endpoint",
    "commands.servers": "mcp",
    "demo.tour": "demo",
    "main": "completion",
}
_COMMANDS = {name: module for module, names in _MODULES.items() for name in names.split()}


class _Lazy(click.Group):
    """Loads only the command that was called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        members = vars(import_module(f"plait.{_COMMANDS[cmd_name]}")).values() if cmd_name in _COMMANDS else ()
        return next((each for each in members if isinstance(each, click.Command) and each.name == cmd_name), None)


@click.group(cls=_Lazy, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="plait", message="plait %(version)s")
def plait() -> None:
    """Run one request as several coding agents, on your own machines, to one combined result."""


@click.command
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout.")
def completion(shell: str, as_json: bool) -> None:
    """Print a shell's completion script. Use it as: eval "$(plait completion bash)"."""
    from click.shell_completion import get_completion_class

    kind = get_completion_class(shell)
    assert kind
    script = kind(plait, {}, "plait", "_PLAIT_COMPLETE").source()
    show(as_json, {"script": script}, script)


def _sign_in_again(error: PlaitError) -> str:
    from plait.client import SignedOut
    from plait.home import Home

    if not isinstance(error, SignedOut):
        return error.hint
    if Home.locate().joined:
        return (
            "This machine was revoked. To join again, get a code from `plait host invite`, and run `plait host join`."
        )
    return "For a new one, run `plait down` and `plait up`."


def run() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    as_json = "--json" in takewhile("--".__ne__, sys.argv[1:])
    try:
        sys.exit(plait(prog_name="plait", standalone_mode=False))
    except click.ClickException as misuse:
        misuse.show()
        show(as_json, invalid(misuse.format_message()).document(), "")
        sys.exit(2)
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except (PlaitError, OSError) as cause:
        error = cause if isinstance(cause, PlaitError) else PlaitError(f"{cause}.")
        error.hint = _sign_in_again(error) if error.kind is Kind.UNAUTHORIZED else error.hint
        say(f"error: {error.message}\n{error.hint}".strip())
        show(as_json, error.document(), "")
        sys.exit(_EXIT.get(error.kind, 1))
