"""A plait.toml for a checkout: what its files suggest, and the text that says so."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib.resources import files
from typing import Any

from plait_integration.checkout import Checkout
from plait_proto.project_file import FORMAT, REGENERATE, SETUP, ProjectFile

CHECK, PREVIEW = "check", "preview"
_ORDER = SETUP, CHECK, PREVIEW, FORMAT, REGENERATE
_KEYS = SETUP, PREVIEW, FORMAT, REGENERATE
_DEEPEST = 2
# Folders whose manifests are samples, or somebody else's.
_ASIDE = re.compile(
    r"(^|/)(\.[^/]*|docs?|examples?|samples?|fixtures?|tests?|testdata|vendor|third.party|node_modules)/"
)
_ENV_FILE = re.compile(r"(^|/)\.env(\.(local|dev|development|test))*$")


@dataclass
class Command:
    kind: str
    name: str
    run: str
    part: str = ""  # commands of one part depend on its setup
    folder: str = ""
    minutes: float | None = None
    problem: str = ""  # why it did not pass
    output: str = ""


def of(project: ProjectFile) -> list[Command]:
    """Those of an existing file."""
    found = [Command(kind, kind, run) for kind in _KEYS if (run := getattr(project, kind))]
    found += (Command(CHECK, check.title, check.run, minutes=check.timeout_minutes) for check in project.checks)
    return sorted(found, key=lambda command: _ORDER.index(command.kind))


def propose(checkout: Checkout) -> list[Command]:
    listed = map(os.fsdecode, checkout.git.records("ls-tree", "-r", "-z", "--name-only", "HEAD"))
    tracked = [path for path in listed if path.count("/") <= _DEEPEST + 1 and path.isprintable()]
    folders = {path[: path.rfind("/") + 1] for path in tracked if path.count("/") <= _DEEPEST}
    families = tomllib.loads(files(__package__).joinpath("proposals.toml").read_text())
    found: list[Command] = []
    taken: dict[str, list[str]] = {name: [] for name in families}
    for folder in sorted(folder for folder in folders if not _ASIDE.search(folder)):
        names = [path.removeprefix(folder) for path in tracked if path.startswith(folder)]

        def fits(when: Mapping[str, str], folder: str = folder, names: list[str] = names) -> bool:
            return any(
                not pattern or re.search(pattern, checkout.git.text("show", f"HEAD:{folder}{name}"))
                for glob, pattern in when.items()
                for name in names
                if fnmatchcase(name, glob) and ("/" in glob or "/" not in name)
            )

        for name, family in families.items():
            inside = folder.startswith(tuple(taken[name]))
            tools = (tool for tool in family["tools"] if "lock" in tool or not inside)
            if tool := next((tool for tool in tools if fits(tool.get("when") or {tool["lock"]: ""})), None):
                taken[name].append(folder)
                runs = {kind: tool[kind] for kind in (SETUP, REGENERATE) if kind in tool}
                for entry in family["commands"]:
                    if entry["name"] not in runs and ("when" not in entry or fits(entry["when"])):
                        runs[entry["name"]] = entry["run"].format(**tool)
                found += list(_commands(name, family, folder, runs, found))
    return sorted(found, key=lambda command: _ORDER.index(command.kind))


def _commands(
    family_name: str, family: Mapping[str, Any], folder: str, runs: Mapping[str, str], before: Sequence[Command]
) -> Iterator[Command]:
    for name, run in runs.items():
        title = f"{folder[:-1]} {name}".strip()
        if any(command.name == title for command in before):
            if family.get("fallback"):
                continue
            title = f"{title} ({family_name})"
        there = f"(cd {shlex.quote('./' * folder.startswith('-') + folder[:-1])} && {run})" if folder else run
        yield Command(name if name in _ORDER else CHECK, title, there, f"{family_name} {folder}", folder)


def local_files(checkout: Checkout) -> list[str]:
    asked = ("-c", "core.fsmonitor=false", "ls-files", "-z", "--others", "--ignored", "--exclude-standard")
    ignored = map(os.fsdecode, checkout.git.records(*asked, "--directory"))
    return [path for path in ignored if _ENV_FILE.search(path) and path.isprintable()][:200]


def text(commands: Sequence[Command], local: Sequence[str]) -> str:
    """What did not pass is commented out, with why."""
    lines = [f"local_files = {_quoted(local)}"] if local else []
    for kind in _KEYS:
        own = [command for command in commands if command.kind == kind]
        if passed := [command.run for command in own if not command.problem]:
            lines.append(f"{kind} = {_quoted(passed[0] if kind == PREVIEW else ' && '.join(passed))}")
        for command in own:
            lines += _disabled(command, [f"{kind} = {_quoted(command.run)}"]) if command.problem else []
    for command in (command for command in commands if command.kind == CHECK):
        table = ["[[checks]]", f"name = {_quoted(command.name)}", f"run = {_quoted(command.run)}"]
        folder = re.sub(r"[\\*?\[]", r"\\\g<0>", command.folder)
        table += [f"paths = {_quoted([f'/{folder}'])}"] if folder else []
        lines += ["", *(_disabled(command, table) if command.problem else table)]
    examples = [
        "# No setup or checks were recognised. For example:",
        '# setup = "make deps"',
        '# checks = ["make test"]',
    ]
    return "\n".join(lines if commands else lines + examples).lstrip("\n") + "\n"


def _disabled(command: Command, lines: list[str]) -> list[str]:
    return [f"# {line}" for line in (f"When `plait init` ran, this {command.problem}:", *lines)]


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
