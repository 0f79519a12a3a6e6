"""The projects on this host: each one's store and copies, and the background work that keeps spares ready."""

import asyncio
import os
import re
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import ParamSpec, TypeVar

import structlog

from plait_host_agent.config import HostConfig
from plait_host_agent.folders import Folders
from plait_host_agent.harnesses.environment import apart
from plait_host_agent.holdings.copies import Copies
from plait_host_agent.membership import links
from plait_integration import proving
from plait_integration.checkout import Checkout
from plait_integration.store import Store
from plait_proto import project_file
from plait_proto.errors import PlaitError
from plait_proto.files import write_private
from plait_proto.ids import Commit, commit_id
from plait_proto.parts import MAX_AGENTS
from plait_proto.v1 import host_pb2 as pb

P = ParamSpec("P")
T = TypeVar("T")
# Background work keeps this far from git work that someone waits on, which comes in bursts.
_QUIET_SECONDS = 0.25
_ROUND_SECONDS = 3600
log = structlog.get_logger()


class Project:
    def __init__(self, folders: Folders, id: str) -> None:
        self._folders, self.id = folders, id
        link = next(iter(self._links()), None)
        if not link and not folders.store(id).exists():
            raise PlaitError("This host has no checkout of the project.", "Run `plait link` in one.")
        self.store = Store.open(folders.store(id), link.object_format) if link else Store(folders.store(id))
        # Copies are found by this name, so it must not follow a checkout that is linked later.
        if not (named := folders.copy_name(id)).exists():
            name = re.sub(r"[^\w-]+", "-", Path(link.root).name if link else "", flags=re.ASCII).strip("-")[:60]
            write_private(named, (name or "project").encode())
        self.copies = Copies(folders.copies(id), self.store, self.checkout, named.read_text())
        self.latest_base: Commit | None = None
        self.running: set[str] = set()

    def checkout(self) -> Checkout | None:
        return next(iter(self._checkouts()), None)

    def roots(self) -> tuple[Path, ...]:
        return apart([Path(link.root) for link in self._links()])

    def describe(self) -> pb.Head:
        if not (checkout := self.checkout()):
            raise PlaitError("The project's checkout on this host is gone.", "Run `plait link` in another.")
        file = project_file.load(checkout.root)
        file.hooks = bool(checkout.commit_hook("pre-commit")) if file.hooks is None else file.hooks
        return pb.Head(commit=checkout.head(), branch=checkout.branch() or "", project_file=file.model_dump_json())

    def find(self, commit: Commit) -> bool:
        """Whether the commit is in the store, once the checkouts have been tried."""
        for checkout in self._checkouts() if self.store.shallow() else ():
            if not any(checkout.common_dir.glob("objects/pack/*.promisor")):
                self.store.deepen(checkout)
        return self.store.has(commit) or any(self.store.take(checkout, commit) for checkout in self._checkouts())

    def take_head(self) -> Commit | None:
        with suppress(PlaitError):
            if (checkout := self.checkout()) and self.find(head := checkout.head()):
                return head
        return None

    def tips(self) -> list[Commit]:
        return [commit for checkout in self._checkouts() for commit in proving.tips(checkout)]

    def prove(self, challenge: pb.Challenge) -> pb.Proof:
        if not (commit := next(filter(self.find, map(commit_id, challenge.commits)), None)):
            return pb.Proof()
        return pb.Proof(commit=commit, digest=proving.proof(self.store, commit, challenge.nonce))

    def tidy(self, spares: int, budget: int, most: int) -> bool:
        if not self.latest_base and (head := self.take_head()):
            self.latest_base = self.latest_base or head
            return True  # a request may have come meanwhile, and goes first
        # Copies in use come back as spares, which costs far less than making others and deleting these.
        if self.copies.tidy(self.latest_base, max(spares - len(self.running), min(spares, 1)), budget, most):
            return True
        self.store.collect()
        return False

    def _links(self) -> list[links.Link]:
        return [link for link in links.every(self._folders) if link.project == self.id]

    def _checkouts(self) -> Iterable[Checkout]:
        for link in self._links():
            with suppress(PlaitError, OSError):
                state = os.lstat(f"{link.root}/.git")
                if checkout := _linked(link, state.st_ino, state.st_ctime_ns):
                    yield checkout


@lru_cache(64)
def _linked(link: links.Link, *_stamp: int) -> Checkout | None:
    """Asked again only once its `.git` has changed, as it has if another repository has taken its place."""
    return checkout if link.fits(checkout := Checkout.find(Path(link.root))) else None


class Projects:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._open: dict[str, Project] = {}
        self._opening = threading.Lock()  # threads ask for projects too
        self._untidy = OrderedDict[Project, None]()
        self._wake: Callable[[], object] = lambda: None
        self._urgent = 0
        self._last_urgent = 0.0

    def __getitem__(self, id: str) -> Project:
        with self._opening:
            if id not in self._open:
                self._open[id] = Project(self._folders, id)
                self.needs_tidying(self._open[id])
        return self._open[id]

    async def run(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Git work that someone waits on."""
        self._urgent += 1
        try:
            return await asyncio.to_thread(function, *args, **kwargs)
        finally:
            self._urgent -= 1
            self._last_urgent = time.monotonic()

    def anticipate(self, id: str) -> None:
        with suppress(PlaitError, OSError):  # whatever needs the project will say what is wrong with it
            asyncio.get_running_loop().run_in_executor(None, self[id].copies.anticipate)

    def needs_tidying(self, project: Project) -> None:
        self._untidy[project] = None
        self._wake()

    async def keep_tidy(self, config: Callable[[], HostConfig]) -> None:
        woken = asyncio.Event()
        self._wake = partial(asyncio.get_running_loop().call_soon_threadsafe, woken.set)
        while True:
            woken.clear()
            if not self._untidy:
                try:
                    async with asyncio.timeout(_ROUND_SECONDS):
                        await woken.wait()
                except TimeoutError:  # discarded objects fall due with time alone
                    self._untidy |= dict.fromkeys([*self._open.values()])
                continue
            while self._urgent or time.monotonic() - self._last_urgent < _QUIET_SECONDS:
                await asyncio.sleep(_QUIET_SECONDS / 2)
            project, _ = self._untidy.popitem(last=False)
            try:
                host = config()
                budget, most = int(host.spare_disk_gb * 1e9 / len(self._open)), min(host.max_agents, MAX_AGENTS)
                if await asyncio.to_thread(project.tidy, host.spares, budget, most):
                    self.needs_tidying(project)
            except Exception as error:  # spares only save time, so nothing about them may end the daemon
                log.warning("spare copies could not be prepared", project=project.id, error=str(error))
