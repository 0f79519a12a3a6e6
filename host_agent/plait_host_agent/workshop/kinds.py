"""What each kind of run does: check, finish and regenerate."""

import shlex
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field

from plait_host_agent.running.transcript import Transcript
from plait_host_agent.site import Site
from plait_host_agent.workshop.bench import Unready, opened, project_file
from plait_host_agent.workshop.commands import FAILED, SKIPPED, TIMED_OUT, Bench, Done, in_thread
from plait_host_agent.workshop.turns import turn
from plait_integration.combining import clashes, resolutions
from plait_integration.combining.combine import Writer, combine
from plait_integration.comparing.layouts import is_lock, is_manifest
from plait_integration.comparing.patterns import matching
from plait_integration.git import readable
from plait_integration.snapshots import trees
from plait_integration.store import Store
from plait_proto.errors import PlaitError
from plait_proto.ids import Commit, commit_id
from plait_proto.project_file import FORMAT, HOOKS, REGENERATE, Check
from plait_proto.v1 import host_pb2 as pb


@dataclass
class Run:
    site: Site
    assignment: pb.Assignment
    order: pb.RunOrder
    transcript: Transcript
    steps: list[Done] = field(default_factory=list)

    @property
    def store(self) -> Store:
        return self.site.projects[self.assignment.project_id].store

    @asynccontextmanager
    async def bench(self, commit: Commit, set_up: bool = True) -> AsyncIterator[Bench]:
        async with opened(self.site, self.assignment, commit, self.transcript, set_up=set_up) as bench:
            self.steps += bench.steps
            yield bench

    def skip(self, name: str, reason: str) -> None:
        self.steps.append(Done(name, SKIPPED, reason))
        self.transcript.write("notice", f"{name}: skipped, as {reason}")


async def check(run: Run) -> Commit | None:
    order, store = run.order, run.store
    if order.writers:
        writers = [Writer(each.agent, commit_id(each.start), commit_id(each.item.commit)) for each in order.writers]
        combined = await in_thread(combine, store, commit_id(order.since), writers)
        if combined.conflict:
            return None
    commit = combined.commit if order.writers else commit_id(order.commit)
    checks = [each for each in project_file(run.assignment).checks if each.title in (order.only or [each.title])]

    def applies(check: Check) -> bool:
        scoped = check.paths and order.since
        return not scoped or bool(matching(store, check.paths, store.touched(commit_id(order.since), commit)))

    due = await in_thread(lambda: list(filter(applies, checks)))
    async with run.bench(commit) if due else nullcontext() as bench:
        for each in checks:
            if not (bench and each in due):
                run.skip(each.title, "the change touches none of its paths")
                continue
            alone = turn("check", run.assignment.project_id)
            if each.exclusive and alone.locked():
                run.transcript.write("notice", f"{each.title}: waiting for its turn")
            async with alone if each.exclusive else nullcontext():
                run.steps.append(await bench.run(each.title, each.run, each.timeout_minutes, blind=True))
    return None


async def finish(run: Run) -> Commit | None:
    project, store, commit = project_file(run.assignment), run.store, commit_id(run.order.commit)
    since, hooks = commit_id(run.order.since or run.assignment.base.commit), project.hooks is not False
    checkout = await in_thread(run.site.projects[run.assignment.project_id].checkout) if hooks else None
    hook = await in_thread(checkout.commit_hook, "pre-commit") if checkout else None
    tree = ""
    if project.format or hook:
        own = {path for path, how in (await in_thread(store.touched, since, commit)).items() if how != "D"}
        async with run.bench(commit) as bench:
            tree = await _stage(bench, since, own)
            if project.format:
                run.steps.append(await bench.run(FORMAT, project.format))
                if run.steps[-1].failed:
                    return None
                tree = await _stage(bench, since, own)
            if hook:
                command = f"GIT_INDEX_FILE=.git/index GIT_EDITOR=: {shlex.quote(str(hook))}"
                done = await bench.run(HOOKS, command)
                if done.failed and done.reason != TIMED_OUT and await _stage(bench, since, own) != tree:
                    done = await bench.run(HOOKS, command)
                run.steps.append(done)
                tree = tree if done.failed else await in_thread(_edited, bench, own.__contains__)
    if hooks and not hook:
        run.skip(HOOKS, "this host's checkout has no pre-commit hook")
    changes = await in_thread(store.touched, commit, tree) if tree else {}
    return await in_thread(store.commit, tree, [commit], "Format\n") if changes else None


async def _stage(bench: Bench, since: Commit, own: Collection[bytes]) -> str:
    """Make the copy look as before a commit of the change. Returns the tree that this commit would have."""
    tree = await in_thread(_edited, bench, own.__contains__)
    # Git in a copy can be made to run commands, so it runs as they do.
    async with bench.spawn(f"git update-ref HEAD {since} && git read-tree --reset {tree}") as child:
        if await child.wait():
            raise PlaitError(f"The change could not be staged: {bench.output}")
    return tree


def _edited(bench: Bench, wanted: Callable[[bytes], bool]) -> str:
    """The tree that the copy began with, and the edits to the files that are wanted."""
    store, start, edited = bench.copy.store, bench.copy.start, bench.copy.snapshot().tree
    return trees.picked(store, start, edited, filter(wanted, store.touched(start, edited)))


async def regenerate(run: Run) -> Commit | None:
    store, conflict, command = run.store, commit_id(run.order.commit), project_file(run.assignment).regenerate
    if not command:
        raise Unready(Done(REGENERATE, FAILED, "plait.toml has no `regenerate` command"))
    await in_thread(store.require, conflict)
    found = clashes.load((await in_thread(store.read, [conflict]))[0])
    paths = {path for clash in found for path in (*clash.files, *clash.involved)}
    if (others := sorted(readable(path) for path in paths if not is_lock(path))) or not paths:
        listed = "\n".join(others[:50])
        raise Unready(Done(REGENERATE, FAILED, "not every conflicted file is a lock file", output=listed))
    # What is combined so far keeps its versions, and the command adds what the merged manifests ask for.
    tree = await in_thread(trees.picked, store, conflict, f"{conflict}^1", paths)
    # Setup would refuse a lock file that does not fit its manifest.
    async with run.bench(await in_thread(store.commit, tree, [conflict], "Unmarked\n"), set_up=False) as bench:
        run.steps.append(done := await bench.run(REGENERATE, command))
        if done.failed:
            return None
        tree = await in_thread(_edited, bench, lambda path: is_lock(path) or is_manifest(path))
    return await in_thread(resolutions.record, store, conflict, tree)


KINDS = {"check": check, "finish": finish, "regenerate": regenerate}
