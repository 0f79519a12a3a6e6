"""Gitignore patterns, matched by git itself."""

import re
from collections.abc import Collection, Sequence

from plait_integration.git import Git, lines
from plait_integration.store import Store


def matching(store: Store, patterns: Sequence[str], names: Collection[bytes]) -> set[bytes]:
    if not patterns or not names:
        return set()
    with store.scratch() as folder:
        empty, listed = folder / "empty", folder / "patterns"
        empty.mkdir()
        # Shells complete to "./src/", which for git matches nothing.
        listed.write_bytes(lines(re.sub(r"^(!?)\./", r"\1/", pattern) for pattern in patterns))
        git = Git(empty, store.git.env).having(GIT_WORK_TREE=empty)
        # "./" keeps a leading colon from being read as pathspec magic.
        asked = b"".join(b"./%s\0" % name for name in names)
        check = ("-c", f"core.excludesFile={listed}", "check-ignore", "--no-index", "-z", "--stdin")
        return {name[2:] for name in git.run(*check, input=asked, ok=(0, 1)).stdout.split(b"\0")[:-1]}
