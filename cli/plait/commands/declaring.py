"""What this machine's host is given by command: model endpoints and MCP servers. No coordinator is needed."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Coroutine
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

import click

from plait.commands import options
from plait.home import Home
from plait.output import headline, say, show, table
from plait_host_agent.declared import Endpoint, Server
from plait_host_agent.declared.addresses import check_url
from plait_host_agent.declared.kinds import HIDDEN, shown
from plait_host_agent.declared.shelves import Shelf, endpoint_shelf, server_shelf
from plait_proto.errors import PlaitError, invalid
from plait_proto.words import counted

T = TypeVar("T")
Words = tuple[str, ...]

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_HEADER = re.compile(r"[A-Za-z0-9_.-]+")


def _all(*decorators: Callable[[Any], Any]) -> Callable[[T], T]:
    def decorate(command: T) -> T:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


_name = click.argument("name")
_key = _all(
    click.option("--key-stdin", is_flag=True, help="Read its key from stdin. At a terminal, what you type is hidden."),
    click.option("--key-env", metavar="VARIABLE", help="Copy its key from this variable, now."),
    click.option("--allow-http", is_flag=True, help="Let the key travel unencrypted to another machine."),
)
_endpoint_options = _all(
    click.option("--url", help="Its base URL, such as http://localhost:11434/v1."),
    click.option("--model", "models", multiple=True, help="A model to offer; repeatable. The first is the default."),
    _key,
)
_server_options = _all(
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
    _key,
    click.option("--tool", "tools", multiple=True, help="Allow only this tool; repeatable. Default: all."),
    click.option("--always/--no-always", default=None, help="Give it to every agent, not only those that name it."),
)


@click.group("endpoint")
def endpoint_commands() -> None:
    """Declare OpenAI-compatible APIs on this host. Each is then a harness, by way of OpenCode."""


@click.group("mcp")
def mcp_commands() -> None:
    """Declare MCP servers on this host, for the agents of any coding tool."""


@endpoint_commands.command("add")
@_name
@_endpoint_options
@options.as_json
def add_endpoint(name: str, as_json: bool, **given: Any) -> None:
    """Declare an endpoint. Without --model, it is asked for its models."""
    from plait_host_agent.config import load

    _endpoints().check_free(name)
    if name in load(config := Home.locate().config).harnesses:
        raise invalid(f"{config} has a harness named {name} already.", "Choose another name.")
    if not given["url"]:
        raise invalid("An endpoint needs a URL.", "Give one with --url, such as http://localhost:11434/v1.")
    _save_endpoint(_changed_endpoint(Endpoint(name, ""), **given), "Added", as_json)


@endpoint_commands.command("edit")
@_name
@_endpoint_options
@click.option("--no-key", is_flag=True, help="Forget its key.")
@click.option("--refresh", is_flag=True, help="Ask it for its models again.")
@options.as_json
def edit_endpoint(name: str, no_key: bool, refresh: bool, as_json: bool, **given: Any) -> None:
    """Change an endpoint. What is not given stays; --model replaces the list."""
    old = _endpoints().get(name)
    _need_a_change(no_key, refresh, *given.values())
    kept = replace(old, key="" if no_key else old.key, models=() if refresh else old.models)
    _save_endpoint(_changed_endpoint(kept, **given), "Changed", as_json)


@endpoint_commands.command("list")
@options.as_json
def list_endpoints(as_json: bool) -> None:
    """List this host's endpoints."""
    found = _endpoints().all()
    rows = [(each.name, each.url, "yes" if each.key else "no", _some(each.models)) for each in found]
    text = table(("ENDPOINT", "URL", "KEY", "MODELS"), rows) if found else "No endpoints yet. Run `plait endpoint add`."
    show(as_json, [_endpoint_document(each) for each in found], text)


@endpoint_commands.command("test")
@_name
@click.option("--model", help="The model to try. Default: its first.")
@options.as_json
def test_endpoint(name: str, model: str | None, as_json: bool) -> None:
    """Ask a model to call a tool, as an agent must. It spends a few hundred tokens."""
    from plait_host_agent.declared.trying import try_model

    endpoint = _endpoints().get(name)
    try:
        trial = _run(try_model(endpoint, model or endpoint.models[0]))
    except PlaitError as error:
        raise PlaitError(error.message, f"{error.hint}\nTo change it: plait endpoint edit {name}", error.kind) from None
    text = f"{name} works: {trial.model} answered in {trial.seconds:g} s, and makes tool calls."
    if not trial.calls_tools:
        text = (
            f"{name}: {trial.model} answered in {trial.seconds:g} s but made no tool call, as an agent must.\n"
            "Choose a model that is trained for tools, and turn them on in its server "
            "(llama.cpp: --jinja; vLLM: --enable-auto-tool-choice)."
        ) + (trial.detail and f"\nOffered a tool, it said: {trial.detail}")
    show(as_json, {"name": name, "ok": trial.calls_tools, **asdict(trial)}, text)
    sys.exit(0 if trial.calls_tools else 1)


@endpoint_commands.command("remove")
@_name
@options.as_json
def remove_endpoint(name: str, as_json: bool) -> None:
    """Forget an endpoint and its key."""
    _endpoints().remove(name)
    show(as_json, {"removed": name}, f"Removed the endpoint {name}.")


@mcp_commands.command("add")
@_name
@_server_options
@options.as_json
def add_server(name: str, as_json: bool, **given: Any) -> None:
    """Declare a server: `plait mcp add NAME -- COMMAND...`, or `plait mcp add NAME --url URL`."""
    _servers().check_free(name)
    _save_server(_changed_server(Server(name), **given), "Added", as_json)


@mcp_commands.command("edit")
@_name
@_server_options
@click.option("--unset", multiple=True, metavar="NAME", help="Forget a variable or a header; repeatable.")
@click.option("--all-tools", is_flag=True, help="Drop the allowlist.")
@options.as_json
def edit_server(name: str, unset: Words, all_tools: bool, as_json: bool, **given: Any) -> None:
    """Change a server. What is not given stays; --tool replaces the allowlist."""
    old = _servers().get(name)
    _need_a_change(unset, all_tools, given["always"] is not None, *given.values())
    env, headers = dict(old.env), dict(old.headers)
    for each in unset:
        if env.pop(each, None) is None and headers.pop(each.title(), None) is None:
            raise invalid(f"{name} has no such variable or header.", f"It has: {_some((*env, *headers)) or 'none'}.")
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
            "all" if each.tools is None else _some(each.tools),
            ", ".join((*each.env, *each.headers)),
            shown(each.url) or shlex.join(each.command),
        )
        for each in found
    ]
    header = ("SERVER", "GIVEN", "TOOLS", "SETTINGS", "COMMAND OR URL")
    text = table(header, rows) if found else "No MCP servers yet. Run `plait mcp add`."
    show(as_json, [_server_document(each) for each in found], text)


@mcp_commands.command("test")
@_name
@options.as_json
def test_server(name: str, as_json: bool) -> None:
    """Start or reach a server, and list its tools. A command runs here, unconfined."""
    from plait_host_agent.mcp.trying import try_server

    server = _servers().get(name)
    offer = _run(try_server(server, Path.cwd()))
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
@_name
@options.as_json
def remove_server(name: str, as_json: bool) -> None:
    """Forget a server and its keys."""
    _servers().remove(name)
    show(as_json, {"removed": name}, f"Removed the MCP server {name}.")


def _endpoints() -> Shelf[Endpoint]:
    return endpoint_shelf(Home.locate().host.root)


def _servers() -> Shelf[Server]:
    return server_shelf(Home.locate().host.root)


def _changed_endpoint(
    old: Endpoint, url: str | None, models: Words, key_stdin: bool, key_env: str | None, allow_http: bool
) -> Endpoint:
    if not all(model.strip() for model in models):
        raise invalid("A model's name is empty.")
    new = Endpoint(
        old.name,
        (url or old.url).rstrip("/").removesuffix("/chat/completions"),
        _given_key(key_stdin, key_env) or old.key,
        tuple(dict.fromkeys(models)) or old.models,
    )
    if (new.url, new.key) != (old.url, old.key):
        check_url(new.url, has_key=bool(new.key), allow_http=allow_http)
    if "?" in new.url or "#" in new.url:
        raise invalid("An endpoint's URL cannot have a query.", "Give a key with --key-stdin or --key-env.")
    if new.models:
        return new
    from plait_host_agent.declared.trying import list_models

    if not (found := _run(list_models(new))):
        raise PlaitError(f"{new.url} lists no models.", "Check the URL, load a model there, or name one with --model.")
    return replace(new, models=found)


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
    url = "" if command else _read("URL") if url == "-" else url or old.url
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
    hidden = {named(name): _read(name) for name in secret}
    hidden |= {named(name): _copied(source or name) for name, _, source in (e.partition("=") for e in secret_env)}
    if key := _given_key(key_stdin, key_env):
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


def _save_endpoint(endpoint: Endpoint, done: str, as_json: bool) -> None:
    _endpoints().save(endpoint)
    text = f"{done} the endpoint {endpoint.name}, with {_some(endpoint.models)}."
    show(as_json, _endpoint_document(endpoint), text)
    say(f"Try it with `plait endpoint test {endpoint.name}`, and use it with `--harness {endpoint.name}`.")


def _save_server(server: Server, done: str, as_json: bool) -> None:
    _servers().save(server)
    given = "every agent" if server.always else "the agents that name it"
    show(as_json, _server_document(server), f"{done} the MCP server {server.name}, for {given}.")
    say(f"Try it with `plait mcp test {server.name}`.")


def _endpoint_document(endpoint: Endpoint) -> dict[str, Any]:
    return {"name": endpoint.name, "url": endpoint.url, "has_key": bool(endpoint.key), "models": endpoint.models}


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


def _given_key(from_stdin: bool, variable: str | None) -> str:
    if from_stdin and variable:
        raise invalid("Give either --key-stdin or --key-env.")
    key = _read("key") if from_stdin else _copied(variable) if variable else ""
    if not (key.isascii() and key.isprintable()):
        raise invalid("The key holds characters that no key has.", "Copy it again.")
    return key


def _read(what: str) -> str:
    value = click.prompt(f"The {what}", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()
    if not value.strip():
        raise invalid(f"Stdin held no {what}.", "Pipe in one line for each secret, or name a variable instead.")
    return str(value).strip()


def _copied(variable: str) -> str:
    # Its name is not repeated: it is often the key itself, given by mistake.
    if not (value := os.environ.get(variable, "").strip()):
        raise invalid("The variable to copy a key from is not set.", "Export it, and give its name without a `$`.")
    return value


def _need_a_change(*given: object) -> None:
    if not any(given):
        raise invalid("Nothing to change was given.", "See --help for what can be.")


def _some(names: Words) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def _run(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    return asyncio.run(work)
