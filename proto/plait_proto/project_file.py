"""A project's `plait.toml`. A work keeps it as it was when it was confirmed."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from plait_proto.documents import Document, read_toml

NAME = "plait.toml"
Patterns = Annotated[list[Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,1000}$")]], Field(max_length=200)]


class WarningRules(Document):
    migrations: Patterns = Field(default=[], description="More migrations, as gitignore patterns.")
    dependencies: Patterns = Field(default=[], description="More manifests and lock files, as gitignore patterns.")


class ProjectFile(Document):
    warnings: WarningRules = WarningRules()
    observer: bool = True


def load(root: Path) -> ProjectFile:
    return read_toml(root / NAME, ProjectFile) if (root / NAME).exists() else ProjectFile()
