"""One project's private copies: taken for an attempt, released after it, and recycled as spares."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from plait_host_agent.holdings import local_files
from plait_host_agent.holdings.copy_slots import State, claim, fresh, make_writable, move, names, prune, slots
from plait_host_agent.holdings.local_files import LocalFiles
from plait_integration.checkout import Checkout
from plait_integration.git import readable
from plait_integration.snapshots import rules
from plait_integration.snapshots.provided import Provided
from plait_integration.snapshots.snapshot import Snapshot, Trail, snapshot_worktree, survey, unchanged
from plait_integration.store import Store
from plait_integration.worktrees import repositories
from plait_integration.worktrees.listings import disk_usage, drift, is_folder, remove_tree
from plait_integration.worktrees.settings import Settings
from plait_integration.worktrees.worktree import Layout, Worktree
from plait_proto.errors import PlaitError, refused
from plait_proto.ids import Commit, checked

__all__ = ["DISK_RESERVE", "Copies", "Copy", "prune", "remove_tree"]

DISK_RESERVE = 1 << 30
_TAKEN = "copy-"
_BLOCK = 4096
_TOGETHER_SECONDS = 0.05
_FRESH_SECONDS = 0.5  # A stray write so shortly before a start is no different from one just after it.
_SETTING_UP, _PROVIDED = "setting-up", "provided"


@dataclass(frozen=True)
class Copy:
    id: str
    path: Path
    start: Commit
    _worktree: Worktree = field(repr=False, compare=False)
    _missing: list[str] | None = field(default=None, compare=False)  # if known: a large layout is slow to read

    def snapshot(self, author: str | None = None, trail: Trail | None = None) -> Snapshot:
        """`author` is the name of a person whose edits these are. A `trail` is followed, and brought up to date."""
        if self.setting_up:
            return unchanged(self._worktree, self.start)
        self._check_present()
        try:
            state, local, told = self._worktree.state, LocalFiles.of(self._worktree), rules.Omissions()
            provided = Provided.load(state / _PROVIDED)
            taken = snapshot_worktree(
                self._worktree, self.start, state / "excludes", local.placed, provided, author, trail
            )
            for path in local.asked:
                told.add(path, rules.LOCAL)
            return replace(taken, provided=taken.provided + told.told())
        finally:
            self._check_present()

    @property
    def store(self) -> Store:
        return self._worktree.store

    @property
    def laid(self) -> Commit:
        """The commit whose files it was handed over with."""
        return self._worktree.layout().commit

    @property
    def setting_up(self) -> bool:
        """True too if setup failed or was cut short. Nobody has worked in it then."""
        return (self._worktree.state / _SETTING_UP).exists()

    def begin_setup(self) -> None:
        (self._worktree.state / _SETTING_UP).touch()

    def end_setup(self) -> None:
        """What has changed so far stays out of its snapshots, unless it is changed again."""
        state = self._worktree.state
        survey(self._worktree, state / "excludes", LocalFiles.of(self._worktree).placed).save(state / _PROVIDED)
        (state / _SETTING_UP).unlink()

    def new(self) -> set[str]:
        """The topmost files and folders that were not laid out."""
        layout = self._worktree.layout()
        return {path.removesuffix("/") for path in drift(self.path, layout.listing, layout.submodules).new}

    def local(self) -> dict[str, str]:
        """The project's local files that it was given, with their blob ids."""
        files = LocalFiles.of(self._worktree)
        return {path: files.placed[path].id for path in files.asked}

    def notices(self) -> list[str]:
        lacking = [f"This host lacks the content of {path}." for path in self.missing()[:20]]
        return lacking + [f"The local file {path} was not brought into the copy." for path in self.left_behind()[:20]]

    def trail(self) -> Trail:
        """One that starts from the files as they were handed over."""
        return Trail.start(self._worktree)

    def missing(self) -> list[str]:
        """Submodules left empty and LFS files left as pointers, because the linked checkout lacks their content."""
        lacked = self._worktree.layout().missing if self._missing is None else self._missing
        return [readable(os.fsencode(path)) for path in lacked]

    def left_behind(self) -> list[str]:
        """Local files that were asked for, but were too many, too large or unreadable."""
        return [readable(os.fsencode(path)) for path in LocalFiles.of(self._worktree).left]

    def _check_present(self) -> None:
        readable_folder = is_folder(self.path) and os.access(self.path, os.R_OK | os.X_OK)
        if not (readable_folder and names(self.path)):
            raise self._worktree.deleted()


class Copies:
    def __init__(self, folder: Path, store: Store, checkout: Callable[[], Checkout | None], name: str) -> None:
        self.folder = folder.absolute()
        self._store = store
        self._checkout = checkout
        self._name = name
        self._preparing = threading.Lock()
        self._awaiting = threading.Lock()
        self._reading, self._read = threading.Lock(), (0.0, Settings())
        self._looking = threading.Lock()
        self._looked_over: dict[int, tuple[float, Layout]] = {}  # by inode, since claiming a slot renames it
        self._sizes: dict[Commit | None, int] = {}
        self._taking: list[str] = []

    def take(
        self,
        id: str,
        start: Commit,
        restore: Commit | None = None,
        local: Sequence[str] = (),
        asked: Sequence[str] = (),
    ) -> Copy:
        """A copy at `start`, with the files of `restore` as uncommitted edits. Asked again, it gives the same one.

        It also gets the checkout's ignored files at or under the paths in `local`, and the untracked ones that
        the project has `asked` for. Neither ever enter a snapshot.
        """
        if os.path.lexists(self._slot(id)):
            if (copy := self.find(id)) and copy.start == start and is_folder(copy.path):
                return copy
            raise refused(f"There is another copy named {id}.", "Release it first.")
        self._store.require(start, restore or start)
        with self._explained("A copy could not be made"), ExitStack() as stack:
            self._taking.append(id)
            stack.callback(self._taking.remove, id)
            settings = self._settings()
            with self._looking:
                pass
            for again in False, True:
                if again:
                    self._await_spare()
                with claim(*self._reusable()) as slot:
                    if slot and (layout := self._reset(slot, start, settings)):
                        return self._hand_over(slot, id, layout, restore, settings, local, asked)
            with fresh(self.folder) as slot:
                layout = self._worktree(slot).fill(start, settings, at_once=len(self._taking))
                return self._hand_over(slot, id, layout, restore, settings, local, asked)

    def anticipate(self) -> None:
        """Look the next spare over while the order that will take it is still on its way."""
        with self._looking, suppress(PlaitError, OSError):
            for slot in self._reusable()[:1]:
                if (worktree := self._worktree(slot)).is_intact(layout := worktree.layout()):
                    self._looked_over = {slot.stat().st_ino: (time.monotonic() + _FRESH_SECONDS, layout)}

    def find(self, id: str) -> Copy | None:
        worktree = self._worktree(self._slot(id))
        try:
            start = Commit((worktree.state / "start").read_text())
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Copy(id, worktree.root, start, worktree)

    def ids(self) -> list[str]:
        return [name.removeprefix(_TAKEN) for name in names(self.folder) if name.startswith(_TAKEN)]

    def release(self, id: str, history: Path | None = None) -> None:
        """Give up a copy whose files are safe. A `.git` with objects of its own moves to `history`."""
        slot = self._slot(id)
        root = self._worktree(slot).root
        with self._explained("The copy could not be released"), suppress(FileNotFoundError):
            if history and all(map(make_writable, (slot, root, root / ".git"))):
                repositories.rescue(root / ".git", history)
            move(slot, State.RELEASED)

    def tidy(self, commit: Commit | None, spares: int, budget: int, most: int = 0) -> bool:
        """One step towards `spares` spares at `commit`, within `budget` bytes. False when nothing was left to do.

        Used copies are recycled up to `most`, since a project that has needed so many at once will again.
        """
        with self._explained("Spare copies could not be tidied"):
            self.folder.mkdir(parents=True, exist_ok=True)
            ready, released = slots(self.folder, State.SPARE), slots(self.folder, State.RELEASED)
            settled = [slot for slot in ready if self._worktree(slot).settled]
            room = shutil.disk_usage(self.folder).free - DISK_RESERVE
            size = self._size(commit, ready) if spares else 1
            wanted = min(spares, budget // size) if room > 0 else 0
            kept = min(max(spares, most), budget // size) if wanted else 0
            if len(ready) < kept and released:
                self._recycle(released[0], commit)
            elif surplus := released + ready[kept:]:
                for slot in surplus:
                    with suppress(FileNotFoundError):
                        move(slot, State.BUSY)
            elif outdated := [slot for slot in ready if not self._is_at(slot, commit)]:
                self._recycle(outdated[0], commit)
            elif commit and len(ready) < wanted and size < room and (settled or not ready):
                self._make_spare(commit, settled)
            elif unsettled := [slot for slot in ready if slot not in settled]:
                self._settle(unsettled[0])
            else:
                with claim(*slots(self.folder, State.BUSY)) as rubbish:
                    return rubbish is not None
            return True

    def _settings(self) -> Settings:
        """Those who start together share one reading."""
        with self._reading:
            if time.monotonic() > self._read[0]:
                self._read = time.monotonic() + _TOGETHER_SECONDS, Settings.of(self._checkout())
            return self._read[1]

    def _slot(self, id: str) -> Path:
        return self.folder / f"{_TAKEN}{checked(id)}"

    def _worktree(self, slot: Path) -> Worktree:
        return Worktree(self._store, slot / self._name, slot / ".plait-host")

    def _reusable(self) -> list[Path]:
        spares = sorted(slots(self.folder, State.SPARE), key=lambda slot: not self._worktree(slot).settled)
        return spares + slots(self.folder, State.RELEASED)

    def _await_spare(self) -> None:
        """A spare that is on its way is ready sooner than a cold copy, but serves only one."""
        if self._awaiting.acquire(blocking=False):
            with self._preparing:
                self._awaiting.release()

    def _reset(self, slot: Path, commit: Commit | None, settings: Settings) -> Layout | None:
        """None for a slot that is damaged beyond reuse."""
        worktree = self._worktree(slot)
        try:
            for name in set(names(slot)) - {worktree.root.name, worktree.state.name}:
                remove_tree(slot / name)
            until, layout = self._looked_over.pop(slot.stat().st_ino, (0, None))
            intact = layout if until > time.monotonic() else None
            return worktree.reset(commit or worktree.layout().commit, settings, intact)
        except (PlaitError, OSError):
            return None

    def _hand_over(
        self,
        slot: Path,
        id: str,
        layout: Layout,
        restore: Commit | None,
        settings: Settings,
        local: Sequence[str],
        asked: Sequence[str],
    ) -> Copy:
        worktree = self._worktree(slot)
        repositories.create(worktree, layout, slot / ".git", settings.excludes)
        # To the host the restored files are then tracked, whatever ignores them.
        laid = worktree.reset(restore, settings) if restore and restore != layout.commit else layout
        worktree.hand_over()
        for record in _SETTING_UP, _PROVIDED:
            (worktree.state / record).unlink(missing_ok=True)
        borrowed = local_files.place(worktree, self._checkout() if local or asked else None, local, asked)
        if borrowed.placed:
            (slot / ".git/info/exclude").write_bytes(settings.excludes + borrowed.patterns())
        (slot / ".git").rename(worktree.root / ".git")
        (worktree.state / "excludes").write_bytes(settings.excludes)
        (worktree.state / "start").write_text(layout.commit)
        worktree = self._worktree(slot.rename(self._slot(id)))
        return Copy(id, worktree.root, layout.commit, worktree, laid.missing)

    def _recycle(self, candidate: Path, commit: Commit | None) -> None:
        with self._preparing, claim(candidate) as slot:
            if slot and self._reset(slot, commit, self._settings()):
                self._worktree(slot).mark()
                move(slot, State.SPARE)

    def _make_spare(self, commit: Commit, models: list[Path]) -> None:
        with self._preparing, fresh(self.folder) as slot:
            worktree, cloned = self._worktree(slot), False
            with suppress(PlaitError, OSError):  # the model stays on offer, and may be taken
                cloned = bool(models) and worktree.clone(self._worktree(models[0]))
            if not cloned:
                worktree.fill(commit, self._settings())
            if not self._awaiting.locked():
                self._sizes = {commit: max(_BLOCK, disk_usage(slot))}
            worktree.mark()
            move(slot, State.SPARE)

    def _settle(self, candidate: Path) -> None:
        # The spare stays on offer during the wait.
        with suppress(FileNotFoundError):
            time.sleep(self._worktree(candidate).seconds_until_settling())
        with self._preparing, claim(candidate) as slot, suppress(PlaitError, OSError):
            if slot:
                move(slot, State.SPARE if self._worktree(slot).settle() else State.RELEASED)

    def _is_at(self, slot: Path, commit: Commit | None) -> bool:
        with suppress(PlaitError):
            return commit in (None, self._worktree(slot).layout().commit)
        return False

    def _size(self, commit: Commit | None, spares: list[Path]) -> int:
        """The bytes that a spare takes: measured where there is one, and otherwise reckoned from the commit."""
        if commit not in self._sizes:
            size = disk_usage(spares[0]) if spares else 0
            if commit and not size:
                sizes = self._store.git.text("ls-tree", "-r", "-t", "--format=%(objectsize)", commit).split()
                size = sum(-(-int(size) // _BLOCK) if size.isdigit() else 1 for size in sizes) * _BLOCK
            if not size:
                return _BLOCK
            self._sizes = {commit: size}
        return self._sizes[commit]

    @contextmanager
    def _explained(self, what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PlaitError(f"{what}: {error}.", f"Check the space and permissions at {self.folder}.") from error
