"""Hermes."""

import json

from plait_host_agent.harnesses.acp import Hermes
from tests.rig import tools
from tests.rig.coding_tools._chat_completions import ChatCompletions
from tests.rig.model import Call, HttpError, Tool
from tests.rig.repos import write

VERSION = "0.19.0"
MODEL = "other"
OUT_OF_CREDIT = HttpError(402, "Insufficient credits.")

harness = Hermes


def program():
    return tools.pypi_package("hermes-agent[acp,mcp]", VERSION) / "hermes"


def settings(model, home, servers=()):
    provider = {"provider": "custom", "base_url": f"{model.url}/v1", "api_key": "dummy"}
    own = {
        "model": provider | {"default": "usual", "context_length": 1_000_000},
        "security": {"tirith_enabled": False, "allow_lazy_installs": False},
        "mcp_servers": {server.name: {"command": server.command[0], "args": server.command[1:]} for server in servers},
    }
    write(home, {".hermes/config.yaml": json.dumps(own)})
    # It looks up models in public catalogues, and has no setting against that. As a proxy, the model refuses them.
    env = {"HOME": str(home), "HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
    return {"command": [str(program())], "env": env}


def _tool(call):
    match call:
        case Call("write", given):
            return Tool("write_file", given)
        case Call("read", given):
            return Tool("read_file", given)
        case Call("bash", given):
            return Tool("terminal", given)
        case Call("mcp", {"server": server, "tool": tool, "arguments": arguments}):
            return Tool(f"mcp__{server}__{tool}", arguments)
    raise ValueError(call)


dialect = ChatCompletions(_tool)
