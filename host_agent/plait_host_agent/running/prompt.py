"""The prompt that an attempt starts with."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from string import ascii_uppercase

from plait_host_agent.harnesses.streams import ending
from plait_host_agent.running import duties
from plait_integration.git import readable
from plait_integration.store import Store
from plait_proto.ids import commit_id
from plait_proto.v1 import host_pb2 as pb
from plait_proto.wire import MAX_PASSAGE

MAX_PATCH = 32 << 10
MAX_FILES = 200
MAX_SUMMARY = 8 << 10
_SUMMED_UP = ("text", "tool", "stdout")

_WRITER = (
    "Work only in the current directory, a private copy of the repository. Leave your changes in its files: Plait "
    "records them and combines them with the other agents', so there is no need to commit, and nowhere to push."
)
_READER = "The current directory is a private copy of the repository. Only your report counts: edits are dropped."
_VERDICT = (
    "Make its last line `Verdict: approve`, or `Verdict: changes` if something must change before this is merged. "
    "Your findings are then sent to the writers as they stand."
)
INTERRUPTED = "You were interrupted, and commands that were running have been ended. Go on with your task."


def opening(launch: pb.Launch, store: Store, note: Callable[[str], bytes], missing: list[str]) -> str:
    if launch.in_room:
        parts = [f"You are {launch.agent}, one of the agents in a discussion. Others may be answering too."]
    else:
        parts = [
            f"You are {launch.agent}, one of the agents on this request. Your responsibility: {launch.responsibility}."
        ]
    parts += [_WRITER if launch.writer else _READER, *[f"# The request\n\n{launch.request}"] * bool(launch.request)]
    if launch.history:
        parts += ["# What came before\n\nYour copy has the files as they are now.", *_passages(launch.history, note)]
    parts.append(f"# {'The message to answer' if launch.in_room else 'Your brief'}\n\n{launch.brief}")
    if launch.instructions:
        parts.append(f"# Instructions\n\n{launch.instructions}")
    if launch.allowed_paths and launch.writer:
        patterns = fenced("\n".join(launch.allowed_paths))
        parts.append(f"# Your allowed paths\n\nChange only files that match these gitignore patterns:\n\n{patterns}")
    if missing:
        parts.append(f"This host lacks the content of these submodules and LFS files:\n\n{listed(missing)}")
    if launch.dependencies:
        parts.append("# What you build on\n\nThese agents have finished, and their changes are in your copy.")
    for earlier in launch.dependencies:
        parts.append(f"## {earlier.agent} ({earlier.responsibility})")
        if report := note(earlier.item.report).decode().strip():
            parts.append(f"Its report:\n\n{fenced(report)}")
        if earlier.item.commit:
            parts.append(_change(earlier, store))
    if launch.HasField("redo"):
        parts.append(
            "# Make your change again\n\nThe other agents' changes are not those that you built on. Your copy now "
            "holds theirs, without yours. Make yours again on top, and keep what they did."
        )
        parts.append(_change(launch.redo, store))
    if launch.HasField("resume"):
        parts += _hand_off(launch.resume, store, note)
    for letter, candidate in zip(ascii_uppercase, launch.candidates, strict=False):
        report = duties.anonymous(note(candidate.item.report).decode(errors="replace").strip(), launch.hidden)
        parts += [
            f"# Candidate {letter}",
            fenced(report),
            *([_change(candidate, store)] if candidate.item.commit else []),
        ]
    if launch.duty.criteria:
        criteria = "\n".join(f"{number}. {text}" for number, text in enumerate(launch.duty.criteria, 1))
        parts += [f"# The acceptance criteria\n\n{criteria}", *_passages(launch.duty.findings, note)]
    if launch.duty.kind:
        parts.append(duties.instructions(launch.duty))
    elif launch.in_room:
        parts.append("End with your whole answer. People and later agents read it.")
    else:
        parts.append("End with a short report: what you did, and what is left. People and later agents read it.")
        parts += [_VERDICT] * (launch.responsibility == "review")
    return extended("\n\n".join(parts), (), launch.guidance)


def going_on(launch: pb.Launch, details: pb.Details) -> str:
    """For a conversation that a new attempt takes up."""
    edits = "with the edits made so far" if launch.writer else "without your edits"
    return "\n\n".join(
        [
            f"You now work in a new copy of the repository, {edits}. It is the current directory: use no path of the "
            "old one. Go on with your task, and end with a report on all of it.",
            *_left_over(details),
            *([duties.instructions(launch.duty)] if launch.duty.kind else []),
        ]
    )


def verdict(report: str) -> str:
    """The last that a review's report gives, however it is dressed up."""
    given = re.findall(r"^[\W_]*(?:final\s+)?verdict[\W_]+([a-z][^\n]*)", report[-MAX_SUMMARY:].lower(), re.MULTILINE)
    if not given:
        return ""
    return "approve" if re.match(r"approved?\b|lgtm|accept|pass|no changes", given[-1]) else "changes"


def with_attachments(text: str, attached: Sequence[bytes]) -> str:
    return "\n\n".join([text, *(fenced(note.decode(errors="replace").strip()) for note in attached if note)])


def edited(person: str) -> str:
    return f"{person} has edited your files by hand. Keep their changes, or make them again with yours."


def extended(prompt: str, news: Sequence[str], guidance: Sequence[str]) -> str:
    parts = [prompt.rstrip("\n"), *news, *(f"# Guidance from a person\n\n{text}" for text in guidance)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _passages(passages: Sequence[pb.Passage], note: Callable[[str], bytes]) -> Iterator[str]:
    for passage in passages:
        yield f"## {passage.heading}"
        if words := (note(passage.note) or passage.text.encode()).strip():
            cut = "\n[cut here, to keep this short]" * (len(words) > MAX_PASSAGE)
            yield fenced(words[:MAX_PASSAGE].decode(errors="replace") + cut)


def _hand_off(earlier: pb.Earlier, store: Store, note: Callable[[str], bytes]) -> Iterator[str]:
    """What a new conversation, perhaps with another tool, needs of the last attempt."""
    why = f" ({earlier.reason})" if earlier.reason else ""
    yield f"# Go on from the last attempt\n\nIt ended{why}."
    if earlier.item.commit and earlier.item.commit != earlier.start:
        paths = list(map(readable, store.touched(commit_id(earlier.start), commit_id(earlier.item.commit))))
        yield f"Its edits to these files are in your copy, uncommitted:\n\n{listed(paths)}"
    yield from _left_over(pb.Details.FromString(note(earlier.item.details)))
    # A crash can leave the last line unfinished.
    events = map(json.loads, note(earlier.item.transcript).split(b"\n")[-1000:-1])
    steps = [f"> {e['text']}\n" if e["kind"] == "tool" else e["text"] for e in events if e["kind"] in _SUMMED_UP]
    if summary := ending("".join(steps), MAX_SUMMARY).strip():
        yield f"What it said and did last:\n\n{fenced(summary)}"


def _left_over(details: pb.Details) -> Iterator[str]:
    if details.unmerged:
        yield f"Resolve the conflict markers that are left in:\n\n{listed(list(details.unmerged))}"
    if omitted := [f"{omission.path}: {omission.why}" for omission in details.omissions]:
        yield f"What was done to these could not be kept, and is not in your copy:\n\n{listed(omitted)}"


def _change(earlier: pb.Earlier, store: Store) -> str:
    old, new = commit_id(earlier.start), commit_id(earlier.item.commit)
    if old == new:
        return "It changed nothing."
    paths = list(map(readable, store.touched(old, new)))
    with closing(store.diff(old, new, binary=False)) as chunks:
        patch = next(chunks, b"")
    cut = f"\n[cut here; for the rest, run: git diff {old} {new}]" if len(patch) > MAX_PATCH else ""
    text = patch[:MAX_PATCH].decode(errors="replace").rstrip("\n")
    return f"Files changed:\n\n{listed(paths)}\n\nThe change:\n\n{fenced(text + cut)}"


def listed(paths: list[str]) -> str:
    more = [f"[and {len(paths) - MAX_FILES} more]"] if paths[MAX_FILES:] else []
    return fenced("\n".join([*paths[:MAX_FILES], *more]))


def fenced(text: str) -> str:
    """In a fence that nothing in the text can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
