"""Claude Code, and Anthropic's API."""

import json
import uuid

from plait_host_agent.harnesses.claude import Claude
from tests.rig import tools
from tests.rig.model import INPUT_TOKENS, OUTPUT_TOKENS, Call, HttpError, Request, Response, Text, Think, Tool, events
from tests.rig.repos import write

VERSION = tools.CLAUDE_VERSION
MODEL = "claude-sonnet-4-6"
OUT_OF_CREDIT = HttpError(400, "Your credit balance is too low to access the Anthropic API.")

program = tools.claude
harness = Claude


def settings(model, home, servers=()):
    own = {server.name: {"command": server.command[0], "args": server.command[1:]} for server in servers}
    write(home, {".claude/settings.json": "{}"})
    if own:
        write(home, {".claude.json": json.dumps({"mcpServers": own})})
    env = {
        "HOME": str(home),
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        # Whatever is meant for another host ends at the scripted server.
        "HTTPS_PROXY": model.url,
        "NO_PROXY": "127.0.0.1",
    }
    return {"command": [str(program())], "env": env}


class Anthropic:
    def parse(self, path, body):
        if path != "/v1/messages":
            return None
        first = next(message["content"] for message in body["messages"] if message["role"] == "user")
        texts = [first] if isinstance(first, str) else [part.get("text", "") for part in first]
        prompt = "".join(text for text in texts if not text.startswith("<system-reminder>"))
        fresh = all(message["role"] != "assistant" for message in body["messages"])
        return Request(body, body["model"], prompt, fresh, bool(body.get("tools")))

    def reply(self, request, steps):
        blocks = [_block(step) for step in steps]
        stop = {"stop_reason": "end_turn" if isinstance(steps[-1], Text) else "tool_use"}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "usage": usage}
        message["model"] = request.model
        if not request.body.get("stream"):
            return Response(json.dumps(message | stop | {"content": [block for block, _, _ in blocks]}))
        stream = [{"type": "message_start", "message": message | {"content": []}}]
        for index, (block, empty, delta) in enumerate(blocks):
            stream += [
                {"type": "content_block_start", "index": index, "content_block": block | empty},
                {"type": "content_block_delta", "index": index, "delta": delta},
                {"type": "content_block_stop", "index": index},
            ]
        stream += [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
        return events(*stream, named=True)

    def error(self, error):
        return {"type": "error", "error": {"type": error.code or "error", "message": error.message}}


dialect = Anthropic()


def _block(step):
    """A content block, what it lacks at its start, and the delta that fills it."""
    match step:
        case Text(text):
            return {"type": "text", "text": text}, {"text": ""}, {"type": "text_delta", "text": text}
        case Think(text):
            block = {"type": "thinking", "thinking": text, "signature": "scripted"}
            return block, {"thinking": ""}, {"type": "thinking_delta", "thinking": text}
        case Tool(name, given):
            block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": given}
            return block, {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(given)}
    return _block(_tool(step))


def _tool(call):
    match call:
        case Call("write", {"path": path, "content": content}):
            return Tool("Write", {"file_path": path, "content": content})
        case Call("read", {"path": path}):
            return Tool("Read", {"file_path": path})
        case Call("bash", given):
            return Tool("Bash", given)
        case Call("mcp", {"server": server, "tool": tool, "arguments": arguments}):
            return Tool(f"mcp__{server}__{tool}", arguments)
        case Call("ask", {"question": question, "options": options}):
            choices = [{"label": option, "description": option} for option in options]
            asked = {"question": question, "header": "Question", "options": choices, "multiSelect": False}
            return Tool("AskUserQuestion", {"questions": [asked]})
    raise ValueError(call)
