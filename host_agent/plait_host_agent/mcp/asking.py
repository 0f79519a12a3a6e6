"""Plait's own server, whose one tool puts a question to a person."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from importlib.metadata import version

from plait_host_agent.harnesses.jsonrpc import INVALID_PARAMS, UNKNOWN_METHOD
from plait_host_agent.harnesses.streams import Message
from plait_host_agent.mcp.messages import VERSIONS, Line, error, is_request, part, result, withdrawn

PROGRESS_SECONDS = 10.0  # Some clients give up on a call that is silent for a minute.

Ask = Callable[[str, tuple[str, ...]], Awaitable[str]]

_TOOL = {
    "name": "ask",
    "description": (
        "Ask the person who gave you this task a question, and wait for the answer. They may be away for hours, "
        "so ask only when you cannot go on without a decision or a fact that you cannot find yourself."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {
            "question": {"type": "string", "description": "The question, with what is needed to answer it."},
            "options": {"type": "array", "items": {"type": "string"}, "description": "Answers to choose from, if any."},
        },
        "required": ["question"],
    },
    "annotations": {"readOnlyHint": True},
}


async def serve(ask: Ask, line: Line) -> None:
    questions: dict[object, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as group:
        while True:
            message = await line.inbox.get()
            if question := questions.pop(withdrawn(message), None):
                question.cancel()
            elif is_request(message) and message["method"] == "tools/call":
                questions[message["id"]] = group.create_task(_call(ask, line, message["id"], part(message, "params")))
            elif is_request(message):
                line.reply(_answer(message["id"], message["method"], part(message, "params")))


def _answer(id: object, method: object, params: Message) -> Message:
    match method:
        case "initialize":
            wanted = params.get("protocolVersion")
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "plait", "version": version("plait")}}
            return result(id, {"protocolVersion": wanted if wanted in VERSIONS else VERSIONS[-1], **about})
        case "ping":
            return result(id, {})
        case "tools/list":
            return result(id, {"tools": [_TOOL]})
    return error(id, UNKNOWN_METHOD, "Method not found")


async def _call(ask: Ask, line: Line, id: object, params: Message) -> None:
    arguments = part(params, "arguments")
    question, options = arguments.get("question"), arguments.get("options") or []
    if params.get("name") != "ask":
        line.reply(error(id, INVALID_PARAMS, "The only tool here is ask."))
    elif not (isinstance(question, str) and question.strip()):
        line.reply(result(id, _text("Give `question` as text.", failed=True)))
    elif not (isinstance(options, list) and all(isinstance(option, str) for option in options)):
        line.reply(result(id, _text("Give `options` as a list of strings.", failed=True)))
    else:
        async with asyncio.TaskGroup() as group:
            waiting = group.create_task(_show_progress(line, part(params, "_meta").get("progressToken")))
            line.reply(result(id, _text(await ask(question, tuple(options)))))
            waiting.cancel()


async def _show_progress(line: Line, token: object) -> None:
    if token is not None:
        for count in itertools.count(1):
            await asyncio.sleep(PROGRESS_SECONDS)
            params = {"progressToken": token, "progress": count, "message": "Waiting for an answer"}
            line.reply({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})


def _text(text: str, failed: bool = False) -> Message:
    return {"content": [{"type": "text", "text": text}], "isError": failed}
