"""An ACP agent that starts at once, and never stops asking: for `approval` or a `question`, by its argument."""

import itertools
import json
import subprocess
import sys

numbers = itertools.count()


def send(to, **message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=to, flush=True)


def call(to, replies, method, **params):
    send(to, id=(id := f"call-{next(numbers)}"), method=method, params=params)
    return next(reply for reply in map(json.loads, replies) if reply.get("id") == id)["result"]


def ask_for_approvals(_):
    """Until one is denied, which cancels the turn."""
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
    for n in numbers:
        tool = {"toolCallId": str(n), "title": "Run", "kind": "execute", "rawInput": {"command": f"canary-command{n}"}}
        reply = call(sys.stdout, sys.stdin, "session/request_permission", sessionId="1", toolCall=tool, options=options)
        if reply["outcome"].get("optionId") != "allow_once":
            return


def ask_questions(server):
    command = [server["command"], *server["args"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        call(peer.stdin, peer.stdout, "initialize", protocolVersion="2025-06-18", capabilities={})
        while True:
            question = {"question": "canary-question?", "options": ["canary-option"]}
            call(peer.stdin, peer.stdout, "tools/call", name="ask", arguments=question)


for request in map(json.loads, sys.stdin):
    match request["method"]:
        case "initialize":
            send(sys.stdout, id=request["id"], result={"protocolVersion": 1, "agentCapabilities": {}})
        case "session/new":
            servers = request["params"]["mcpServers"]
            send(sys.stdout, id=request["id"], result={"sessionId": "1"})
        case "session/prompt":
            {"approval": ask_for_approvals, "question": ask_questions}[sys.argv[1]](servers[0])
            send(sys.stdout, id=request["id"], result={"stopReason": "cancelled"})
