"""A host's `config.toml`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, field_validator

from plait_proto.agents import Permission
from plait_proto.documents import Document, read_toml

KNOWN_TOOLS = ("claude", "codex", "gemini", "opencode", "hermes", "agy")


class HostConfig(Document):
    max_agents: int = Field(default=8, ge=1)
    max_previews: int = Field(default=4, ge=0)
    preview_idle_minutes: float = Field(default=30, gt=0, allow_inf_nan=False)
    preview_start_seconds: float = Field(default=120, gt=0, allow_inf_nan=False)
    spares: int = Field(default=4, ge=0)
    spare_disk_gb: float = Field(default=10, ge=0, allow_inf_nan=False)
    setup_cache_gb: float = Field(default=10, ge=0, allow_inf_nan=False)
    max_permission: Permission = Permission.UNATTENDED
    stall_seconds: float = Field(default=300, gt=0, allow_inf_nan=False)
    retry_seconds: tuple[Annotated[float, Field(ge=0, le=86400)], ...] = (5, 20, 60)  # after a passing failure
    labels: tuple[Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=200)], ...] = ()
    always_on: bool | None = None  # by default, if it has no battery


class LimitsConfig(Document):
    memory_gb: float | None = Field(default=None, gt=0, allow_inf_nan=False)  # by default, half of the host's
    processes: int = Field(default=1000, ge=1)
    minutes: float = Field(default=480, gt=0, allow_inf_nan=False)
    free_disk_mb: float = Field(default=100, ge=1, allow_inf_nan=False)


class ConfinementConfig(Document):
    enabled: bool = True
    writable: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()  # what would be hidden otherwise
    sockets: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()


class HarnessConfig(Document):
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default={}, repr=False)
    pass_env: tuple[str, ...] = ()
    protocol: Literal["command", "acp"] = "command"  # of a tool that is not a known one
    writable: tuple[str, ...] = ()  # where it keeps state, when confined

    @field_validator("command", "args", "pass_env", "writable", mode="before")
    @classmethod
    def _as_words(cls, words: object) -> object:
        if isinstance(words, str):
            raise ValueError('give a list of words, such as ["mytool", "--quiet"]')
        return words


class Config(Document):
    host: HostConfig = HostConfig()
    limits: LimitsConfig = LimitsConfig()
    confinement: ConfinementConfig = ConfinementConfig()
    harnesses: dict[str, HarnessConfig] = Field(default={})

    @field_validator("harnesses")
    @classmethod
    def _say_what_to_run(cls, harnesses: dict[str, HarnessConfig]) -> dict[str, HarnessConfig]:
        for name, harness in harnesses.items():
            if not harness.command and name not in KNOWN_TOOLS:
                raise ValueError(f"'{name}' needs a command, as it is not a known tool ({', '.join(KNOWN_TOOLS)})")
        return harnesses


def load(path: Path) -> Config:
    return read_toml(path, Config) if path.exists() else Config()
