"""A diff as data, with the agent behind each hunk. Hosts make it, and the coordinator only passes it on."""

from typing import Literal

from pydantic import BaseModel, Field


class Hunk(BaseModel):
    old_start: int
    new_start: int
    heading: str
    agents: list[str]
    key: str = Field(description="Of its path and changed lines, so it outlasts changes elsewhere.")
    lines: list[str] = Field(description="Each begins with a space, +, - or, for a remark of git's, a backslash.")
    writers: list[str | None] = Field(default=[], description="Of each line that is added or removed.")


class FileChange(BaseModel):
    path: str
    old_path: str | None = Field(description="If it was renamed.")
    status: Literal["added", "deleted", "modified", "renamed"]
    mode: str | None = Field(description="The new one, if it changed or is not that of a plain file.")
    binary: bool
    added: int
    removed: int
    agents: list[str]
    key: str = Field(description="Of its path and both contents.")
    hunks: list[Hunk] | None = None
    cut: bool = Field(default=False, description="It has more hunks than are given.")


class Changes(BaseModel):
    start: str
    commit: str
    seen: Literal["all", "earlier"] | None = Field(
        description="What you last looked at: this, an earlier state, or none."
    )
    files: list[FileChange]


class File(BaseModel):
    path: str
    size: int | None = Field(description="Null for a submodule.")
