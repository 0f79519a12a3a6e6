"""Committing as the member's own git would, for applying and publishing: their name, signature and filters."""

import os
from collections.abc import Iterable

from plait_integration.checkout import Checkout
from plait_integration.git import Git
from plait_integration.store import Store
from plait_proto.errors import invalid
from plait_proto.ids import Commit


def check_branch_name(git: Git, name: str) -> None:
    # Comparing the output turns away shorthands such as @{-1}, which git would expand.
    if "\0" in name or git.run("check-ref-format", "--branch", name, ok=(0, 128)).stdout != os.fsencode(f"{name}\n"):
        raise invalid(f"{name!r} is not a valid branch name.", "Choose one such as rate-limiting.")


def unnamed_roles(git: Git) -> list[str]:
    """AUTHOR and COMMITTER, if the member has not said who that is."""
    # Left to itself, git makes up an address from the machine's name.
    ask = ("-c", f"user.useConfigOnly={'EMAIL' not in git.env}", "var")
    return [role for role in ("AUTHOR", "COMMITTER") if not git.succeeds(*ask, f"GIT_{role}_IDENT")]


def commit_as_member(git: Git, tree: str, parents: Iterable[Commit], message: bytes) -> Commit:
    sign = ["-S"] if git.text("config", "--type=bool", "--default=false", "commit.gpgSign") == "true" else []
    flags = [flag for parent in parents for flag in ("-p", parent)]
    return Commit(git.text("commit-tree", *sign, *flags, tree, input=message))


def filters_of(checkout: Checkout, paths: Iterable[bytes]) -> dict[bytes, bytes]:
    """The name of each path's filter, if it has one."""
    asked = b"".join(path + b"\0" for path in paths)
    answers = checkout.git.run("check-attr", "-z", "--stdin", "filter", input=asked).stdout.split(b"\0")
    named = zip(answers[::3], answers[2::3], strict=False)
    return {path: name for path, name in named if name not in (b"unspecified", b"unset", b"set")}


def filtered(store: Store, checkout: Checkout, base: Commit, result: Commit) -> Commit:
    """The result as the member's own git would have stored it. No host runs their filters, which may encrypt."""
    present = (path for path, how in store.touched(base, result).items() if how != "D")
    paths = [path for path, name in filters_of(checkout, present).items() if name != b"lfs"]
    if not paths:
        return result
    with store.scratch() as folder:
        git, theirs = store.git.having(GIT_INDEX_FILE=folder / "index"), checkout.git
        git.run("read-tree", result)
        for entry in git.on_paths("ls-tree", "-z", result, paths=paths).split(b"\0")[:-1]:
            (mode, _, blob), path = entry.partition(b"\t")[0].split(), entry.partition(b"\t")[2]
            if mode.startswith(b"100"):
                write = ("hash-object", "-w", "--stdin", b"--path=" + path)
                content = store.read([blob.decode()])[0]
                cleaned = theirs.having(GIT_OBJECT_DIRECTORY=store.path / "objects").text(*write, input=content)
                git.run("update-index", "--cacheinfo", mode, cleaned, path)
        return store.commit(git.text("write-tree"), [result], "Filtered\n")
