"""Tokens and money, as the tools reported them."""

from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, Field


class Usage(BaseModel):
    """Null is unknown, which is never zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


class Total(Usage):
    partial: list[str] = Field(
        default=[], description="The amounts that leave out an attempt which did not report them."
    )


def total(usages: Iterable[Usage]) -> Total:
    rows = [(each.input_tokens, each.output_tokens, each.cost_usd) for each in usages]
    sums: dict[str, Any] = {"partial": []}
    for name, column in zip(("input_tokens", "output_tokens", "cost_usd"), zip(*rows, strict=True), strict=False):
        if known := [amount for amount in column if amount is not None]:
            sums[name] = sum(known)
            sums["partial"] += [name] * (len(known) < len(rows))
    return Total(**sums)
