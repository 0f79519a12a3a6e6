"""Tool calls, which ACP describes a few fields at a time."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from plait_host_agent.harnesses.base import DETAIL_LIMIT
from plait_host_agent.harnesses.listener import Action, Listener, Request
from plait_host_agent.harnesses.streams import Message

_ACTIONS: dict[str, Action] = {
    **dict.fromkeys(("read", "search"), "read"),
    **dict.fromkeys(("edit", "delete", "move"), "edit"),
    "execute": "command",
}


@dataclass
class Call:
    fields: Message = field(default_factory=dict)
    told: bool = False
    allowed: Request | None = None

    def update(self, fields: Message) -> None:
        known = {"kind": self.fields["kind"]} if fields.get("kind") == "other" and "kind" in self.fields else {}
        self.fields |= {name: value for name, value in fields.items() if value} | known

    @property
    def action(self) -> Action:
        return _ACTIONS.get(self.fields.get("kind", ""), "other")

    @property
    def input(self) -> Message:
        return given if isinstance(given := self.fields.get("rawInput"), dict) else {}

    @property
    def name(self) -> str:
        return str(self.fields.get("title", "a tool"))

    @property
    def paths(self) -> tuple[str, ...]:
        places = (*self.fields.get("locations", ()), *self.fields.get("content", ()))
        return tuple(dict.fromkeys(str(place["path"]) for place in places if place.get("path")))

    @property
    def title(self) -> str:
        if self.action == "command":
            return command if isinstance(command := self.input.get("command"), str) else self.name
        return self.paths[0] if self.paths and self.action != "other" else self.name

    @property
    def text(self) -> str:
        blocks = (item.get("content") or {} for item in self.fields.get("content", ()))
        return "\n".join(str(block["text"]) for block in blocks if "text" in block)

    def request(self, folder: Path) -> Request:
        if self.action == "command":
            return Request("command", self.title, detail=self.text[:DETAIL_LIMIT])
        paths = dict.fromkeys(str(folder / os.path.expanduser(path)) for path in self.paths)
        written = "\n".join(str(item["newText"]) for item in self.fields.get("content", ()) if "newText" in item)
        detail = written or (json.dumps(self.input, ensure_ascii=False) if self.input else self.text)
        return Request(self.action, self.name, tuple(paths), detail[:DETAIL_LIMIT])


class Calls:
    """Those that are under way. Each is told to the listener once it is known what it does."""

    def __init__(self, listener: Listener, began: Callable[[Call], None]) -> None:
        self.open: dict[str, Call] = {}
        self._listener, self._began = listener, began

    def update(self, fields: Message) -> None:
        id, status = str(fields["toolCallId"]), fields.get("status")
        if id not in self.open and fields["sessionUpdate"] != "tool_call":
            return
        call = self.open.setdefault(id, Call())
        call.update(fields)
        if status != "pending":  # Until then the model may still be writing its input.
            self._tell(id, call)
        if status in ("completed", "failed"):
            call.fields["content"] = fields.get("content") or ()
            self._listener.result(id, self.open.pop(id).text, status == "completed")

    def asking(self, fields: Message) -> Call:
        """The call that a request for permission is about, which may be none that was announced."""
        id = str(fields.get("toolCallId"))
        call = self.open.get(id, Call())
        call.update(fields)
        if id in self.open:
            self._tell(id, call)
        return call

    def close(self, ok: bool) -> None:
        """End those that the tool left without a result."""
        for id, call in self.open.items():
            if call.told:
                self._listener.result(id, "", ok)
        self.open.clear()

    def _tell(self, id: str, call: Call) -> None:
        if not call.told:
            call.told = True
            self._listener.tool(id, call.action, call.title)
            self._began(call)
