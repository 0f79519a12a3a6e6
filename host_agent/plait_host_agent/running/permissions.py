"""Which of a tool's requests need no person."""

import json
import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.harnesses.listener import Request
from plait_proto.agents import Permission
from plait_proto.files import read_state, write_private

# The same kind of command whatever follows. Any other could turn into something else by its arguments.
_KINDS = re.compile(
    r"((?:uv|poetry) run |python3? -m )?(?:pytest|unittest|mypy|pyright|ruff|black|flake8|pylint|tox)"
    r"|(?:npx |pnpm exec )?(?:jest|vitest|tsc|eslint|prettier)|rspec|rubocop|phpunit|ctest"
    r"|(?:npm|pnpm|yarn|bun) (?:test|run \w[\w:-]*)|make \w[\w-]*|(?:cargo|go) (?:test|build|check|clippy|vet|fmt)"
    r"|git (?:status|diff|log|show|blame|add|commit)|ls|cat|head|tail|wc|grep|mkdir|touch"
)


@dataclass(frozen=True)
class Policy:
    level: Permission
    copy: Path
    temp: Path
    guarded: Sequence[str]  # the tool's settings in the project, by which it could give itself more
    rules: Path
    redact: Callable[[str], str] = str
    readable: Sequence[Path] = ()

    def allows(self, request: Request) -> bool:
        if self.level is Permission.UNATTENDED:
            return True
        if request.action in ("read", "edit") and request.paths:
            reaches = self._is_readable if request.action == "read" else self._is_free
            if all(reaches(Path(os.path.realpath(self.copy / path))) for path in request.paths):
                return True
        return self.like(request) in allowed(self.rules)

    def like(self, request: Request) -> str:
        """What a request has in common with those that "always" should cover too."""
        if request.action == "command":
            return self.redact(f"command {_kind_of(request.title)}")
        paths = (path.removeprefix(f"{self.copy}/") for path in request.paths)
        return self.redact(f"{request.action} {', '.join(paths) or request.title}")

    def _is_own(self, path: Path) -> bool:
        return any(path.is_relative_to(folder.resolve()) for folder in (self.copy, self.temp))

    def _is_readable(self, path: Path) -> bool:
        return self._is_own(path) or any(path.is_relative_to(folder.resolve()) for folder in self.readable)

    def _is_free(self, path: Path) -> bool:
        names = [part.lower() for part in path.parts[len(self.copy.resolve().parts) :]]
        settings = {".git", *(Path(each).parts[0].lower() for each in self.guarded if not each.endswith(".md"))}
        return self._is_own(path) and settings.isdisjoint(names)


def allowed(rules: Path) -> list[str]:
    return read_state(rules, lambda allowed: list(allowed), "Delete it to forget what was allowed.") or []


def set_allowed(rules: Path, likes: Sequence[str]) -> None:
    write_private(rules, json.dumps({"allowed": sorted(set(likes))}, indent=2).encode())


def _kind_of(command: str) -> str:
    """A known kind, with "…" for any arguments. Any other command is only like itself."""
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    if len(words) == 3 and re.fullmatch(r"(/usr)?(/bin/)?(ba|z)?sh", words[0]) and words[1] in ("-c", "-lc"):
        return _kind_of(words[2])
    if re.search(r"[;&|<>`$(){}\n…]", command):
        return command
    heads = (" ".join(words[:length]) for length in (3, 2, 1))
    return next((f"{head} …" for head in heads if _KINDS.fullmatch(head)), command)
