"""The prompt that an attempt starts with."""

import re
from collections.abc import Callable
from contextlib import closing

from plait_integration.git import readable
from plait_integration.store import Store
from plait_proto.ids import commit_id
from plait_proto.v1 import host_pb2 as pb

MAX_PATCH = 32 << 10
MAX_FILES = 200

_WRITER = (
    "Work only in the current directory, a private copy of the repository. Leave your changes in its files: Plait "
    "records them and combines them with the other agents', so there is no need to commit, and nowhere to push."
)
_READER = "The current directory is a private copy of the repository. Only your report counts: edits are dropped."


def compose(launch: pb.Launch, store: Store, note: Callable[[str], bytes], missing: list[str]) -> str:
    parts = [
        f"You are {launch.agent}, one of the agents on this request. Your responsibility: {launch.responsibility}.",
        _WRITER if launch.writer else _READER,
        f"# The request\n\n{launch.request}",
        f"# Your brief\n\n{launch.brief}",
    ]
    if missing:
        parts.append(f"This host lacks the content of these submodules and LFS files:\n\n{_listed(missing)}")
    if launch.dependencies:
        parts.append("# What you build on\n\nThese agents have finished, and their changes are in your copy.")
    for earlier in launch.dependencies:
        parts.append(f"## {earlier.agent} ({earlier.responsibility})")
        if report := note(earlier.item.report).decode().strip():
            parts.append(f"Its report:\n\n{_fenced(report)}")
        if earlier.item.commit:
            parts.append(_change(earlier, store))
    if launch.HasField("redo"):
        parts.append(
            "# Make your change again\n\nYour earlier change did not combine with the other agents'. Your copy now "
            "holds theirs, without yours. Make yours again on top, and keep what they did."
        )
        parts.append(_change(launch.redo, store))
    if launch.HasField("resume"):
        why = f" ({launch.resume.reason})" if launch.resume.reason else ""
        parts.append(f"# Go on from your last attempt\n\nIt ended{why}. Its edits are in your copy, uncommitted.")
        details = pb.Details.FromString(note(launch.resume.item.details))
        if details.unmerged:
            parts.append(f"Resolve the conflict markers that it left in:\n\n{_listed(list(details.unmerged))}")
        if omitted := [f"{omission.path}: {omission.why}" for omission in details.omissions]:
            parts.append(f"What it did to these could not be kept, and is not in your copy:\n\n{_listed(omitted)}")
    parts.append("End with a short report: what you did, and what is left. People and later agents read it.")
    return "\n\n".join(parts) + "\n"


def _change(earlier: pb.Earlier, store: Store) -> str:
    old, new = commit_id(earlier.start), commit_id(earlier.item.commit)
    if old == new:
        return "It changed nothing."
    paths = list(map(readable, store.touched(old, new)))
    with closing(store.diff(old, new, binary=False)) as chunks:
        patch = next(chunks, b"")
    cut = f"\n[cut here; for the rest, run: git diff {old} {new}]" if len(patch) > MAX_PATCH else ""
    text = patch[:MAX_PATCH].decode(errors="replace").rstrip("\n")
    return f"Files changed:\n\n{_listed(paths)}\n\nThe change:\n\n{_fenced(text + cut)}"


def _listed(paths: list[str]) -> str:
    more = [f"[and {len(paths) - MAX_FILES} more]"] if paths[MAX_FILES:] else []
    return _fenced("\n".join([*paths[:MAX_FILES], *more]))


def _fenced(text: str) -> str:
    """In a fence that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
