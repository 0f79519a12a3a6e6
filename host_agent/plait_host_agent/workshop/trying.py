"""Trying a project's commands in a copy of its HEAD, as a host would run them. It needs no daemon."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from plait_host_agent import confinement
from plait_host_agent.equipment import Equipment
from plait_host_agent.folders import Folders
from plait_host_agent.harnesses.environment import apart
from plait_host_agent.holdings import local_files
from plait_host_agent.holdings.copies import Copies
from plait_host_agent.holdings.copy_slots import fresh
from plait_host_agent.running.transcript import Transcript
from plait_host_agent.workshop import serving
from plait_host_agent.workshop.bench import laid
from plait_host_agent.workshop.commands import FAILED, PASSED, Bench, Done
from plait_host_agent.workshop.proposing import CHECK, PREVIEW, Command
from plait_integration.checkout import Checkout
from plait_integration.comparing.patterns import matching
from plait_integration.store import Store
from plait_proto.project_file import SETUP, ProjectFile

_NOT_FOUND = "exited with status 127"


async def each(
    folders: Folders, checkout: Checkout, project: ProjectFile, commands: Sequence[Command], say: Callable[[str], None]
) -> bool:
    """Gives a problem to each command that does not pass. Returns whether they ran confined."""
    folders.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    equipment, head = Equipment.load(folders), checkout.head()
    if unconfined := await confinement.unavailable(equipment.config.confinement, folders.home):
        say(f"They run unconfined. {unconfined}")
    with fresh(folders.trials) as folder, closing(Transcript(folder / "transcript")) as transcript:
        store = Store.open(folder / "store", checkout.object_format)
        await asyncio.to_thread(store.take, checkout, head)
        copies, roots = Copies(folder / "copies", store, lambda: checkout, "project"), apart([checkout.root])
        async with laid(equipment, copies, roots, project, head, transcript, not unconfined) as bench:
            for notice in bench.copy.notices():
                say(notice)
            if bench.copy.missing():
                say("Fetch it into this checkout: git submodule update --init --recursive, or git lfs pull.")
            for doubt in _unmatched(project, checkout, store):
                say(doubt)
            for command in commands:
                if any(other.kind == SETUP and other.part == command.part and other.problem for other in commands):
                    command.problem = "was not tried, as its setup failed"
                    continue
                say(f"{command.name}: {command.run}")
                done = await _try(bench, command)
                command.problem, command.output = _problem(done), done.output if done.failed else ""
                say(f"  {command.problem or 'passed'} after {done.seconds:.1f} s")
                for line in command.output.splitlines()[-15:]:
                    say(f"  | {line}")
    return not unconfined


def _unmatched(project: ProjectFile, checkout: Checkout, store: Store) -> Iterator[str]:
    for glob in project.local_files:
        if not local_files.matches(checkout, [glob]):
            yield f"local_files: {glob} matches no untracked file in this checkout."
    tracked = store.git.records("ls-tree", "-r", "-z", "--name-only", checkout.head())
    for check in project.checks:
        if check.paths and not matching(store, check.paths, tracked):
            yield f"{check.title}: its paths match no committed file, so works may always skip it."


async def _try(bench: Bench, command: Command) -> Done:
    if command.kind != PREVIEW:
        return await bench.run(command.name, command.run, command.minutes, blind=command.kind == CHECK)
    began, reason, seconds = time.monotonic(), "", bench.equipment.config.host.preview_start_seconds
    try:
        await serving.serve(bench, command.run, seconds, lambda _: asyncio.sleep(0))
    except serving.Failed as error:
        reason = str(error).removeprefix("its server ")
    return Done(command.name, FAILED if reason else PASSED, reason, "", bench.output, time.monotonic() - began)


def _problem(done: Done) -> str:
    return "needed a program that was not found" if done.reason == _NOT_FOUND else done.reason
