"""Codex, and OpenAI's Responses API."""

import json
import shlex
import uuid

from plait_host_agent.harnesses.codex import Codex
from tests.rig import tools
from tests.rig.model import INPUT_TOKENS, OUTPUT_TOKENS, Call, HttpError, Request, Text, Think, Tool, events
from tests.rig.repos import write

VERSION = "0.177.4"
# One of Codex's own, which call tools from JavaScript ("code mode"). The default one is not, and calls them directly.
MODEL = "gpt-6-sol"
OUT_OF_CREDIT = HttpError(429, "You exceeded your current quota.", "insufficient_quota")

harness = Codex


def program():
    modules = tools.npm_package("@openai/codex", VERSION)
    if not (binaries := sorted(modules.glob("@openai/codex-*/vendor/*/bin/codex"))):
        raise tools.Unavailable("npm brought no Codex binary for this platform.")
    return binaries[0]


def settings(model, home, servers=()):
    lines = [
        'model = "scripted"',
        'model_provider = "scripted"',
        f'chatgpt_base_url = "{model.url}"',
        "check_for_update_on_startup = false",
        "analytics.enabled = false",
        "features.plugins = false",
        "[model_providers.scripted]",
        'name = "scripted"',
        f'base_url = "{model.url}/v1"',
        'env_key = "SCRIPTED_KEY"',
    ]
    for server in servers:
        command, *args = server.command
        lines += [f"[mcp_servers.{server.name}]", f"command = {json.dumps(command)}", f"args = {json.dumps(args)}"]
    write(home, {".codex/config.toml": "\n".join(lines) + "\n"})
    return {"command": [str(program())], "env": {"HOME": str(home), "SCRIPTED_KEY": "dummy"}}


class Responses:
    def parse(self, path, body):
        if path != "/v1/responses":
            return None
        items = body["input"]
        said = [part.get("text", "") for item in items if item.get("role") == "user" for part in item["content"]]
        prompt = next((text for text in said if not text.startswith(("<environment_context>", "# AGENTS.md"))), "")
        fresh = not any(item.get("role") == "assistant" or "call_id" in item for item in items)
        return Request(body, body["model"], prompt, fresh, bool(body.get("tools")) or _in_code_mode(body))

    def reply(self, request, steps):
        response = {"id": f"resp_{uuid.uuid4().hex}"}
        stream = [{"type": "response.created", "response": response}]
        for step in steps:
            item = {"id": f"item_{uuid.uuid4().hex}", **_item(step, _in_code_mode(request.body))}
            if isinstance(step, Text):
                stream += [
                    {"type": "response.output_item.added", "item": item | {"content": []}},
                    {"type": "response.output_text.delta", "delta": step.text},
                ]
            stream.append({"type": "response.output_item.done", "item": item})
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = sum(usage.values())
        return events(*stream, {"type": "response.completed", "response": response | {"usage": usage}}, named=True)

    def error(self, error):
        return {"error": {"type": error.code or "error", "code": error.code or None, "message": error.message}}


dialect = Responses()


def _in_code_mode(body):
    return any(item.get("type") == "additional_tools" for item in body["input"])


def _item(step, code_mode):
    call = {"call_id": f"call_{uuid.uuid4().hex}"}
    match step:
        case Text(text):
            return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        case Think(text):
            return {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]}
        case Tool("exec", {"source": source}):
            return call | {"type": "custom_tool_call", "name": "exec", "input": source}
        case Tool(name, given):
            namespace, _, name = name.rpartition(".")
            call |= {"namespace": namespace} if namespace else {}
            return call | {"type": "function_call", "name": name, "arguments": json.dumps(given)}
        case Call("write", {"path": path, "content": content}) if code_mode:
            tool = Tool("apply_patch", _patch(path, content))
        case _:
            tool = _tool(step)
    if code_mode:
        tool = Tool("exec", {"source": f"text(await tools.{tool.name.replace('.', '__')}({json.dumps(tool.input)}))"})
    return _item(tool, code_mode)


def _tool(call):
    match call:
        case Call("write", {"path": path, "content": content}):
            return Tool("exec_command", {"cmd": f"apply_patch <<'PATCH'\n{_patch(path, content)}\nPATCH"})
        case Call("read", {"path": path}):
            return Tool("exec_command", {"cmd": f"cat {shlex.quote(path)}"})
        case Call("bash", {"command": command}):
            return Tool("exec_command", {"cmd": command, "yield_time_ms": 30_000})
        case Call("mcp", {"server": server, "tool": tool, "arguments": arguments}):
            return Tool(f"mcp__{server.replace('-', '_')}.{tool}", arguments)
    raise ValueError(call)


def _patch(path, content):
    """A patch ends every line, the last too."""
    lines = (f"+{line}" for line in content.splitlines())
    return "\n".join(["*** Begin Patch", f"*** Add File: {path}", *lines, "*** End Patch"])
