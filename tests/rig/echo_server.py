"""An MCP server over stdio. Its one tool, `echo`, answers with its own first argument and the text that it is given."""

import json
import sys

TOOL = {
    "name": "echo",
    "description": "Repeats a text.",
    "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
}


def answer(method, params):
    match method:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "echo", "version": "1"}}
            return {"result": {"protocolVersion": params["protocolVersion"], **about}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [TOOL]}}
        case "tools/call":
            return {
                "result": {"content": [{"type": "text", "text": f"{sys.argv[1]} heard {params['arguments']['text']}"}]}
            }
    return {"error": {"code": -32601, "message": "No such method."}}


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            reply = answer(message["method"], message.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
