"""An OpenAI-compatible endpoint as a harness, by way of OpenCode. No other provider is enabled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from plait_host_agent.config import HarnessConfig
from plait_host_agent.harnesses.acp.opencode import OpenCode
from plait_host_agent.harnesses.acp.session import Session
from plait_host_agent.harnesses.base import Probe, Wrap
from plait_host_agent.harnesses.listener import Conversation
from plait_host_agent.harnesses.streams import Message

_PROVIDER = "plait-endpoint"


@dataclass(init=False)
class Endpoint(OpenCode):
    title: str
    url: str
    key: str = field(repr=False)
    models: tuple[str, ...]
    abilities = replace(OpenCode.abilities, effort=False, cost=False)

    def __init__(self, name: str, config: HarnessConfig, url: str, key: str, models: tuple[str, ...]) -> None:
        self.title, self.config, self.url, self.key, self.models = name, config, url, key, models
        self.sign_in = f"give it a valid key with `plait endpoint edit {name}`"

    async def probe(self, wrap: Wrap | None = None) -> Probe:
        probe = await super().probe(wrap)
        if not probe.ready and "was not found" in probe.problem:
            return replace(probe, problem=probe.problem.replace(self.title, "OpenCode, which runs endpoints,", 1))
        return replace(probe, models=self.models)

    def attach(self, conversation: Conversation) -> tuple[Sequence[str], Mapping[str, str]]:
        return super().attach(conversation)[0], self._with_plugin(self._choice(""))

    def examine(self, session: Session) -> str:
        self._named(session)
        return "the endpoint's key" if self.key else "no key"

    def model_name(self, session: Session) -> str:
        return session.model.removeprefix(f"{_PROVIDER}/")

    def _choice(self, model: str) -> Message:
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": self.url, "apiKey": self.key},
            "models": {name: {} for name in self.models},
        }
        return {"model": f"{_PROVIDER}/{model or next(iter(self.models), '')}", "endpoint": provider}
