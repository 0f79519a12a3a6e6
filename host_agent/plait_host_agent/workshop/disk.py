"""What takes a host's disk, and freeing what can be made again. Any process may do either, beside a running daemon."""

from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from plait_host_agent.folders import Folders
from plait_host_agent.holdings.copy_slots import State, fresh, prune, slots
from plait_host_agent.journal import Journal
from plait_host_agent.workshop import cache
from plait_host_agent.workshop.bench import PREFIX
from plait_integration.worktrees.listings import disk_usage
from plait_proto.ids import work_of


@dataclass(frozen=True)
class Use:
    what: str
    bytes: int
    stays: str = ""  # why
    work: str | None = None


def survey(folders: Folders, free: bool) -> list[Use]:
    homes = [folders.copies(project) for project in folders.projects()]
    spares = sum(_unused(home, free) for home in (*homes, folders.trials))
    setups = disk_usage(folders.setups)
    if free:
        cache.trim(folders.setups, -1)
        prune(folders.setups)

    works: Counter[str] = Counter()
    benches = 0
    for slot in (slot for home in homes for slot in home.glob("copy-*")):
        if (id := slot.name.removeprefix("copy-")).startswith(PREFIX):
            benches += disk_usage(slot)
        else:
            works[work_of(id)] += disk_usage(slot)

    packages = folders.home / "caches"
    size, busy = disk_usage(packages), bool(benches) or _is_busy(folders)
    if free and size and not busy:
        with suppress(FileNotFoundError), fresh(folders.trials) as rubbish:
            packages.rename(rubbish / packages.name)
    return [
        Use("spare copies", spares),
        Use("setup cache", setups),
        Use("package caches", size, "in use" if busy else ""),
        *([Use("copies for checks and previews", benches, "in use")] if benches else []),
        *(Use(f"copies of {id}", size, f"until `plait discard {id}`", id) for id, size in works.most_common()),
        Use("git stores", sum(disk_usage(folders.store(project)) for project in folders.projects()), "needed"),
        Use("transcripts and reports", disk_usage(folders.root / "works"), "until their works are discarded"),
    ]


def _unused(folder: Path, free: bool) -> int:
    return prune(folder) if free else sum(disk_usage(slot) for state in State for slot in slots(folder, state))


def _is_busy(folders: Folders) -> bool:
    if slots(folders.trials, State.BUSY) or any(folders.root.glob("works/*/*/baseline")):
        return True
    if not folders.journal.exists():
        return False
    with closing(Journal(folders.journal)) as journal:
        return bool(journal.unended())
