"""Declaring OpenAI-compatible endpoints on this host."""

import sys
from dataclasses import asdict, replace
from typing import Any

import click

from plait.commands import options
from plait.commands.declaring import Words, given_key, key_options, name_argument, need_a_change, run, some, together
from plait.home import Home
from plait.output import say, show, table
from plait_host_agent.declared import Endpoint
from plait_host_agent.declared.addresses import check_url
from plait_host_agent.declared.shelves import Shelf, endpoint_shelf
from plait_proto.errors import PlaitError, invalid

_endpoint_options = together(
    click.option("--url", help="Its base URL, such as http://localhost:11434/v1."),
    click.option("--model", "models", multiple=True, help="A model to offer; repeatable. The first is the default."),
    key_options,
)


@click.group("endpoint")
def endpoint_commands() -> None:
    """Declare OpenAI-compatible APIs on this host. Each is then a harness, by way of OpenCode."""


@endpoint_commands.command("add")
@name_argument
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
@name_argument
@_endpoint_options
@click.option("--no-key", is_flag=True, help="Forget its key.")
@click.option("--refresh", is_flag=True, help="Ask it for its models again.")
@options.as_json
def edit_endpoint(name: str, no_key: bool, refresh: bool, as_json: bool, **given: Any) -> None:
    """Change an endpoint. What is not given stays; --model replaces the list."""
    old = _endpoints().get(name)
    need_a_change(no_key, refresh, *given.values())
    kept = replace(old, key="" if no_key else old.key, models=() if refresh else old.models)
    _save_endpoint(_changed_endpoint(kept, **given), "Changed", as_json)


@endpoint_commands.command("list")
@options.as_json
def list_endpoints(as_json: bool) -> None:
    """List this host's endpoints."""
    found = _endpoints().all()
    rows = [(each.name, each.url, "yes" if each.key else "no", some(each.models)) for each in found]
    text = table(("ENDPOINT", "URL", "KEY", "MODELS"), rows) if found else "No endpoints yet. Run `plait endpoint add`."
    show(as_json, [_endpoint_document(each) for each in found], text)


@endpoint_commands.command("test")
@name_argument
@click.option("--model", help="The model to try. Default: its first.")
@options.as_json
def test_endpoint(name: str, model: str | None, as_json: bool) -> None:
    """Ask a model to call a tool, as an agent must. It spends a few hundred tokens."""
    from plait_host_agent.declared.trying import try_model

    endpoint = _endpoints().get(name)
    try:
        trial = run(try_model(endpoint, model or endpoint.models[0]))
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
@name_argument
@options.as_json
def remove_endpoint(name: str, as_json: bool) -> None:
    """Forget an endpoint and its key."""
    _endpoints().remove(name)
    show(as_json, {"removed": name}, f"Removed the endpoint {name}.")


def _endpoints() -> Shelf[Endpoint]:
    return endpoint_shelf(Home.locate().host.root)


def _changed_endpoint(
    old: Endpoint, url: str | None, models: Words, key_stdin: bool, key_env: str | None, allow_http: bool
) -> Endpoint:
    if not all(model.strip() for model in models):
        raise invalid("A model's name is empty.")
    new = Endpoint(
        old.name,
        (url or old.url).rstrip("/").removesuffix("/chat/completions"),
        given_key(key_stdin, key_env) or old.key,
        tuple(dict.fromkeys(models)) or old.models,
    )
    if (new.url, new.key) != (old.url, old.key):
        check_url(new.url, has_key=bool(new.key), allow_http=allow_http)
    if "?" in new.url or "#" in new.url:
        raise invalid("An endpoint's URL cannot have a query.", "Give a key with --key-stdin or --key-env.")
    if new.models:
        return new
    from plait_host_agent.declared.trying import list_models

    if not (found := run(list_models(new))):
        raise PlaitError(f"{new.url} lists no models.", "Check the URL, load a model there, or name one with --model.")
    return replace(new, models=found)


def _save_endpoint(endpoint: Endpoint, done: str, as_json: bool) -> None:
    _endpoints().save(endpoint)
    text = f"{done} the endpoint {endpoint.name}, with {some(endpoint.models)}."
    show(as_json, _endpoint_document(endpoint), text)
    say(f"Try it with `plait endpoint test {endpoint.name}`, and use it with `--harness {endpoint.name}`.")


def _endpoint_document(endpoint: Endpoint) -> dict[str, Any]:
    return {"name": endpoint.name, "url": endpoint.url, "has_key": bool(endpoint.key), "models": endpoint.models}
