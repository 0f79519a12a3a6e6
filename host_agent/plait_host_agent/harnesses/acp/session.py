"""The calls that ACP has for a conversation."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from plait_host_agent.harnesses.acp.faults import EndedError, forgotten
from plait_host_agent.harnesses.base import McpServer, Outcome
from plait_host_agent.harnesses.jsonrpc import Handler, Peer, RpcError
from plait_host_agent.harnesses.listener import Output
from plait_host_agent.harnesses.streams import Message
from plait_host_agent.processes import Receiver

VERSION = 1
AUTH_REQUIRED = -32000


class Session:
    """One process of an agent, with one conversation open."""

    def __init__(
        self,
        folder: Path,
        output: Output,
        notified: Callable[[str, Message], None] = lambda *_: None,
        handlers: Mapping[str, Handler] = {},
    ) -> None:
        self.peer = Peer(output, self._hear, handlers)
        self.id = ""
        self.greeting: Message = {}
        self.offer: Message = {}  # the models and other options
        self.preamble: dict[str, Message] = {}  # the last of each notification from before the first prompt
        self._folder, self._notified = folder, notified
        self._prompted = False

    def receiver(self, sign_in_prompt: bytes) -> Receiver:
        """For its output. A tool may ask there for a sign-in, and take the next messages for the answer."""

        async def refuse() -> None:
            raise RpcError(AUTH_REQUIRED, "It asks for a sign-in.")

        def receive(data: bytes) -> None:
            if sign_in_prompt and not self.offer and b"\n" + sign_in_prompt in b"\n" + data:
                self.peer.start(refuse())
            else:
                self.peer.receive(data)

        return receive

    async def initialize(self) -> None:
        hello = {"protocolVersion": VERSION, "clientCapabilities": {}, "clientInfo": {"name": "plait", "version": "1"}}
        self.greeting = await self.peer.call("initialize", hello)
        if (version := self.greeting.get("protocolVersion")) != VERSION:
            detail = f"It speaks version {version} of ACP, and Plait speaks version {VERSION}."
            raise EndedError(Outcome(False, "its tool speaks another version of the protocol", detail))

    def can(self, action: str) -> bool:
        """Whether it advertises the method `session/<action>`."""
        able = self.greeting.get("agentCapabilities") or {}
        if action == "load":
            return bool(able.get("loadSession"))
        return (able.get("sessionCapabilities") or {}).get(action) is not None

    async def begin(self, servers: Sequence[McpServer] = ()) -> None:
        self.offer = await self.peer.call("session/new", self._place(servers))
        self.id = self.offer["sessionId"]

    async def load(self, id: str, servers: Sequence[McpServer]) -> None:
        if not (action := next(filter(self.can, ("load", "resume")), None)):
            raise forgotten("The tool cannot go on with a conversation.")
        self.id = id
        try:
            self.offer = await self.call(action, **self._place(servers))
        except RpcError as error:
            raise error if error.code == AUTH_REQUIRED else forgotten(words(error)) from None

    async def call(self, action: str, **params: object) -> Message:
        return await self.peer.call(f"session/{action}", {"sessionId": self.id, **params})

    async def prompt(self, text: str) -> Message:
        self._prompted = True
        return await self.call("prompt", prompt=[{"type": "text", "text": text}])

    def cancel(self) -> None:
        self.peer.notify("session/cancel", {"sessionId": self.id})
        self.peer.withdraw(answer={"outcome": {"outcome": "cancelled"}})

    # Models are a config option in the stable protocol, and had a method of their own before it.

    @property
    def model(self) -> str:
        current = self._option("model").get("currentValue") or (self.offer.get("models") or {}).get("currentModelId")
        return str(current or "")

    @property
    def models(self) -> tuple[str, ...]:
        listed = (self.offer.get("models") or {}).get("availableModels") or ()
        return self._values("model") or tuple(str(model["modelId"]) for model in listed)

    @property
    def efforts(self) -> tuple[str, ...]:
        return self._values("thought_level")

    async def set_model(self, model: str) -> None:
        try:
            if self._option("model"):
                await self._set("model", model)
            else:
                await self.call("set_model", modelId=model)
                self.offer["models"] = (self.offer.get("models") or {}) | {"currentModelId": model}
        except RpcError as error:
            raise EndedError(Outcome(False, "its tool does not have the chosen model", words(error))) from None

    async def set_effort(self, effort: str) -> None:
        await self._set("thought_level", effort)

    async def _set(self, category: str, value: str) -> None:
        self.offer |= await self.call("set_config_option", configId=self._option(category)["id"], value=value)

    def _option(self, category: str) -> Message:
        return next((each for each in self.offer.get("configOptions") or () if each.get("category") == category), {})

    def _values(self, category: str) -> tuple[str, ...]:
        groups = self._option(category).get("options") or ()
        return tuple(str(choice["value"]) for group in groups for choice in group.get("options", [group]))

    def _place(self, servers: Sequence[McpServer]) -> Message:
        given = [{"name": s.name, "command": s.command[0], "args": s.command[1:], "env": []} for s in servers]
        return {"cwd": str(self._folder), "mcpServers": given}

    def _hear(self, method: str, params: Message) -> None:
        if self._prompted:
            self._notified(method, params)
        else:  # Which drops the history that a load replays.
            self.preamble[method] = params


def words(error: RpcError) -> str:
    details = error.data.get("details") if isinstance(error.data, dict) else None
    return f"{error.message}: {details}" if details else error.message
