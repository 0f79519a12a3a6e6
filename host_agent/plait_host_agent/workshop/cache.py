"""The dependency folders that setup installed, by what it read, to give later copies a head start.

They are copied both ways, never linked, and setup runs again on top of them.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.holdings.copies import DISK_RESERVE, Copy
from plait_host_agent.holdings.copy_slots import claim, fresh, names
from plait_host_agent.holdings.local_files import is_free
from plait_integration.comparing.layouts import is_manifest
from plait_integration.comparing.patterns import matching
from plait_integration.snapshots.provided import is_dependencies
from plait_integration.worktrees.listings import disk_usage, remove_tree
from plait_proto.project_file import ProjectFile

_SETTINGS = (
    *(".npmrc", ".yarnrc*", ".pnpmfile.*", "bunfig.toml", "*.patch", "uv.toml", "poetry.toml"),
    *(".nvmrc", ".node-version", ".python-version", ".ruby-version", ".tool-versions", "*mise.toml"),
)
# With these, installing copies the project's own sources.
_COPIES_SOURCES = '"file:|"injected"|inject-?[wW]orkspace'
# Bytecode names its source's path. By its state file, pnpm would skip an install and its scripts on times alone.
_LEFT_OUT = ("__pycache__", ".pnpm-workspace-state*")
_RECORD = "record.json"


def key(copy: Copy, project: ProjectFile, *circumstances: object) -> str:
    store, commit = copy.store, copy.laid
    records = (record.split(b"\t", 1) for record in store.git.records("ls-tree", "-r", "-z", commit))
    entries = {path: entry for entry, path in records}
    named = matching(store, [*_SETTINGS, *project.setup_inputs, *project.warnings.dependencies], entries)
    named |= {os.fsencode(word.removeprefix("./")) for word in re.findall(r"[\w./-]+", project.setup or "")}
    inputs = {p: entry for p, entry in entries.items() if p in named or is_manifest(p) or b" commit " in entry}
    npm = (path for path in inputs if path.endswith((b"package.json", b"pnpm-workspace.yaml", b".npmrc")))
    if store.git.on_paths("grep", "-lE", _COPIES_SOURCES, commit, paths=npm, ok=(0, 1)):
        inputs = entries
    facts = store.path, project.setup, inputs, copy.local(), os.environ.get("PATH"), circumstances
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Entry:
    path: Path

    def save(self, copy: Copy, made: list[str], budget: int) -> None:
        """Of the paths that setup `made`, keep the dependency folders that can move. With none, it only takes note."""
        name, parts, size = copy.path.parent.name, {}, 0
        with suppress(OSError), fresh(self.path.parent) as draft:
            for number, path in enumerate(made):
                if not is_dependencies(copy.path / path):
                    continue
                weight, part = disk_usage(copy.path / path), draft / str(number)
                if size + weight > budget or 2 * weight > shutil.disk_usage(draft).free - DISK_RESERVE:
                    continue
                _run("cp", "-a", copy.path / path, part)
                for pattern in _LEFT_OUT:
                    _run("find", part, "-name", pattern, "-prune", "-exec", "rm", "-rf", "{}", "+")
                # All of a project's copies have one path but for this name, which no quoting or escaping changes.
                texts = _run("grep", "-rlF", "--null", "-D", "skip", name, part, ok=(0, 1))
                links = _run("find", part, "-lname", f"*{name}*", "-print0")
                if any(b"\0" in file.read_bytes() for file in texts):
                    remove_tree(part)
                else:
                    parts[path], size = [str(file.relative_to(part)) for file in texts + links], size + weight
            (draft / _RECORD).write_text(json.dumps({"name": name, "made": made, "parts": parts, "size": size}))
            draft.rename(self.path)
            trim(self.path.parent, budget)

    def restore(self, copy: Copy) -> list[str]:
        """Returns all that setup made when this was saved, or nothing if there is nothing to restore."""
        record = json.loads((self.path / _RECORD).read_bytes())
        os.utime(self.path)
        old, new = record["name"], copy.path.parent.name
        for path, moved in record["parts"].items():
            if not is_free(copy.path, path, ()):
                raise FileExistsError(path)
            _run("cp", "-a", self.path / str(record["made"].index(path)), copy.path / path)
            for file in (copy.path / path / name for name in moved):
                if file.is_symlink():
                    target = os.readlink(file).replace(old, new)
                    file.unlink()
                    file.symlink_to(target)
                else:
                    file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))
        self.path.stat()  # it may have been pruned meanwhile
        return list(record["made"]) if record["parts"] else []


def trim(cache: Path, budget: int) -> None:
    """The least recently used go first."""
    entries = [cache / name for name in names(cache) if re.fullmatch("[0-9a-f]{32}", name)]
    for entry in sorted(entries, key=os.path.getmtime, reverse=True):
        with suppress(OSError, ValueError):
            budget -= json.loads((entry / _RECORD).read_bytes())["size"]
        if budget < 0:
            forget(entry)


def forget(entry: Path) -> None:
    with claim(entry):
        pass


def _run(*command: str | Path, ok: tuple[int, ...] = (0,)) -> list[Path]:
    """The system's tools, since Python would hold its lock for most of a hundred thousand small files."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={"PATH": os.defpath})
    if done.returncode not in ok:
        raise OSError(done.stderr.decode(errors="replace")[-500:])
    return [Path(os.fsdecode(path)) for path in done.stdout.split(b"\0")[:-1]]
