"""What went wrong between a tool and its provider."""

import re
from dataclasses import dataclass

from plait_host_agent.harnesses.base import DETAIL_LIMIT, Outcome
from plait_proto.agents import Trouble

# Providers have no status of their own for these, so they are known by the body of the error.
_NO_CREDIT = re.compile(r"insufficient[_ ](quota|credit|balance|funds)|credit balance|credits are depleted", re.I)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid|API key expired")
_WAIT = re.compile(
    r"(?:retry in|try again in|reset after|resets_in_seconds\W+|retryDelay\W+)\s*((?:[\d.]+(?:ms|[hms])?)+)", re.I
)
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "": 1}


@dataclass(frozen=True)
class Fault:
    trouble: Trouble | None
    detail: str
    retry_after: float | None = None

    @classmethod
    def of(cls, status: int | None, words: str, retry_after: float | None = None) -> "Fault":
        """From a provider's answer, or with no status from the lack of one. The words are never an agent's."""
        if status is None or status >= 500 or status == 408:
            return cls(Trouble.UNREACHABLE, words)
        if status == 402 or _NO_CREDIT.search(words):
            return cls(Trouble.OUT_OF_CREDIT, words)
        if status == 429:
            return cls(Trouble.RATE_LIMITED, words, retry_after or _wait(words))
        return cls(Trouble.SIGNED_OUT if status in (401, 403) or _BAD_KEY.search(words) else None, words)

    def outcome(self) -> Outcome:
        reason = "" if self.trouble else "its tool reported an error"
        return Outcome(False, reason, self.detail[:DETAIL_LIMIT], trouble=self.trouble, retry_after=self.retry_after)


class EndedError(Exception):
    """Ends a run from wherever it is."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.reason)
        self.outcome = outcome


def forgotten(detail: str = "") -> EndedError:
    return EndedError(Outcome(False, "its conversation could not be found", detail, forgot=True))


def _wait(words: str) -> float | None:
    parts = re.findall(r"(\d+(?:\.\d+)?)(ms|[hms]?)", found[1]) if (found := _WAIT.search(words)) else []
    return sum(float(number) * _SECONDS[unit] for number, unit in parts) or None
