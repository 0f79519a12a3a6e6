"""Words for how an agent runs, which the coordinator and the hosts share."""

from enum import StrEnum
from typing import Literal


class Permission(StrEnum):
    """From the strictest. At every level an agent may edit its copy."""

    ASK = "ask"  # every command needs an approval
    TOOL = "tool"  # the tool's own rules decide what does
    UNATTENDED = "unattended"

    @classmethod
    def granted(cls, wanted: str | None, confined: bool, cap: str) -> "Permission":
        levels = list(cls)
        return min(cls(wanted or (cls.UNATTENDED if confined else cls.TOOL)), cls(cap), key=levels.index)


class Trouble(StrEnum):
    SIGNED_OUT = "signed_out"
    RATE_LIMITED = "rate_limited"
    OUT_OF_CREDIT = "out_of_credit"
    UNREACHABLE = "unreachable"  # the provider cannot be reached, or answers with its own failures
    STALLED = "stalled"


# The gravest first.
WarningKind = Literal[
    "would_conflict",
    "checks_fail",
    "out_of_bounds",
    "migrations",
    "dependencies",
    "same_branch",
    "same_files",
    "unknown",
]
