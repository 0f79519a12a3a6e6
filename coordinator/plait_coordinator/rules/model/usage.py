"""Tokens and money, as the tools reported them."""

from collections.abc import Iterable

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
    result, usages = Total(), list(usages)
    for name in Usage.model_fields:
        if known := [amount for usage in usages if (amount := getattr(usage, name)) is not None]:
            setattr(result, name, sum(known))
            result.partial += [name] * (len(known) < len(usages))
    return result
