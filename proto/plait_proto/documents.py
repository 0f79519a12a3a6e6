"""Checking what people typed against a model, with errors that name the cause."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError, model_validator

from plait_proto.errors import invalid
from plait_proto.toml import parse_toml

Model = TypeVar("Model", bound=BaseModel)


class Document(BaseModel):
    """Takes its keys in any letter case, and refuses one that it does not know."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.keys() <= cls.model_fields.keys():
            return data
        folded: dict[str, Any] = {}
        for key, value in data.items():
            if key.lower() not in cls.model_fields:
                raise ValueError(f"unknown key {key[:80]!r}. {suggest(key, cls.model_fields)}")
            if key.lower() in folded:
                raise ValueError(f"the key {key!r} is given twice")
            folded[key.lower()] = value
        return folded


def suggest(word: str, known: Iterable[str]) -> str:
    choices = list(known)
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else ""


def explain(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's errors as sentences. Entries of a list count from 1, as people count them."""
    sentences = []
    for error in list(errors)[:5]:
        place = " ".join(
            f"#{part + 1}" if isinstance(part, int) else part for part in error["loc"] if part != "body"
        ).replace("project_file", "plait.toml")
        problem = _of_length(error) or error["msg"].removeprefix("Value error, ")
        if error["type"] == "json_invalid":
            return "The body is not valid JSON."
        if error["type"] in ("list_type", "tuple_type"):
            problem = problem.replace("tuple", "list")
            problem += ': write ["a", "b"], or [[name]] above each table'
        if error["type"] in ("enum", "literal_error"):
            problem += f", not {str(error['input'])[:80]!r}"
        sentences.append((f"{place}: " if place else "") + problem + ("" if problem[-1] in ".?" else "."))
    return " ".join(sentences)


def _of_length(error: Mapping[str, Any]) -> str | None:
    facts = error.get("ctx", {})
    least, most = facts.get("min_length"), facts.get("max_length")
    if least is None and most is None:
        return None
    if least == 1:
        return "it is empty"
    bound = f"give at least {least}" if least else f"give at most {most}"
    if error["type"].startswith("string"):
        return f"{bound} characters"
    return f"{bound}, not {facts['actual_length']}" if facts.get("actual_length") else bound


def read_toml(path: Path, model: type[Model]) -> Model:
    try:
        return model.model_validate(parse_toml(path))
    except ValidationError as error:
        raise invalid(f"{path}: {explain(error.errors())}") from None
