"""OpenCode."""

import json

from plait_host_agent.harnesses.acp import OpenCode
from tests.rig import tools
from tests.rig.coding_tools._chat_completions import ChatCompletions
from tests.rig.model import Call, HttpError, Tool
from tests.rig.repos import write

VERSION = "1.19.5"
MODEL = "mock/other"
OUT_OF_CREDIT = HttpError(429, "You exceeded your current quota.", "insufficient_quota")

harness = OpenCode


def program():
    # npm picks the packages that hold this platform's binaries, and passes over a failure to fetch them.
    if not (binaries := sorted(tools.npm_package("opencode-ai", VERSION).glob("opencode-*/bin/opencode"))):
        raise tools.Unavailable("npm brought no OpenCode binary for this platform.")
    return binaries[0]


def settings(model, home, servers=()):
    cost = {"cost": {"input": 1, "output": 2}, "limit": {"context": 1_000_000, "output": 32_000}}
    variants = {effort: {"reasoningEffort": effort} for effort in ("low", "medium", "high")}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1", "apiKey": "dummy"},
        "models": {name: cost | {"reasoning": True, "variants": variants} for name in ("usual", "other")},
    }
    own = {
        "$schema": "https://opencode.ai/config.json",
        "model": "mock/usual",
        "enabled_providers": ["mock"],
        "provider": {"mock": provider},
        "mcp": {server.name: {"type": "local", "command": server.command} for server in servers},
    }
    write(home, {".config/opencode/opencode.json": json.dumps(own)})
    return {"command": [str(program())], "env": offline(model, home)}


def offline(model, home):
    """An environment in which it fetches nothing: no update, list of models, language server or plugin."""
    off = {
        f"OPENCODE_DISABLE_{name}": "1" for name in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    }
    return off | {"HOME": str(home), "npm_config_registry": model.url, "npm_config_offline": "true"}


def _tool(call):
    match call:
        case Call("write", {"path": path, "content": content}):
            return Tool("write", {"filePath": path, "content": content})
        case Call("read", {"path": path}):
            return Tool("read", {"filePath": path})
        case Call("bash", given):
            return Tool("bash", given)
        case Call("mcp", {"server": server, "tool": tool, "arguments": arguments}):
            return Tool(f"{server}_{tool}", arguments)
    raise ValueError(call)


dialect = ChatCompletions(_tool)
