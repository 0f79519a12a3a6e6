"""Counting what one process of Claude Code uses."""

from collections import Counter

from plait_host_agent.harnesses.listener import Listener, Usage
from plait_host_agent.harnesses.streams import Message

_STREAMED = {
    "input_tokens": "inputTokens",
    "cache_read_input_tokens": "cacheReadInputTokens",
    "cache_creation_input_tokens": "cacheCreationInputTokens",
    "output_tokens": "outputTokens",
}
_FIGURES = (*_STREAMED.values(), "costUSD")


class Tally:
    """The tool tells of the same calls in three ways. Each may lag, so the highest counts, and nothing counts twice.

    Messages come first, but have no cost and leave out some of a subagent's tokens. Results come only as a turn ends.
    The session's totals have to be asked for, and carry over some restarts and not others.
    """

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._messages: dict[str, Counter[str]] = {}
        self._streamed: Counter[str] = Counter()
        self._results: Counter[str] = Counter()
        self._first: Counter[str] | None = None
        self._grown: Counter[str] = Counter()
        self._told: Counter[str] = Counter()

    def message(self, id: str, usage: Message) -> None:
        """A message's figures so far."""
        before = self._messages.get(id, Counter())
        self._messages[id] = before | Counter({name: int(usage.get(key) or 0) for key, name in _STREAMED.items()})
        self._streamed += self._messages[id] - before

    def result(self, models: Message) -> None:
        self._results += _total(models)

    def session(self, models: Message) -> None:
        """The first must be from before this process called a model."""
        if self._first is None:
            self._first = _total(models)
        self._grown = _total(models) - self._first

    def tell(self) -> None:
        more = (self._streamed | self._results | self._grown) - self._told
        cost = more["costUSD"] if more["costUSD"] > 1e-12 else None  # The ways round differently.
        self._told += more
        del more["costUSD"]
        if more or cost:
            self._listener.used(Usage(more.total() - more["outputTokens"], more["outputTokens"], cost))


def _total(models: Message) -> Counter[str]:
    return +Counter({name: sum(model.get(name, 0) for model in models.values()) for name in _FIGURES})
