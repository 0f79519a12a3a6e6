"""Arguments and options that several commands take."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import product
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
attempt = click.option("--attempt", type=click.IntRange(1), help="An attempt's number. Default: the one that counts.")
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


_WHOLE, _AMOUNT = click.IntRange(0), click.FloatRange(0)
# For the message about 2,000,000 or $5, which would call it no "integer range".
_WHOLE.name, _AMOUNT.name = "number: write only digits", "number: write it as 20 or 2.5"
_MEASURES = {
    "tokens": (_WHOLE, "tokens, in and out"),
    "cost": (_AMOUNT, "US dollars, as the tools report them"),
    "minutes": (_AMOUNT, "minutes"),
    "attempts": (_WHOLE, "attempts"),
    "iterations": (_WHOLE, "iterations of a supervised run. Default: 3"),
}


def limits(prefix: str) -> Callable[[Command], Command]:
    """`budget` turns their values into the API's."""

    def add(command: Command) -> Command:
        for scope in ("agent", "work"):
            for name, (kind, unit) in reversed(_MEASURES.items()):
                flag, who = (f"agent-{name}", "each agent") if scope == "agent" else (name, "the work")
                if (scope, name) != ("agent", "iterations"):
                    about = f"Pause {who} at N {unit}."
                    command = click.option(f"--{prefix}{flag}", f"{scope}_{name}", type=kind, metavar="N", help=about)(
                        command
                    )
        return command

    return add


def budget(values: Json, before: Json | None = None) -> Json:
    """Takes the limits out of a command's values. 0 lifts one."""
    found: Json = {scope: dict(before[scope]) if before else {} for scope in ("agent", "work")}
    for scope, name in product(found, _MEASURES):
        if (value := values.pop(f"{scope}_{name}", None)) is not None:
            found[scope]["cost_usd" if name == "cost" else name] = value or None
    return found


def supervision(command: Command) -> Command:
    for option in (
        click.option(
            "--criterion", "criteria", multiple=True, metavar="TEXT", help="One for the verifier to judge by."
        ),
        click.option("--verifier", metavar="NAME", help="Its harness, or @persona."),
        click.option(
            "--supervise", is_flag=True, help="Have a verifier judge the result, and ask for more iterations."
        ),
    ):
        command = option(command)
    return command


def supervised(values: Json) -> Json | None:
    """Takes those out of a command's values. Naming a verifier or a criterion asks for it too."""
    on, verifier, criteria = (values.pop(name) for name in ("supervise", "verifier", "criteria"))
    return {"verifier": who(verifier), "criteria": criteria} if on or verifier or criteria else None


def who(name: str | None) -> Json:
    return {} if not name else {"persona": name[1:]} if name.startswith("@") else {"harness": name}
