"""Trying a declared server by the way that an agent's calls take, but unconfined."""

import asyncio
import itertools
import os
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from plait_host_agent.declared import Server
from plait_host_agent.harnesses.base import Task
from plait_host_agent.harnesses.streams import Message
from plait_host_agent.mcp import backends
from plait_host_agent.mcp.messages import INITIALIZED, VERSIONS, answered, part, request
from plait_host_agent.mcp.relay import Relay
from plait_proto.errors import PlaitError
from plait_proto.ids import new_id

LIST_SECONDS = 30.0


@dataclass(frozen=True)
class Offer:
    title: str
    tools: dict[str, str]  # Every tool, allowed or not, with its description.


async def try_server(server: Server, folder: Path) -> Offer:
    """A command runs in `folder`."""
    answers: asyncio.Queue[Message] = asyncio.Queue()
    relay = Relay(replace(server, tools=None), answers.put_nowait, lambda _: None)
    ids = itertools.count(1)

    async def call(method: str, params: Message) -> Message:
        relay.send(request(id := next(ids), method, params))
        while answered(answer := await answers.get()) != id:
            pass
        if "error" in answer:
            fault = relay.failure or PlaitError(f"It refused {method}: {part(answer, 'error').get('message')}")
            raise PlaitError(f"The MCP server {server.name} failed. {fault.message}", fault.hint)
        return part(answer, "result")

    with TemporaryDirectory(prefix="plait-mcp-") as temp:
        task = Task(new_id("mcp-test-"), "test", 1, "", Path(os.devnull), folder, Path(temp), writer=False)
        async with relay.serving(partial(backends.serve, server, task)):
            client = {"name": "plait", "version": version("plait")}
            about = await call(
                "initialize", {"protocolVersion": VERSIONS[-1], "capabilities": {}, "clientInfo": client}
            )
            relay.send(INITIALIZED)
            tools: dict[str, str] = {}
            page: Message | None = {} if "tools" in part(about, "capabilities") else None
            try:
                async with asyncio.timeout(LIST_SECONDS):
                    while page is not None:
                        listed = await call("tools/list", page)
                        tools |= {
                            str(t.get("name")): str(t.get("description") or "") for t in listed.get("tools") or ()
                        }
                        page = {"cursor": cursor} if (cursor := listed.get("nextCursor")) else None
            except TimeoutError:
                raise PlaitError(f"{server.name} did not list its tools in {LIST_SECONDS:g} seconds.") from None
    info = part(about, "serverInfo")
    return Offer(f"{info.get('name', server.name)} {info.get('version', '')}".strip(), tools)
