"""Trying an endpoint as a coding tool would use it, and naming what is wrong with it."""

import asyncio
import json
import time
from dataclasses import dataclass, replace
from typing import Any

import httpx2

from plait_host_agent.declared.kinds import Endpoint, without
from plait_host_agent.declared.reaching import client, unreachable
from plait_proto.documents import suggest
from plait_proto.errors import Kind, PlaitError

LIST_SECONDS = 20.0
CHAT_SECONDS = 180.0  # A local server may first have to load the model.

_CALL_A_TOOL = {
    "messages": [{"role": "user", "content": "Call the tool read_file with the path README.md."}],
    "tools": [
        {
            "type": "function",
            "function": {
                "name": "read_file",
                "description": "Read a file.",
                "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
            },
        }
    ],
}


@dataclass(frozen=True)
class Trial:
    model: str
    seconds: float
    calls_tools: bool
    detail: str  # Why the endpoint refused tools, if it did.


@dataclass(frozen=True)
class _Answer:
    status: int
    body: Any  # None unless it is JSON.
    words: str

    def at(self, *path: str | int) -> Any:
        found = self.body
        try:
            for step in path:
                found = found[step]
        except (LookupError, TypeError):
            return None
        return found


async def list_models(endpoint: Endpoint) -> tuple[str, ...]:
    """Empty if it has no such list, which some that work well lack."""
    if (models := _ids(await _request(endpoint, "models"))) is not None:
        return models
    await _check_v1(endpoint)
    return ()


async def try_model(endpoint: Endpoint, model: str) -> Trial:
    """Spends a few hundred tokens."""
    offered = await list_models(endpoint)
    started = time.monotonic()
    answer = with_tools = await _chat(endpoint, model, _CALL_A_TOOL)
    if answer.status in (400, 422, 500, 501) or (answer.status == 404 and "tool" in answer.words.lower()):
        answer = await _chat(endpoint, model, {"messages": [{"role": "user", "content": "Say hello."}]})
    if answer.at("choices", 0, "message") is None:
        raise await _failure(endpoint, model, offered, answer)
    called = answer.at("choices", 0, "message", "tool_calls", 0, "function", "name") == "read_file"
    return Trial(model, round(time.monotonic() - started, 1), called, "" if answer is with_tools else with_tools.words)


async def _chat(endpoint: Endpoint, model: str, body: dict[str, Any]) -> _Answer:
    answer = await _request(endpoint, "chat/completions", {"model": model, **body, "max_tokens": 1024})
    # OpenAI's reasoning models take only the newer name, which many other servers do not know.
    if answer.status == 400 and "max_completion_tokens" in answer.words:
        return await _request(endpoint, "chat/completions", {"model": model, **body, "max_completion_tokens": 1024})
    return answer


async def _failure(endpoint: Endpoint, model: str, offered: tuple[str, ...], answer: _Answer) -> PlaitError:
    said = f"It answered {answer.status}: {answer.words}"
    if answer.status == 402:
        return PlaitError("The endpoint's account is out of credit.", f"Add credit. {said}")
    if answer.status == 429:
        return PlaitError("The endpoint is limiting requests.", f"Try again later. {said}")
    if answer.status < 500 and model not in offered and (offered or "model" in answer.words.lower()):
        choices = suggest(model, offered if len(offered) <= 20 else _like(model, offered))
        return PlaitError(f"The endpoint has no model named {model!r}.", f"{choices or said} Name one with --model.")
    if answer.status in (200, 404, 405):
        await _check_v1(endpoint)
        return PlaitError(
            f"{endpoint.url} is not an OpenAI-compatible API.",
            "Give --url the address that /chat/completions is added to. Most end in /v1.",
        )
    return PlaitError(f"The endpoint could not run {model}.", said)


def _like(model: str, offered: tuple[str, ...]) -> list[str]:
    from difflib import get_close_matches

    return get_close_matches(model, offered, n=10, cutoff=0)


async def _check_v1(endpoint: Endpoint) -> None:
    if endpoint.url.endswith("/v1"):
        return
    longer = replace(endpoint, url=f"{endpoint.url}/v1")
    answer = await _send(longer, "models")
    if answer.status == 401 or _ids(answer) is not None:
        raise PlaitError("The URL lacks /v1.", f"Use --url {longer.url}")


def _ids(answer: _Answer) -> tuple[str, ...] | None:
    models = answer.body if isinstance(answer.body, list) else answer.at("data")
    if answer.status != 200 or not isinstance(models, list):
        return None
    return tuple(model["id"] for model in models if isinstance(model, dict) and isinstance(model.get("id"), str))


async def _request(endpoint: Endpoint, path: str, body: dict[str, Any] | None = None) -> _Answer:
    answer = await _send(endpoint, path, body)
    if answer.status in (401, 403):
        message = "The endpoint refused the key." if endpoint.key else "The endpoint needs a key."
        hint = f"Give a valid one with --key-stdin or --key-env. It answered {answer.status}: {answer.words}"
        raise PlaitError(message, hint, Kind.UNAUTHORIZED)
    return answer


async def _send(endpoint: Endpoint, path: str, body: dict[str, Any] | None = None) -> _Answer:
    seconds = CHAT_SECONDS if body else LIST_SECONDS
    headers = {"Authorization": f"Bearer {endpoint.key}"} if endpoint.key else {}
    try:
        async with asyncio.timeout(seconds), client(endpoint.url, headers) as http:
            response = await http.request("POST" if body else "GET", f"{endpoint.url}/{path}", json=body)
    except TimeoutError:
        raise PlaitError(f"The endpoint did not answer in {seconds:g} seconds.", "Look at its server's log.") from None
    except (httpx2.RequestError, httpx2.InvalidURL) as error:
        raise unreachable(endpoint.url, error) from None
    if moved := response.next_request and str(response.next_request.url):
        if moved.endswith(f"/{path}"):
            raise PlaitError("The endpoint has moved.", f"If you trust it, use --url {moved.removesuffix(f'/{path}')}")
        return _Answer(404, None, "")
    try:
        answer = _Answer(response.status_code, json.loads(response.content), "")
    except (ValueError, RecursionError):
        answer = _Answer(response.status_code, None, "")
    words = answer.at("error", "message") or answer.at("error") or answer.at("message") or response.text
    return replace(answer, words=" ".join(without(endpoint.secrets(), str(words)).split())[:300])
