"""Arguments and options that several commands take."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import click
from click.shell_completion import CompletionItem

from plait.client import Client, Json
from plait.context import Context
from plait.output import headline
from plait_proto.errors import PlaitError

Command = TypeVar("Command", bound=Callable[..., object])


def _recent_works() -> list[Json]:
    """For completion, which starts nothing, and says nothing when it cannot help."""
    context = Context()
    with suppress(PlaitError, OSError):
        if sign_in := context.home.sign_in:
            context.client = Client(sign_in.url, sign_in.token, sign_in.authority)
            return list(context.client.get("/api/works", project=context.project(), limit=20))
    return []


def _matching(choices: Iterable[tuple[str, str]], typed: str) -> list[CompletionItem[str]]:
    return [CompletionItem(value, help=about) for value, about in choices if value.startswith(typed)]


def _works(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem[str]]:
    return _matching(((work["id"], headline(work["request"], 50)) for work in _recent_works()), typed)


def _agents(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem[str]]:
    works = _recent_works()
    names = [(agent["name"], agent["status"]) for work in works[:1] for agent in work["agents"]]
    return _matching([*names, *((f"{w['id']}/{a['name']}", a["status"]) for w in works for a in w["agents"])], typed)


work = click.argument("work", required=False, shell_complete=_works, help="A work's id. Default: the newest.")
agent = click.argument("agent", shell_complete=_agents, help="An id, WORK/name, or a name in the newest work.")
attempt = click.option("--attempt", type=click.IntRange(1), help="An attempt's number. Default: the latest.")
detach = click.option("--detach", is_flag=True, help="Return at once, without following the work.")
yes = click.option("--yes", "-y", is_flag=True, help="Confirm without being asked.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout.")
role = click.option("--role", type=click.Choice(["viewer", "commenter", "editor", "admin"], case_sensitive=False))
email = click.option("--email", metavar="ADDRESS", help="By which they sign in with OpenID Connect.")
persona = click.option("--persona", metavar="NAME", help="Saved settings, for those that are not given.")


def settings(command: Command) -> Command:
    """How an agent runs. The command takes them as keywords, for `given`."""
    levels = click.Choice(["ask", "tool", "unattended"], case_sensitive=False)
    for option in (
        click.option("--mcp", multiple=True, metavar="NAME", help="An MCP server that its host has declared."),
        click.option("--instructions", metavar="TEXT", help="Added to its prompt."),
        click.option("--permission", type=levels, help="Default: unattended when confined, else the tool's own rules."),
        click.option("--effort", metavar="LEVEL", help="How hard it thinks, in the tool's own terms, such as high."),
        click.option("--model", metavar="ID", help="One of `plait harnesses --models`, or any other."),
        click.option("--harness", metavar="NAME", help="One of `plait harnesses`."),
    ):
        command = option(command)
    return command


def given(values: Json) -> Json:
    return {name: value for name, value in values.items() if value not in (None, ())}
