"""Gemini CLI, and Google's API."""

import json
import re

from plait_host_agent.harnesses.acp import Gemini
from tests.rig import tools
from tests.rig.model import INPUT_TOKENS, OUTPUT_TOKENS, Call, HttpError, Request, Response, Text, Think, Tool, events
from tests.rig.repos import write

VERSION = "0.72.0"
MODEL = "gemini-3.1-pro-preview"
OUT_OF_CREDIT = HttpError(402, "Your prepayment credits are depleted.", "RESOURCE_EXHAUSTED")

harness = Gemini


def program():
    tools.node()
    return tools.npm_package("@google/gemini-cli", VERSION) / "@google/gemini-cli/bundle/gemini.js"


def settings(model, home, servers=()):
    own = {
        "model": {"name": "gemini-2.5-pro"},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "mcpServers": {server.name: {"command": server.command[0], "args": server.command[1:]} for server in servers},
    }
    write(home, {".gemini/settings.json": json.dumps(own)})
    env = {"HOME": str(home), "GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": model.url}
    return {"command": [str(tools.node()), str(program())], "env": env}


class Google:
    def parse(self, path, body):
        if not (found := re.fullmatch(r"/v1beta/models/(.+):(streamG|g)enerateContent", path)):
            return None
        texts = (part.get("text", "") for content in body["contents"] for part in content["parts"])
        prompt = next((text for text in texts if not text.startswith("<session_context>")), "")
        fresh = all(content.get("role") != "model" for content in body["contents"])
        offers_tools = any(tool.get("functionDeclarations") for tool in body.get("tools", ()))
        return Request(body, found[1], prompt, fresh, offers_tools, path)

    def reply(self, request, steps):
        usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
        chunks = [{"candidates": [{"content": {"role": "model", "parts": [_part(step)]}}]} for step in steps]
        chunks[-1]["candidates"][0]["finishReason"] = "STOP"
        chunks[-1]["usageMetadata"] = usage | {"totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS}
        return events(*chunks) if "stream" in request.path else Response(json.dumps(chunks[-1]))

    def error(self, error):
        return {"error": {"code": error.status, "message": error.message, "status": error.code or "UNKNOWN"}}


dialect = Google()


def _part(step):
    match step:
        case Text(text):
            return {"text": text}
        case Think(text):
            return {"text": text, "thought": True}
        case Tool(name, given):
            return {"functionCall": {"name": name, "args": given}}
        case Call("write", {"path": path, "content": content}):
            return _part(Tool("write_file", {"file_path": path, "content": content}))
        case Call("read", {"path": path}):
            return _part(Tool("read_file", {"file_path": path}))
        case Call("bash", given):
            return _part(Tool("run_shell_command", given))
        case Call("mcp", {"server": server, "tool": tool, "arguments": arguments}):
            return _part(Tool(f"mcp_{server}_{tool}", arguments))
    raise ValueError(step)
