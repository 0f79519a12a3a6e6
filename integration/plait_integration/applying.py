"""Bringing a result into a member's checkout: the only code that writes there."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from plait_integration.checkout import Checkout
from plait_integration.combining import clashes
from plait_integration.combining.merging import merging
from plait_integration.committing import check_branch_name, commit_as_member, filtered, unnamed_roles
from plait_integration.git import GitError, readable
from plait_integration.store import IDENTITY, Store, copy_objects
from plait_proto.errors import refused
from plait_proto.ids import Commit

_OR_BRANCH = "put the result on a branch of its own with `plait apply --branch NAME`."
_UNFINISHED = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
# Each undoes a setting that would make the merge more, or less, than a fast-forward.
_FAST_FORWARD = ("--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures")
# An index that is not the member's must not run their hooks or leave files in their .git.
_PRIVATE_INDEX = [
    word
    for setting in (
        "core.fsmonitor=false",
        "core.splitIndex=false",
        "core.sparseCheckout=false",
        "core.hooksPath=/dev/null",
    )
    for word in ("-c", setting)
]


@dataclass(frozen=True)
class Applied:
    """No files means that there was nothing to do, or that it was applied already."""

    commit: Commit | None
    files: int


def apply(
    store: Store,
    checkout: Checkout,
    base: Commit,
    result: Commit,
    message: str,
    *,
    files_only: bool,
    earlier: Commit | None = None,
) -> Applied:
    """Bring the change from `base` to `result` onto HEAD as one commit, or only into the working files.

    If the checkout holds an `earlier` result of the same work, only what has changed since is brought in.
    """
    store.require(base, result)
    git_dir = Path(checkout.git.text("rev-parse", "--absolute-git-dir"))
    for name, operation in _UNFINISHED.items():
        if (git_dir / name).exists():
            raise refused(f"A {operation} is in progress in {checkout.root}.", f"Finish or abort it, or {_OR_BRANCH}")
    result, earlier = filtered(store, checkout, base, result), earlier and filtered(store, checkout, base, earlier)
    if files_only:
        return Applied(None, _apply_to_files(store, checkout, base, result, earlier))
    head = checkout.head()
    store.take(checkout, head)
    tree = _merged(store, earlier or base, head, result, "commits made since the work began")
    touched = store.touched(head, tree)
    if not touched:
        return Applied(None, 0)
    folders = {folder for path in touched for folder in _folders(path)}
    edited = [
        path
        for path in checkout.edited_paths()
        if path in touched or path in folders or not touched.keys().isdisjoint(_folders(path))
    ]
    _refuse_if_any([*edited, *_occupied(checkout, touched)])
    commit = _deliver(store, checkout, tree, head, message, known=head)
    try:
        checkout.git.having(GIT_REFLOG_ACTION="plait apply").run("merge", "--quiet", *_FAST_FORWARD, commit)
    except GitError as error:
        raise GitError(error.message, f"Put that right, or {_OR_BRANCH}") from None
    return Applied(commit, len(touched))


def applied_earlier(checkout: Checkout, trailer: str, since: str) -> Commit | None:
    """The commit id after `trailer` in the newest commit of HEAD's history that has it and was not reverted."""
    search = ("log", "-z", "--format=%H %B", "--fixed-strings", f"--grep={trailer}", "--grep=This reverts commit")
    messages = list(map(readable, checkout.git.records(*search, f"--since={since}", "HEAD", "--")))
    reverted: set[str] = set()
    for id, _, message in (each.partition(" ") for each in messages):
        if id not in reverted:
            reverted.update(re.findall(r"This reverts commit (\w+)", message))
            if found := re.findall(re.escape(trailer) + r"([0-9a-f]{40,64})", message):
                return Commit(found[-1])
    return None


def create_branch(store: Store, checkout: Checkout, name: str, parent: Commit, result: Commit, message: str) -> Commit:
    """A new branch with one commit on `parent`, holding the result's files."""
    git = checkout.git
    check_branch_name(git, name)
    store.require(parent, result)
    tree = store.tree(filtered(store, checkout, parent, result))
    for line in git.run(
        "for-each-ref", "--format=%(refname:strip=2) %(objectname) %(tree)", "refs/heads"
    ).stdout.splitlines():
        other, commit, its_tree = os.fsdecode(line).split(" ")
        if other == name and its_tree == tree:
            return Commit(commit)
        if other == name:
            raise refused(f"The branch {name} exists already.", "Choose another name.")
        if other.startswith(f"{name}/") or name.startswith(f"{other}/"):
            raise refused(f"Git cannot have a branch {name} beside the branch {other}.", "Choose another name.")
    known = parent if git.succeeds("cat-file", "-e", parent) else checkout.head()
    store.take(checkout, known)
    created = _deliver(store, checkout, tree, parent, message, known=known)
    if known != parent and not git.succeeds("rev-list", "--quiet", "--objects", created, "--not", "--all"):
        raise refused(f"The checkout lacks the history of commit {parent[:12]}.", "Run `git fetch`, and try again.")
    git.run("update-ref", "-m", "plait apply", f"refs/heads/{name}", created, "")
    return created


def _apply_to_files(store: Store, checkout: Checkout, base: Commit, result: Commit, earlier: Commit | None) -> int:
    # The member's git reads and writes the files, for their line endings and filters. What they hold is not kept.
    with store.quarantine() as private:
        git = checkout.git.having(GIT_INDEX_FILE=private.path / "index", GIT_OBJECT_DIRECTORY=private.path / "objects")
        before = store.touched(base, earlier) if earlier else {}
        paths = [
            path + b"\0"
            for path, how in (before | store.touched(base, result)).items()
            if how != "A" or _first_file(checkout, path) == path
        ]
        git.run(*_PRIVATE_INDEX, "read-tree", base)
        git.run(
            *_PRIVATE_INDEX, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=b"".join(paths)
        )
        now = git.text(*_PRIVATE_INDEX, "write-tree")
        # Edits leave no record, so an earlier result counts as undone when none of its files differs from the base.
        if earlier and not before.keys().isdisjoint(private.touched(base, now)):
            base = earlier
        tree = _merged(private, base, now, result, "edits made since the work began")
        touched = private.touched(now, tree)
        _refuse_if_any(_occupied(checkout, touched))
        git.run(*_PRIVATE_INDEX, "read-tree", "-m", "-u", "--no-recurse-submodules", now, tree)
        return len(touched)


def _merged(store: Store, base: Commit, now: str, result: Commit, what: str) -> str:
    with merging(store, base) as merger:
        merge = merger.trees(base, now, result)
    if not merge.clean:
        paths = [readable(path) for clash in clashes.find(store, merge) for path in clash.involved]
        raise refused(f"The result conflicts with {what}, in {listed(paths)}.", f"To merge it yourself, {_OR_BRANCH}")
    return merge.tree


def _deliver(store: Store, checkout: Checkout, tree: str, parent: Commit, message: str, known: Commit) -> Commit:
    """Commit `tree` in the checkout as the member, copying in only the objects that it needs beyond `known`."""
    git = checkout.git
    with store.scratch() as folder:
        copy_objects(store.git, git, folder, [tree, parent, f"^{known}", f"^{known}^{{tree}}"], "--revs")
    for role in unnamed_roles(git):
        git = git.having(**{name: value for name, value in IDENTITY.items() if role in name})
    return commit_as_member(git, tree, [parent], f"{message.rstrip()}\n".encode())


def _occupied(checkout: Checkout, touched: dict[bytes, str]) -> Iterator[bytes]:
    """Files, ignored ones too, that lie where the change adds one and that it does not remove."""
    root = os.fsencode(checkout.root) + b"/"
    removed = {path for path, how in touched.items() if how == "D"}
    # Where the file system ignores case, a file that is renamed only in case is found under its new name.
    inodes = {os.lstat(root + path).st_ino for path in removed if os.path.lexists(root + path)}
    for path in (path for path, how in touched.items() if how == "A"):
        if file := _first_file(checkout, path):
            found = [root + file]
        else:
            found = [os.path.join(folder, name) for folder, _, names in os.walk(root + path) for name in names]
        yield from (file.removeprefix(root) for file in found if os.lstat(file).st_ino not in inodes)


def _first_file(checkout: Checkout, path: bytes) -> bytes | None:
    """The first thing on the way to `path` that exists and is not a folder."""
    for step in (*_folders(path), path):
        file = checkout.root / os.fsdecode(step)
        if file.is_symlink() or (file.exists() and not file.is_dir()):
            return step
    return None


def _folders(path: bytes) -> list[bytes]:
    parts = path.split(b"/")
    return [b"/".join(parts[:length]) for length in range(1, len(parts))]


def _refuse_if_any(in_the_way: Iterable[bytes]) -> None:
    if names := listed(map(readable, in_the_way)):
        raise refused(
            f"Applying would overwrite your {names}.", f"Commit, stash or move what is there, or {_OR_BRANCH}"
        )


def listed(paths: Iterable[str], most: int = 20) -> str:
    names = sorted(set(paths))
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
