"""OpenAI's chat completions API."""

import json
import uuid

from tests.rig.model import INPUT_TOKENS, OUTPUT_TOKENS, Call, Request, Response, Text, Think, Tool, events


class ChatCompletions:
    def __init__(self, translate):
        self._translate = translate  # From a `Call` to one tool's own `Tool`.

    def parse(self, path, body):
        if path != "/v1/chat/completions":
            return None
        first = next(message["content"] for message in body["messages"] if message["role"] == "user")
        prompt = first if isinstance(first, str) else first[0]["text"]
        fresh = all(message["role"] != "assistant" for message in body["messages"])
        return Request(body, body["model"], prompt, fresh, bool(body.get("tools")))

    def reply(self, request, steps):
        parts = [self._part(step) for step in steps]
        end = {"index": 0, "finish_reason": "stop" if isinstance(steps[-1], Text) else "tool_calls"}
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 1, "model": request.model}
        if not request.body.get("stream"):
            choice = end | {"message": {"role": "assistant"} | parts[-1]}
            return Response(json.dumps(head | {"object": "chat.completion", "choices": [choice], "usage": usage}))
        head["object"] = "chat.completion.chunk"
        chunks = [head | {"choices": [{"index": 0, "delta": {"role": "assistant"} | part}]} for part in parts]
        return events(*chunks, head | {"choices": [end | {"delta": {}}], "usage": usage}, "[DONE]")

    def error(self, error):
        return {"error": {"message": error.message, "type": error.code or "error", "code": error.code or None}}

    def _part(self, step):
        match self._translate(step) if isinstance(step, Call) else step:
            case Text(text):
                return {"content": text}
            case Think(text):
                return {"reasoning_content": text}
            case Tool(name, given):
                call = {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function"}
                return {"tool_calls": [call | {"function": {"name": name, "arguments": json.dumps(given)}}]}
        raise ValueError(step)
