"""Declaring MCP servers on this host."""

import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from plait.commands import options
from plait.commands.declaring import (
    Words,
    copied,
    given_key,
    key_options,
    name_argument,
    need_a_change,
    read_secret,
    run,
    some,
    together,
)
from plait.home import Home
from plait.output import headline, say, show, table
from plait_host_agent.declared import Server
from plait_host_agent.declared.addresses import check_url
from plait_host_agent.declared.kinds import HIDDEN, shown
from plait_host_agent.declared.shelves import Shelf, server_shelf
from plait_proto.errors import invalid
from plait_proto.words import counted

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_HEADER = re.compile(r"[A-Za-z0-9_.-]+")
_server_options = together(
    click.argument(
        "command", nargs=-1, help="After `--`: the command of a server on stdio. It runs in an agent's copy."
    ),
    click.option("--url", help="The URL of a server on streamable HTTP. With `-`, it is read as a key is."),
    click.option("--env", multiple=True, metavar="NAME=VALUE", help="A variable for the command; repeatable."),
    click.option("--header", multiple=True, metavar="NAME=VALUE", help="A header for the URL; repeatable."),
    click.option("--secret", multiple=True, metavar="NAME", help="A secret variable or header, read from stdin."),
    click.option(
        "--secret-env", multiple=True, metavar="NAME[=VARIABLE]", help="The same, copied from a variable now."
    ),
    key_options,
    click.option("--tool", "tools", multiple=True, help="Allow only this tool; repeatable. Default: all."),
    click.option("--always/--no-always", default=None, help="Give it to every agent, not only those that name it."),
)


@click.group("mcp")
def mcp_commands() -> None:
    """Declare MCP servers on this host, for the agents of any coding tool."""


@mcp_commands.command("add")
@name_argument
@_server_options
@options.as_json
def add_server(name: str, as_json: bool, **given: Any) -> None:
    """Declare a server: `plait mcp add NAME -- COMMAND...`, or `plait mcp add NAME --url URL`."""
    _servers().check_free(name)
    _save_server(_changed_server(Server(name), **given), "Added", as_json)


@mcp_commands.command("edit")
@name_argument
@_server_options
@click.option("--unset", multiple=True, metavar="NAME", help="Forget a variable or a header; repeatable.")
@click.option("--all-tools", is_flag=True, help="Drop the allowlist.")
@options.as_json
def edit_server(name: str, unset: Words, all_tools: bool, as_json: bool, **given: Any) -> None:
    """Change a server. What is not given stays; --tool replaces the allowlist."""
    old = _servers().get(name)
    need_a_change(unset, all_tools, given["always"] is not None, *given.values())
    env, headers = dict(old.env), dict(old.headers)
    for each in unset:
        if env.pop(each, None) is None and headers.pop(each.title(), None) is None:
            raise invalid(f"{name} has no such variable or header.", f"It has: {some((*env, *headers)) or 'none'}.")
    kept = replace(old, env=env, headers=headers, tools=None if all_tools else old.tools)
    _save_server(_changed_server(kept, **given), "Changed", as_json)


@mcp_commands.command("list")
@options.as_json
def list_servers(as_json: bool) -> None:
    """List this host's MCP servers."""
    found = _servers().all()
    rows = [
        (
            each.name,
            "every agent" if each.always else "by name",
            "all" if each.tools is None else some(each.tools),
            ", ".join((*each.env, *each.headers)),
            shown(each.url) or shlex.join(each.command),
        )
        for each in found
    ]
    header = ("SERVER", "GIVEN", "TOOLS", "SETTINGS", "COMMAND OR URL")
    text = table(header, rows) if found else "No MCP servers yet. Run `plait mcp add`."
    show(as_json, [_server_document(each) for each in found], text)


@mcp_commands.command("test")
@name_argument
@options.as_json
def test_server(name: str, as_json: bool) -> None:
    """Start or reach a server, and list its tools. A command runs here, unconfined."""
    from plait_host_agent.mcp.trying import try_server

    server = _servers().get(name)
    offer = run(try_server(server, Path.cwd()))
    missing = [tool for tool in server.tools or () if tool not in offer.tools]
    rows = [(tool, "yes" if server.allows(tool) else "no", headline(about)) for tool, about in offer.tools.items()]
    lines = [f"{name} ({offer.title}) has {counted(len(rows), 'tool')}."]
    lines += [table(("TOOL", "ALLOWED", "DESCRIPTION"), rows)] if rows else []
    if missing:
        lines.append(
            f"Its allowlist names what it lacks: {', '.join(missing)}. Run `plait mcp edit {name} --tool ...`."
        )
    tools = [{"name": t, "allowed": server.allows(t), "description": about} for t, about in offer.tools.items()]
    document = {"name": name, "ok": not missing, "server": offer.title, "tools": tools, "missing": missing}
    show(as_json, document, "\n".join(lines))
    sys.exit(1 if missing else 0)


@mcp_commands.command("remove")
@name_argument
@options.as_json
def remove_server(name: str, as_json: bool) -> None:
    """Forget a server and its keys."""
    _servers().remove(name)
    show(as_json, {"removed": name}, f"Removed the MCP server {name}.")


def _servers() -> Shelf[Server]:
    return server_shelf(Home.locate().host.root)


def _changed_server(
    old: Server,
    command: Words,
    url: str | None,
    env: Words,
    header: Words,
    secret: Words,
    secret_env: Words,
    key_stdin: bool,
    key_env: str | None,
    allow_http: bool,
    tools: Words,
    always: bool | None,
) -> Server:
    if (command and url) or not (command or url or old.command or old.url):
        raise invalid("A server needs either a command or a URL.", "End with `-- COMMAND...`, or give --url.")
    url = "" if command else read_secret("URL") if url == "-" else url or old.url
    if url and env:
        raise invalid("--env is for a command.", "Give a URL's headers with --header.")
    if not url and (header or key_stdin or key_env):
        raise invalid("--header and a key are for a URL.", "Give a command's variables with --env or --secret.")

    def named(name: str) -> str:
        if not (_HEADER if url else _VARIABLE).fullmatch(name):
            raise invalid(
                f"That is not the name of a {'header' if url else 'variable'}.", "See `plait mcp add --help`."
            )
        return name.title() if url else name

    typed = {}
    for name, equals, value in (each.partition("=") for each in (*env, *header)):
        if not equals:
            raise invalid("--env and --header take NAME=VALUE.", "For a secret, use --secret NAME.")
        typed[named(name)] = value
    hidden = {named(name): read_secret(name) for name in secret}
    hidden |= {named(name): copied(source or name) for name, _, source in (e.partition("=") for e in secret_env)}
    if key := given_key(key_stdin, key_env):
        hidden["Authorization"] = f"Bearer {key}"
    values = {**(old.headers if url else old.env), **typed, **hidden}
    if url and not all(value.isascii() and value.isprintable() and value == value.strip() for value in values.values()):
        raise invalid("A header's value must be printable ASCII, with no space at its ends.")
    plain = {*old.plain, *typed} - {*hidden}
    new = Server(
        old.name,
        command=() if url else command or old.command,
        env={} if url else values,
        url=url,
        headers=values if url else {},
        tools=tuple(dict.fromkeys(tools)) or old.tools,
        always=old.always if always is None else always,
        plain=tuple(name for name, value in values.items() if name in plain and not _looks_secret(name, value)),
    )
    if url and (url != old.url or typed or hidden):
        check_url(url, has_key=bool(new.secrets()), allow_http=allow_http)
    return new


def _looks_secret(name: str, value: str) -> bool:
    from plait_host_agent.harnesses.environment import is_secret

    has_password = re.search(r"://[^/]*:[^/]*@", value)
    return name in ("Authorization", "Cookie") or is_secret(name.replace("-", "_")) or bool(has_password)


def _save_server(server: Server, done: str, as_json: bool) -> None:
    _servers().save(server)
    given = "every agent" if server.always else "the agents that name it"
    show(as_json, _server_document(server), f"{done} the MCP server {server.name}, for {given}.")
    say(f"Try it with `plait mcp test {server.name}`.")


def _server_document(server: Server) -> dict[str, Any]:
    env, headers = (
        {name: value if name in server.plain else HIDDEN for name, value in values.items()}
        for values in (server.env, server.headers)
    )
    return {
        "name": server.name,
        "command": server.command,
        "env": env,
        "url": shown(server.url),
        "headers": headers,
        "tools": server.tools,
        "always": server.always,
    }
