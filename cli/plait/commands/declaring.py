"""What the commands for endpoints and MCP servers share: above all, taking a key without showing it."""

import os
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import click

from plait_proto.errors import invalid

T = TypeVar("T")
Words = tuple[str, ...]


def together(*decorators: Callable[[Any], Any]) -> Callable[[T], T]:
    def decorate(command: T) -> T:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


name_argument = click.argument("name")
key_options = together(
    click.option("--key-stdin", is_flag=True, help="Read its key from stdin. At a terminal, what you type is hidden."),
    click.option("--key-env", metavar="VARIABLE", help="Copy its key from this variable, now."),
    click.option("--allow-http", is_flag=True, help="Let the key travel unencrypted to another machine."),
)


def given_key(from_stdin: bool, variable: str | None) -> str:
    if from_stdin and variable:
        raise invalid("Give either --key-stdin or --key-env.")
    key = read_secret("key") if from_stdin else copied(variable) if variable else ""
    if not (key.isascii() and key.isprintable()):
        raise invalid("The key holds characters that no key has.", "Copy it again.")
    return key


def read_secret(what: str) -> str:
    value = click.prompt(f"The {what}", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
    if not value.strip():
        raise invalid(f"Stdin held no {what}.", "Pipe in one line for each secret, or name a variable instead.")
    return str(value).strip()


def copied(variable: str) -> str:
    # Its name is not repeated: it is often the key itself, given by mistake.
    if not (value := os.environ.get(variable, "").strip()):
        raise invalid("The variable to copy a key from is not set.", "Export it, and give its name without a `$`.")
    return value


def need_a_change(*given: object) -> None:
    if not any(given):
        raise invalid("Nothing to change was given.", "See --help for what can be.")


def some(names: Words) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def run(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    return asyncio.run(work)
