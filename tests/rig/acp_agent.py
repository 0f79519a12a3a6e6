"""A small ACP agent with no model, on the protocol's own library. A prompt's last line says what it does.

With the argument `full` it advertises all that is optional; with `signed-out` it opens no session.
"""

import asyncio
import contextlib
import itertools
import os
import sys
from pathlib import Path

import acp
from acp import schema

FULL = "full" in sys.argv


class Agent:
    model = "small"
    spent = 0.0

    def on_connect(self, client):
        self.client, self.cancelled = client, asyncio.Event()

    async def initialize(self, protocol_version, **_):
        return acp.InitializeResponse(
            protocol_version=protocol_version,
            agent_capabilities=schema.AgentCapabilities(load_session=FULL),
            agent_info=schema.Implementation(name="scripted", version="3.1"),
        )

    async def new_session(self, mcp_servers=(), **_):
        if "signed-out" in sys.argv:
            raise acp.RequestError.auth_required()
        self.servers = [server.name for server in mcp_servers]
        return acp.NewSessionResponse(session_id="one", config_options=self.options())

    async def load_session(self, session_id, **_):
        if session_id != "one":
            raise acp.RequestError.resource_not_found()
        self.servers, self.spent = [], 0.25
        await self.say("Said long ago.")
        return acp.LoadSessionResponse(config_options=self.options())

    async def set_config_option(self, value, **_):
        if value not in ("small", "large"):
            raise acp.RequestError.invalid_params()
        self.model = value
        return schema.SetSessionConfigOptionResponse(config_options=self.options())

    async def cancel(self, **_):
        self.cancelled.set()

    async def prompt(self, prompt, **_):
        self.cancelled.clear()
        text = prompt[0].text
        match text.splitlines()[-1]:
            case "crash":
                sys.stderr.write("noise\n" * 100_000 + "out of cheese\n")
                sys.stderr.flush()
                os._exit(3)
            case "refuse":
                return acp.PromptResponse(stop_reason="refusal")
            case "say nothing":
                return acp.PromptResponse(stop_reason="end_turn")
            case "deploy":
                await self.deploy()
            case "work":
                for step in itertools.count():
                    call = {"tool_call_id": str(step), "title": "Working", "status": "in_progress"}
                    await self.update(schema.ToolCallStart(session_update="tool_call", **call))
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(0.05):
                            await self.cancelled.wait()
                        break
        if self.cancelled.is_set():
            return acp.PromptResponse(stop_reason="cancelled")
        await self.say(f"{self.model} with {self.servers} heard: {text}")
        cost = schema.Cost(amount=self.spent + 0.25, currency="USD")
        await self.update(schema.UsageUpdate(session_update="usage_update", used=1, size=9, cost=cost))
        return acp.PromptResponse(stop_reason="end_turn")

    async def deploy(self):
        kinds = ("allow_always", "allow_once", "reject_once")
        options = [schema.PermissionOption(option_id=f"my {kind}", name=kind, kind=kind) for kind in kinds]
        call = schema.ToolCallUpdate(tool_call_id="1", title="Deploy", kind="execute", raw_input={"command": "make up"})
        answer = await self.client.request_permission(session_id="one", tool_call=call, options=options)
        Path("chosen").write_text(answer.outcome.option_id)

    def options(self):
        choices = [schema.SessionConfigSelectOption(value=name, name=name) for name in ("small", "large")]
        option = schema.SessionConfigOptionSelect(
            id="brain", name="Brain", category="model", type="select", current_value=self.model, options=choices
        )
        return [option] if FULL else None

    async def say(self, text):
        content = schema.TextContentBlock(type="text", text=text)
        await self.update(schema.AgentMessageChunk(session_update="agent_message_chunk", content=content))

    async def update(self, update):
        await self.client.session_update(session_id="one", update=update)


asyncio.run(acp.run_agent(Agent()))
