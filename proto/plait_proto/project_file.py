"""A project's `plait.toml`. A work keeps it as it was when it was confirmed."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from plait_proto.documents import Document, read_toml

NAME = "plait.toml"
# The steps of a run that are not checks.
SETUP, FORMAT, HOOKS, REGENERATE = STEPS = "setup", "format", "commit hooks", "regenerate"


def _not_empty(text: Any) -> Any:
    if isinstance(text, str) and not text.strip():
        raise ValueError("it is empty: fill it in, or leave it out")
    return text


def _one_line(text: str) -> str:
    if control := re.search(r"[\x00-\x1f]", text):
        raise ValueError(f"{text[:80]!r} must be one line, without the control character {control[0]!r}")
    return text


def _from_the_root(pattern: str) -> str:
    """To git, `./src` matches nothing, so a check with that path would never run."""
    return "**" if pattern in (".", "./", "/") else re.sub(r"^(!?)\./", r"\1/", pattern)


Line = Annotated[str, Field(max_length=1000), AfterValidator(_one_line), BeforeValidator(_not_empty)]
Patterns = Annotated[list[Annotated[Line, AfterValidator(_from_the_root)]], Field(max_length=200)]
Command = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=20_000), BeforeValidator(_not_empty)]
Minutes = Annotated[float, Field(gt=0, le=24 * 60)]


class Check(Document):
    run: Command
    name: Line | None = Field(default=None, description="Default: the command.")
    paths: Patterns = Field(default=[], description="Gitignore patterns. It runs only if the change touches one.")
    exclusive: bool = Field(default=False, description="On a host, it takes turns with all such checks.")
    timeout_minutes: Minutes | None = None

    @property
    def title(self) -> str:
        return self.name or " ".join(self.run.split())


def _command_as_check(check: Any) -> Any:
    return {"run": check} if isinstance(check, str) else check


class WarningRules(Document):
    migrations: Patterns = Field(default=[], description="More migrations, as gitignore patterns.")
    dependencies: Patterns = Field(default=[], description="More manifests and lock files, as gitignore patterns.")
    checks: bool = Field(default=False, description="Also run the checks on trial combinations, while agents work.")


class ReviewRules(Document):
    approvals: int = Field(default=1, ge=1, le=20)
    other_approvals: int = Field(default=0, ge=0, le=20, description="How many must not be the driver's.")


class PublishRules(Document):
    remote: Line | None = None
    target: Line | None = None
    history: Literal["writers", "one"] = Field(default="writers", description="A commit for each writer, or one.")
    draft: bool = False


class ProjectFile(Document):
    setup: Command | None = Field(default=None, description="Prepares a copy.")
    setup_inputs: Patterns = Field(default=[], description="What setup reads, beside manifests and lock files.")
    local_files: Patterns = Field(default=[], description="Ignored files that copies get from the host's checkout.")
    checks: list[Annotated[Check, BeforeValidator(_command_as_check)]] = Field(default=[], max_length=50)
    format: Command | None = Field(default=None, description="What it changes becomes part of the result.")
    hooks: bool | None = Field(default=None, description="Run the pre-commit hook. Default: if the checkout has one.")
    regenerate: Command | None = Field(default=None, description="Writes the lock files anew.")
    preview: Command | None = Field(default=None, description="A server that listens on $PORT.")
    timeout_minutes: Minutes = Field(default=30, description="For each command but the preview.")
    observer: bool = True
    warnings: WarningRules = WarningRules()
    review: ReviewRules = ReviewRules()
    publish: PublishRules = PublishRules()

    @model_validator(mode="after")
    def _distinct_checks(self) -> Self:
        titles = [*STEPS, *(check.title for check in self.checks)]
        if twice := next((title for title in titles if titles.count(title) > 1), None):
            raise ValueError(f"the name {twice[:80]!r} is taken: give that check a `name` of its own")
        return self


def load(root: Path) -> ProjectFile:
    return read_toml(root / NAME, ProjectFile) if (root / NAME).exists() else ProjectFile()
