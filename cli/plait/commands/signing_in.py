"""Signing browsers in: links, OpenID Connect, a reverse proxy's URL, and the domain of previews."""

import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from plait.commands import options
from plait.commands.declaring import copied, read_secret
from plait.context import Context
from plait.home import Home
from plait.output import say, show
from plait_proto.errors import Kind, PlaitError, invalid, refused

if TYPE_CHECKING:
    from plait_coordinator.team.browsers import Browsers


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
    from plait_coordinator.team.browsers import origin

    if url is not None and remove:
        raise invalid("Give either a URL or --remove.")
    changes = {"public_url": None} if remove else {} if url is None else {"public_url": origin(url)}
    browsers = _browsers(**changes)
    if changes and browsers.provider:
        say(f"Give the provider this redirect URI: {_callback(browsers)}")
    show(as_json, {"public_url": browsers.public_url}, browsers.public_url or "No public URL is set.")


@click.command("preview-domain")
@click.argument("name", required=False, help="Such as previews.example.net, with :PORT unless that is 443.")
@click.option("--remove", is_flag=True, help="Go back to names under .localhost.")
@options.as_json
def preview_domain(name: str | None, remove: bool, as_json: bool) -> None:
    """Show or set the wildcard domain under which each preview has a name."""
    from plait_coordinator.team.browsers import domain

    if name is not None and remove:
        raise invalid("Give either a domain or --remove.")
    changes = {"preview_domain": None} if remove else {} if name is None else {"preview_domain": domain(name)}
    browsers = _browsers(**changes)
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
    from plait_coordinator.team.browsers import Provider, checked_url

    checked_url(issuer)
    _folder()  # before a secret is asked for
    secret = copied(secret_env) if secret_env else read_secret("client secret")
    if not all(text and text.isascii() and text.isprintable() for text in (client_id, secret)):
        raise invalid("A client's id and its secret are printable ASCII.", "Copy them again.")
    _describe(_browsers(provider=Provider(issuer=issuer, client_id=client_id, client_secret=secret)), as_json)


@sso_commands.command("show")
@options.as_json
def show_provider(as_json: bool) -> None:
    """Show the provider, and the redirect URI that it must know."""
    _describe(_browsers(), as_json)


@sso_commands.command("remove")
@options.as_json
def remove_provider(as_json: bool) -> None:
    """Forget the provider and its secret. Sessions go on until they expire or are revoked."""
    _describe(_browsers(provider=None), as_json)


def _describe(browsers: "Browsers", as_json: bool) -> None:
    provider, callback = browsers.provider, _callback(browsers)
    lines = [f"Issuer: {provider.issuer}", f"Client id: {provider.client_id}"] if provider else ["No provider is set."]
    document = {"provider": provider and provider.model_dump(exclude={"client_secret"}), "redirect_uri": callback}
    show(as_json, document, "\n".join([*lines, f"Redirect URI: {callback}"]))


def _callback(browsers: "Browsers") -> str:
    from plait_coordinator.settings import Settings
    from plait_coordinator.team.browsers import CALLBACK

    return browsers.url(Settings.load(_folder())) + CALLBACK


def _browsers(**changes: object) -> "Browsers":
    """Not through the API: whoever names the provider can sign in to every team, which no token should allow."""
    from plait_coordinator.settings import Settings
    from plait_coordinator.store.database import Database, DatabaseAway
    from plait_coordinator.team.browsers import FRESH_SECONDS, SharedBrowsers

    url = Settings.load(folder := _folder()).database_url(folder)
    try:
        with closing(Database(url, migrate=False)) as database:
            shared = SharedBrowsers(database)
            if not changes:
                return shared.known
            browsers = shared.change(**changes)
    except DatabaseAway as away:
        raise PlaitError(away.message, f"The database said: {away}", Kind.UNAVAILABLE) from None
    time.sleep(FRESH_SECONDS)
    return browsers


def _folder() -> Path:
    home = Home.locate()
    if home.joined or not home.sign_in:
        hint = "Run this on the coordinator's machine, with its PLAIT_HOME, after its first start."
        raise refused("This home has no coordinator.", hint)
    return home.coordinator
