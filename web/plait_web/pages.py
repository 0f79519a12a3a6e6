"""The sign-in page, and what its buttons do."""

import asyncio
from base64 import b64encode
from collections.abc import Callable, Coroutine
from hashlib import sha256
from html import escape
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from fastapi import APIRouter, Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from fastapi.routing import APIRoute

from plait_coordinator.team.browsers import CALLBACK, PAGE, Provider
from plait_coordinator.team.sign_in import SESSION_LIFE
from plait_proto.errors import Kind, PlaitError
from plait_web.errors import status_of
from plait_web.site import Site

_SSO, _OUT = f"{PAGE}/sso", f"{PAGE}/out"
_FLOW_SECONDS = 600
_STYLE = """
:root { color-scheme: light dark; font: 1rem/1.5 system-ui, sans-serif }
main { max-width: 30rem; margin: 20vh auto; padding: 0 1rem; overflow-wrap: anywhere }
button { font: inherit; padding: .5rem 1.4rem; border: 0; border-radius: 7px; background: #0b6b63; color: #fff }
a { color: light-dark(#0b6b63, #5fd3c4) }
"""
# A person has to press the button: some scanners of mail run a page's script.
_SCRIPT = """
(onhashchange = () => {
  const form = document.forms.link;
  if (!form || !location.hash) return;
  form.secret.value = location.hash.slice(1);
  form.hidden = false;
  document.getElementById("without-link").hidden = true;
  history.replaceState(null, "", location.pathname);
})();
"""
_POLICY = (
    "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; form-action 'self'; base-uri 'none';"
    " frame-ancestors 'none'"
).format(*(b64encode(sha256(text.encode()).digest()).decode() for text in (_STYLE, _SCRIPT)))


class _ForPeople(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def explaining(request: Request) -> Response:
            try:
                return await handle(request)
            except PlaitError as error:
                words = _html('<p role="alert">{}</p><p>{}</p>', error.message, error.hint)
                return _page(words + _html('<a href="{}">Back to sign-in</a>', PAGE), status_of(error))

        return explaining


async def _site(request: Request) -> Any:
    return request.scope["site"]


Here = Annotated[Site, Depends(_site)]
router = APIRouter(route_class=_ForPeople, include_in_schema=False)


@router.get(PAGE)
def show(site: Here) -> Response:
    if member := site.request.scope["member"]:
        team = site.coordinator.desk(member).members.team()
        body = _html("<p>You are signed in as <b>{}</b>, {} in the team {}.</p>", member.name, member.role, team.name)
        body += '<p><a href="/">Open the dashboard</a></p>'
        body += _html('<form method="post" action="{}"><button>Sign out</button></form>', _OUT)
    else:
        body = "<p>To sign in, get a link with <code>plait sign-in</code>, or from an admin of your team.</p>"
        if provider := site.browsers.provider:
            body += _html('<a href="{}">Sign in with {}</a>', site.url + _SSO, urlsplit(provider.issuer).netloc)
    form = _html(
        '<form name="link" method="post" action="{}" hidden><input type="hidden" name="secret">'
        "<p>This link signs this browser in, once.</p><button>Sign in</button></form>",
        PAGE,
    )
    return _page(f'<div id="without-link">{body}</div>{form}')


@router.post(PAGE)
async def use_link(site: Here, request: Request) -> Response:
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    session = await asyncio.to_thread(site.coordinator.sign_in.by_link, form.get("secret", ""))
    return await _with_session(site, RedirectResponse("/", 303), session)


@router.post(_OUT)
async def sign_out(site: Here) -> Response:
    # The dashboard keeps what was typed, which can be code.
    return await _with_session(site, RedirectResponse(PAGE, 303, {"Clear-Site-Data": '"storage"'}), "")


@router.get(_SSO)
async def begin_sso(site: Here, team: str = "") -> Response:
    provider = _provider(site)
    from plait_web import oidc

    url, flow = await oidc.begin(provider, site.url + CALLBACK)
    response = RedirectResponse(url, 303)
    # Lax, since the way back starts at the provider's site.
    site.set_cookie(response, "flow", urlencode({**flow, "team": team[:80]}), _FLOW_SECONDS, "lax")
    return response


@router.get(CALLBACK)
async def finish_sso(site: Here) -> Response:
    provider, flow = _provider(site), dict(parse_qsl(site.cookie("flow")))
    from plait_web import oidc

    account = await oidc.finish(provider, site.url + CALLBACK, flow, site.request.query_params)
    outcome = await asyncio.to_thread(site.coordinator.sign_in.by_account, account, flow.get("team", ""))
    if isinstance(outcome, list):
        teams = "".join(_html('<li><a href="{}?team={}">{}</a></li>', _SSO, team.id, team.name) for team in outcome)
        response = _page(_html("<p>{} is in several teams. Choose one:</p>", account.email) + f"<ul>{teams}</ul>")
    else:
        # A redirect would still count as coming from the provider, and so go without the session.
        response = await _with_session(site, _page('<a href="/">Continue</a>'), outcome)
        response.headers["Refresh"] = "0; url=/"
    site.set_cookie(response, "flow", "", 0)
    return response


def _provider(site: Site) -> Provider:
    if not site.browsers.provider:
        hint = "Ask for a sign-in link, or have the operator run `plait sso set`."
        raise PlaitError("This coordinator has no OpenID Connect provider.", hint, Kind.NOT_FOUND)
    return site.browsers.provider


async def _with_session(site: Site, response: Response, session: str) -> Response:
    """In place of the one that the browser had."""
    if before := site.cookie("session"):
        await asyncio.to_thread(site.coordinator.sign_in.end, before)
    site.set_cookie(response, "session", session, SESSION_LIFE.total_seconds() if session else 0)
    return response


def _html(markup: str, *texts: str) -> str:
    return markup.format(*map(escape, texts))


def _page(body: str, status: int = 200) -> Response:
    return HTMLResponse(
        '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>Plait</title>'
        f"<style>{_STYLE}</style><main><h1>Plait</h1>{body}</main><script>{_SCRIPT}</script></html>",
        status,
        {"Content-Security-Policy": _POLICY},
    )
