"""Signing browsers in: links, OpenID Connect, a reverse proxy's URL, and the domain of previews."""

from pathlib import Path

import click

from plait.commands import options
from plait.commands.declaring import copied, read_secret
from plait.context import Context
from plait.home import Home
from plait.output import say, show
from plait_proto.errors import invalid, refused


@click.command("sign-in")
@click.option("--member", metavar="NAME", help="For another member, such as one with no machine. For admins.")
@options.as_json
def sign_in(member: str | None, as_json: bool) -> None:
    """Print a link that signs one browser in."""
    link = Context(host=False).sign_in_link(member)
    say(f"This signs one browser in as {link['member']}, within {link['expires_in'] // 60} minutes.")
    if link["loopback"] and member:
        say("It opens only on this machine. For others, first run `plait up --address NAME` or `plait public-url URL`.")
    show(as_json, link, link["url"])


@click.command("public-url")
@click.argument("url", required=False, help="Such as https://plait.example.com.")
@click.option("--remove", is_flag=True, help="Go back to the coordinator's own address.")
@options.as_json
def public_url(url: str | None, remove: bool, as_json: bool) -> None:
    """Show or set the URL at which browsers reach the coordinator through a reverse proxy."""
    from plait_coordinator.team.browsers import Browsers, origin

    if url is not None and remove:
        raise invalid("Give either a URL or --remove.")
    browsers = Browsers.load(folder := _folder())
    if url is not None or remove:
        browsers.public_url = None if url is None else origin(url)
        browsers.save(folder)
        if browsers.provider:
            say(f"Give the provider this redirect URI: {_callback(folder)}")
    show(as_json, {"public_url": browsers.public_url}, browsers.public_url or "No public URL is set.")


@click.command("preview-domain")
@click.argument("name", required=False, help="Such as previews.example.net, with :PORT unless that is 443.")
@click.option("--remove", is_flag=True, help="Go back to names under .localhost.")
@options.as_json
def preview_domain(name: str | None, remove: bool, as_json: bool) -> None:
    """Show or set the wildcard domain under which each preview has a name."""
    from plait_coordinator.team.browsers import Browsers, domain

    if name is not None and remove:
        raise invalid("Give either a domain or --remove.")
    browsers = Browsers.load(folder := _folder())
    if name is not None or remove:
        browsers.preview_domain = None if name is None else domain(name)
        browsers.save(folder)
    if name is not None:
        say("Without a reverse proxy in front, restart the coordinator, so that its certificate has these names.")
    show(as_json, {"preview_domain": browsers.preview_domain}, browsers.preview_domain or "No preview domain is set.")


@click.group("sso")
def sso_commands() -> None:
    """Let members sign in with OpenID Connect. Run these in the coordinator's own home."""


@sso_commands.command("set")
@click.argument("issuer", help="The provider's issuer URL, exactly as it states it.")
@click.option("--client-id", required=True, metavar="ID")
@click.option("--secret-env", metavar="VARIABLE", help="Copy the client secret from this variable. Default: stdin.")
@options.as_json
def set_provider(issuer: str, client_id: str, secret_env: str | None, as_json: bool) -> None:
    """Name the provider. The client secret is read from stdin; at a terminal, what you type is hidden."""
    from plait_coordinator.team.browsers import Browsers, Provider, checked_url

    checked_url(issuer)
    browsers = Browsers.load(folder := _folder())
    secret = copied(secret_env) if secret_env else read_secret("client secret")
    if not all(text and text.isascii() and text.isprintable() for text in (client_id, secret)):
        raise invalid("A client's id and its secret are printable ASCII.", "Copy them again.")
    browsers.provider = Provider(issuer=issuer, client_id=client_id, client_secret=secret)
    browsers.save(folder)
    _describe(folder, as_json)


@sso_commands.command("show")
@options.as_json
def show_provider(as_json: bool) -> None:
    """Show the provider, and the redirect URI that it must know."""
    _describe(_folder(), as_json)


@sso_commands.command("remove")
@options.as_json
def remove_provider(as_json: bool) -> None:
    """Forget the provider and its secret. Sessions go on until they expire or are revoked."""
    from plait_coordinator.team.browsers import Browsers

    Browsers.load(folder := _folder()).model_copy(update={"provider": None}).save(folder)
    _describe(folder, as_json)


def _describe(folder: Path, as_json: bool) -> None:
    from plait_coordinator.team.browsers import Browsers

    provider, callback = Browsers.load(folder).provider, _callback(folder)
    lines = [f"Issuer: {provider.issuer}", f"Client id: {provider.client_id}"] if provider else ["No provider is set."]
    document = {"provider": provider and provider.model_dump(exclude={"client_secret"}), "redirect_uri": callback}
    show(as_json, document, "\n".join([*lines, f"Redirect URI: {callback}"]))


def _callback(folder: Path) -> str:
    from plait_coordinator.settings import Settings
    from plait_coordinator.team.browsers import CALLBACK, Browsers

    return Browsers.load(folder).url(Settings.load(folder)) + CALLBACK


def _folder() -> Path:
    home = Home.locate()
    if home.joined or not home.sign_in:
        hint = "Run this on the coordinator's machine, with its PLAIT_HOME, after its first start."
        raise refused("This home has no coordinator.", hint)
    return home.coordinator
