"""The commits that go out: the member's own, with the trees that were approved."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from plait_integration.checkout import Checkout
from plait_integration.committing import commit_as_member, filtered, filters_of, unnamed_roles
from plait_integration.forges.api import printable
from plait_integration.git import GitError, lines, readable
from plait_integration.publishing.terms import Request, Step
from plait_integration.publishing.wording import TRAILER, Wording
from plait_integration.store import IDENTITY, Store
from plait_proto.errors import refused
from plait_proto.ids import Commit

_PATIENCE = 120
_FORMAT = "%x00".join(["%H", "%T", "%P", "%an", "%ae", "%aI", "%cn", "%ce", "%cI", "%B"])


@dataclass(frozen=True)
class Logged:
    """An author or a committer is a name, an address and a date."""

    id: Commit
    tree: str
    parents: tuple[Commit, ...]
    author: tuple[str, ...]
    committer: tuple[str, ...]
    message: str

    @property
    def is_plaits(self) -> bool:
        return IDENTITY["GIT_AUTHOR_EMAIL"] in (self.author[1], self.committer[1])

    @property
    def is_internal(self) -> bool:
        """Made in a store, unlike what `plait apply` commits for a member who has no name."""
        return self.is_plaits and self.author[2].startswith("2000-01-01")  # a store's fixed author date

    @property
    def line(self) -> str:
        return (
            "uncommitted edits"
            if self.is_internal
            else f"{self.id[:12]} {printable(self.message.splitlines()[0] if self.message else '')}"
        )

    def is_of(self, work: str) -> bool:
        return f"{TRAILER}: {work}" in self.message.rstrip().rpartition("\n\n")[2].splitlines()


def log(store: Store, tip: Commit, without: Iterable[Commit]) -> list[Logged]:
    """Parents first."""
    asked = lines([tip, *(f"^{commit}" for commit in without)])
    output = store.git.text("log", "-z", "--topo-order", "--reverse", f"--format={_FORMAT}", "--stdin", input=asked)
    fields = output.split("\0")
    rows = (fields[at : at + 10] for at in range(0, len(fields) - 1, 10))
    return [
        Logged(Commit(r[0]), r[1], tuple(map(Commit, r[2].split())), tuple(r[3:6]), tuple(r[6:9]), r[9]) for r in rows
    ]


def refuse_what_cannot_travel(store: Store, checkout: Checkout, unpublished: Sequence[Logged]) -> None:
    """The content behind a pointer is uploaded by the member's own `git push`, and not by one from the store."""
    asked = lines(commit.id for commit in unpublished if not commit.is_internal)
    raw = store.git.run("diff-tree", "--stdin", "-r", "-z", "--root", "--no-commit-id", "--diff-filter=d", input=asked)
    records = raw.stdout.split(b"\0")[:-1]
    modes = {path: entry.split()[1] for entry, path in zip(records[::2], records[1::2], strict=True)}
    filters = filters_of(checkout, modes)
    if held := [readable(path) for path, mode in modes.items() if mode == b"160000" or filters.get(path) == b"lfs"]:
        raise refused(
            f"Commits that you have not pushed change {held[0]}, whose content is in LFS or in a submodule.",
            "Push them yourself, to any branch, so that the content goes with them. Then publish again.",
        )


def _grouped(store: Store, request: Request) -> Iterator[list[Step]]:
    """A writer shares its commit with the one that takes back what it added, which nobody has approved."""

    @cache
    def added(commit: Commit) -> set[bytes]:
        patch = store.git.run("diff-tree", "-r", "--unified=0", "--text", request.base, commit).stdout
        return set(re.findall(rb"^(?:\+|diff ).*", patch, re.MULTILINE))

    group = []
    for step in request.steps:
        group.append(step)
        if step is request.steps[-1] or added(step.commit) <= added(request.steps[-1].commit):
            yield group
            group = []


class History:
    """`existing` commits are used again where they fit, so that the same result has the same head."""

    def __init__(self, store: Store, checkout: Checkout, wording: Wording, existing: Iterable[Logged]) -> None:
        self._store, self._checkout, self._wording = store, checkout, wording
        self._git = checkout.git.unattended(_PATIENCE)
        self._existing = {(commit.tree, commit.parents): commit.id for commit in existing}

    def write(self, unpublished: Sequence[Logged], title: str, target: str) -> Commit:
        request, store = self._wording.request, self._store
        head = self._base(unpublished, title, target)
        changes, last = [], store.tree(head)
        for steps in (*_grouped(store, request), []) if request.history == "writers" else ([],):
            tree = store.tree(
                filtered(store, self._checkout, request.base, steps[-1].commit if steps else request.result)
            )
            if tree != last:
                changes.append((steps, last := tree))
        for steps, tree in changes:
            # Every subject begins with the title, which is how a member meets a rule such as "feat: …".
            if len(changes) == 1:
                message = self._wording.message(title, *(steps or request.steps))
            else:
                names = ", ".join(map(self._wording.name, steps)) or "formatting"
                message = self._wording.message(f"{title} ({names})", *steps)
            head = self._commit(tree, [head], message)
        return head

    def _base(self, unpublished: Sequence[Logged], title: str, target: str) -> Commit:
        anew: dict[Commit, Commit] = {}
        for old in unpublished:
            parents = [anew.get(parent, parent) for parent in old.parents]
            if old.is_internal:
                subject = f"Merge branch '{target}'" if len(parents) > 1 else f"{title} (uncommitted edits)"
                anew[old.id] = self._commit(old.tree, parents, self._wording.message(subject))
            elif old.is_plaits or parents != list(old.parents):
                anew[old.id] = self._commit(old.tree, parents, old.message, () if old.is_plaits else old.author)
        base = self._wording.request.base
        return anew.get(base, base)

    def _commit(self, tree: str, parents: list[Commit], message: str, author: tuple[str, ...] = ()) -> Commit:
        if existing := self._existing.get((tree, tuple(parents))):
            return existing
        if unnamed_roles(self._git):
            hint = "Say who you are: git config --global user.name NAME && git config --global user.email ADDRESS"
            raise refused("Git has no name and address to put on the commits.", hint)
        git = self._git.having(GIT_OBJECT_DIRECTORY=self._store.path / "objects")
        git = git.having(**dict(zip(["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"], author, strict=False)))
        judged = self._judged(os.fsencode(message))
        try:
            return commit_as_member(git, tree, parents, judged)
        except GitError as error:
            hint = "If you sign your commits, unlock the key in an agent that the host agent reaches, and try again."
            raise GitError(printable(error.message), hint) from None

    def _judged(self, message: bytes) -> bytes:
        """As the project's commit-msg hook leaves it."""
        if not (hook := self._checkout.commit_hook("commit-msg")):
            return message
        with self._store.scratch() as folder:
            (file := folder / "COMMIT_EDITMSG").write_bytes(message)
            # As an alias it gets git's environment, its time limit, and a shell if it has no #! line.
            alias = f"alias.commit-msg=!{shlex.quote(str(hook))} 2>&1"
            done = self._git.having(GIT_EDITOR=":").run("-c", alias, "commit-msg", file, ok=range(-64, 256))
            if done.returncode:
                subject, said = readable(message.partition(b"\n")[0]), printable(readable(done.stdout))[-2000:].strip()
                raise refused(
                    f'The commit-msg hook refused "{subject}":\n{said}',
                    "Give a title that it takes: each commit's subject begins with the title.",
                )
            return file.read_bytes()
