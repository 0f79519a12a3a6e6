"""A work's warnings and claims: among its own writers, and between those and another work's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import combinations, product

import structlog

from plait_integration.comparing.compare import Change, Comparer, Extra
from plait_proto.errors import PlaitError
from plait_proto.ids import Commit, commit_id
from plait_proto.v1 import host_pb2 as pb

MAX_LISTED = 1000
log = structlog.get_logger()


def within(comparer: Comparer, work: pb.Assignment) -> pb.Findings:
    findings = pb.Findings()
    for subject in work.watch.subjects:
        findings.warnings.extend(_alone(comparer, work, subject, findings))
    for first, second in combinations(work.watch.subjects, 2):
        # A writer that builds on another has its change already, and of rivals only one will count.
        if first.name not in second.after and not (first.contest and first.contest == second.contest):
            findings.warnings.extend(_pair(comparer, work, first, work, second))
    return findings


def between(comparer: Comparer, work: pb.Assignment, other: pb.Assignment) -> pb.Findings:
    findings = pb.Findings()
    older, newer = sorted([work, other], key=lambda each: (each.watch.created, each.work_id))
    if work.watch.branch and work.watch.branch.casefold() == other.watch.branch.casefold():
        findings.warnings.append(_finding("same_branch", [*older.watch.subjects, *newer.watch.subjects], [], count=1))
    for first, second in (
        product(older.watch.subjects, newer.watch.subjects) if _may_meet(comparer, older, newer) else ()
    ):
        findings.warnings.extend(_pair(comparer, older, first, newer, second))
    return findings


def _may_meet(comparer: Comparer, older: pb.Assignment, newer: pb.Assignment) -> bool:
    if not any(subject.out_of_reach for work in (older, newer) for subject in work.watch.subjects):
        with suppress(PlaitError):  # the pairs will say who could not be compared
            ours, theirs = (
                [_change(a, s, b) for s in a.watch.subjects if s.commit] for a, b in ((older, newer), (newer, older))
            )
            return bool(ours and theirs) and comparer.may_meet(ours, theirs, _extra(newer))
    return True


def _extra(work: pb.Assignment) -> Extra:
    return Extra(tuple(work.watch.migrations), tuple(work.watch.dependencies))


def _alone(comparer: Comparer, work: pb.Assignment, subject: pb.Subject, into: pb.Findings) -> Iterator[pb.Finding]:
    try:
        if subject.commit:
            change = _change(work, subject, work)
            into.claims.append(_finding("claim", [subject], comparer.paths(change)))
            if subject.allowed_paths and (paths := comparer.outside(change, subject.allowed_paths)):
                yield _finding("out_of_bounds", [subject], paths)
        if subject.allowed_paths and subject.out_of_reach:
            yield _finding("unknown", [subject], [])
    except PlaitError:
        yield _finding("unknown", [subject], [])


def _pair(
    comparer: Comparer, older: pb.Assignment, first: pb.Subject, newer: pb.Assignment, second: pb.Subject
) -> Iterator[pb.Finding]:
    subjects = first, second
    unknown = any(s.out_of_reach for s in subjects) and all(s.commit or s.awaited for s in subjects)
    if first.commit and second.commit:
        # One work's lists for both, so that the two have the same warnings.
        extra = _extra(newer)
        resolutions = tuple(map(commit_id, newer.watch.resolutions)) if older is newer else ()
        try:
            changes = _change(older, first, newer), _change(newer, second, older)
            for found in comparer.pair(*changes, extra, resolutions):
                yield _finding(found.kind, subjects, found.paths, found.lines)
        except PlaitError as error:
            log.warning(
                "two writers could not be compared",
                agents=[s.agent_id for s in subjects],
                error=error.message,
                hint=error.hint,
            )
            unknown = True
    if unknown:
        yield _finding("unknown", subjects, [])


def _change(work: pb.Assignment, subject: pb.Subject, against: pb.Assignment) -> Change:
    later: tuple[Commit, ...] = ()
    # Only another base can hold these. Otherwise each save of a later writer would have this one compared again.
    if work.base.commit != against.base.commit:
        commits = [*(other.commit for other in work.watch.subjects if subject.name in other.after), work.watch.result]
        later = tuple(commit_id(commit) for commit in commits if commit)
    return Change(commit_id(work.base.commit), commit_id(subject.start), commit_id(subject.commit), later)


def _finding(
    kind: str,
    subjects: Sequence[pb.Subject],
    paths: Sequence[str],
    lines: Mapping[str, list[tuple[int, int]]] = {},
    count: int = 0,
) -> pb.Finding:
    agents = [pb.Party(id=subject.agent_id, name=subject.name) for subject in subjects]
    files = [
        pb.ConflictedFile(path=path, lines=[pb.Lines(first=first, last=last) for first, last in lines.get(path, ())])
        for path in paths[:MAX_LISTED]
    ]
    return pb.Finding(warning=pb.Warning(kind=kind, agents=agents, count=count or len(paths)), files=files)
