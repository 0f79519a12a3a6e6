"""OpenID Connect's authorization code flow. Imported at its first use, since Authlib is slow to load."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth

from plait_coordinator.team.browsers import Provider
from plait_coordinator.team.sign_in import Account
from plait_proto.errors import Kind, PlaitError, forbidden

_KEPT = "state", "nonce", "code_verifier"


async def begin(provider: Provider, callback: str) -> tuple[str, dict[str, str]]:
    """Where to send the browser, and what it must bring back."""
    with _asking(provider):
        client = _client(provider)
        if (stated := (await client.load_server_metadata())["issuer"]) != provider.issuer:
            raise ValueError(f"it calls itself {stated}")
        started = await client.create_authorization_url(callback)
        return started["url"], {key: started[key] for key in _KEPT}


async def finish(provider: Provider, callback: str, flow: Mapping[str, str], answer: Mapping[str, str]) -> Account:
    if not all(map(flow.get, _KEPT)) or answer.get("state") != flow["state"]:
        raise PlaitError("This sign-in has expired, or began in another browser.", "Start again.", Kind.UNAUTHORIZED)
    if "code" not in answer:
        raise forbidden(f"The provider did not sign you in: {answer.get('error', 'no reason given')[:100]}.")
    with _asking(provider):
        client = _client(provider)
        token = await client.fetch_access_token(callback, code=answer["code"], code_verifier=flow["code_verifier"])
        issued_by = {"iss": {"essential": True, "value": provider.issuer}}
        claims = token["userinfo"] = await client.parse_id_token(token, flow["nonce"], issued_by)
        if not claims:
            raise ValueError("it gave no ID token")
        if "email_verified" not in claims and "userinfo_endpoint" in client.server_metadata:
            claims = await client.userinfo(token=token)
    email = claims.get("email")
    if not (isinstance(email, str) and email and claims.get("email_verified") in (True, "true")):
        raise forbidden("The provider has not verified your address.", "Verify it there, or ask for a sign-in link.")
    # Lowering can turn other letters into ASCII ones, and so one person's address into another's.
    return Account(provider.issuer, claims["sub"], email.lower() if email.isascii() else email)


@lru_cache(1)
def _client(provider: Provider) -> Any:
    """It keeps the provider's description and keys."""
    return OAuth().register(
        "provider",
        client_id=provider.client_id,
        client_secret=provider.client_secret,
        server_metadata_url=f"{provider.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "timeout": 10},
    )


@contextmanager
def _asking(provider: Provider) -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, httpx2.HTTPError, ValueError, KeyError, RuntimeError) as error:
        _client.cache_clear()
        message = f"Signing in with {provider.issuer} failed: {str(error)[:200] or type(error).__name__}."
        hint = "Try again. If it keeps failing, the coordinator's operator can check `plait sso show`."
        raise PlaitError(message, hint, Kind.UNAVAILABLE) from None
