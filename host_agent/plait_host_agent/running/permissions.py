"""Which of a tool's requests need no person."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.harnesses.listener import Request
from plait_proto.agents import Permission
from plait_proto.files import read_state, write_private

# What these do is in their arguments, so their name alone is no kind of command.
_NEED_A_VERB = {"git", "gh", "npm", "pnpm", "yarn", "bun", "uv", "pip", "poetry", "cargo", "go", "docker", "make"}
_ONLY_AS_GIVEN = re.compile(
    r"(?:ba|z|da|fi)?sh|python[\d.]*|node|deno|perl|ruby|php|[gm]?awk|sed|find|env|xargs|eval|exec|command|sudo|doas"
    r"|time|timeout|nice|nohup|watch|npx|uvx|rm|mv|cp|dd|tee|chmod|chown|kill|curl|wget|ssh|scp|rsync"
)
_RUNS_THE_NEXT = {"run", "exec", "x", "dlx"}


@dataclass(frozen=True)
class Policy:
    level: Permission
    copy: Path
    temp: Path
    guarded: Sequence[str]  # the tool's settings in the project, by which it could give itself more
    rules: Path

    def allows(self, request: Request) -> bool:
        if self.level is Permission.UNATTENDED:
            return True
        if request.action in ("read", "edit") and request.paths:
            reaches = self._is_own if request.action == "read" else self._is_free
            if all(reaches(Path(os.path.realpath(self.copy / path))) for path in request.paths):
                return True
        return self.like(request) in allowed(self.rules)

    def like(self, request: Request) -> str:
        """What a request has in common with those that "always" should cover too."""
        if request.action == "command":
            return f"command {_kind_of(request.title)}"
        paths = (path.removeprefix(f"{self.copy}/") for path in request.paths)
        return f"{request.action} {', '.join(paths) or request.title}"

    def _is_own(self, path: Path) -> bool:
        return any(path.is_relative_to(folder.resolve()) for folder in (self.copy, self.temp))

    def _is_free(self, path: Path) -> bool:
        names = [part.lower() for part in path.parts[len(self.copy.resolve().parts) :]]
        settings = {".git", *(Path(each).parts[0].lower() for each in self.guarded if not each.endswith(".md"))}
        return self._is_own(path) and settings.isdisjoint(names)


def allowed(rules: Path) -> list[str]:
    return read_state(rules, lambda allowed: list(allowed), "Delete it to forget what was allowed.") or []


def set_allowed(rules: Path, likes: Sequence[str]) -> None:
    write_private(rules, json.dumps({"allowed": sorted(set(likes))}, indent=2).encode())


def _kind_of(command: str) -> str:
    """Its program and verb, with "…" for any arguments. A command that could hide another is only like itself."""
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    if len(words) == 3 and re.fullmatch(r"(/usr)?(/bin/)?(ba|z)?sh", words[0]) and words[1] in ("-c", "-lc"):
        return _kind_of(words[2])
    if not words or re.search(r"[;&|<>`$(){}\n…]", command) or "=" in words[0]:
        return command
    length = 1 + (words[0] in _NEED_A_VERB)
    length += length == 2 and len(words) > 1 and words[1] in _RUNS_THE_NEXT
    head = words[:length]
    plain = len(head) == length and all(re.fullmatch(r"[\w./][\w./:-]*", word) for word in head)
    if not plain or any(_ONLY_AS_GIVEN.fullmatch(os.path.basename(word)) for word in (head[0], head[-1])):
        return command
    return f"{' '.join(head)} …"
