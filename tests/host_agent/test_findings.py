"""What a keeper makes of the writers that it is told of, and what the observer says of it."""

import asyncio
import importlib
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from structlog.testing import capture_logs

from plait_host_agent.warning import findings, lookout, notices
from plait_integration.comparing import footprints
from plait_integration.comparing.compare import Comparer
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb
from tests.rig.stores import Project, edited, new_member, numbered


@pytest.fixture
def project(tmp_path, monkeypatch):
    new_member(monkeypatch, tmp_path)
    return Project(tmp_path, {"a": numbered()})


def chain(project, number, *edits, base=None, **watch):
    """A work in which each writer builds on those before it."""
    work = pb.Assignment(work_id=f"w{number:010}", watch=pb.Watch(created=number, **watch))
    work.base.commit = start = base or project.base
    for name, files in zip("abc", edits, strict=False):
        commit, after = project.writer(name, files, start).commit, [each.name for each in work.watch.subjects]
        work.watch.subjects.add(agent_id=f"{work.work_id}-{name}", name=name, after=after, start=start, commit=commit)
        start = commit
    return work


def kinds(project, work, other):
    """Which are the same from either side."""
    ours, theirs = (findings.between(Comparer(project.store), *pair) for pair in ((work, other), (other, work)))
    assert ours == theirs
    return [finding.warning.kind for finding in ours.warnings]


def test_a_squashed_chain_raises_nothing_though_the_base_holds_only_its_last_version(project):
    old = chain(project, 1, {"a": numbered(l3="first")}, {"a": numbered(l3="second")})
    squashed = project.writer("squashed", {"a": numbered(l3="second")}).commit
    assert kinds(project, old, chain(project, 2, {"a": numbered(l3="new")}, base=squashed)) == []

    unrelated = project.writer("unrelated", {"a": numbered(l15="main")}).commit
    new = chain(project, 2, {"a": numbered(l3="new", l15="main")}, base=unrelated)
    assert kinds(project, old, new) == ["same_files", "would_conflict"] * 2


def test_lists_that_a_project_has_gained_since_one_work_began_count_for_both(project):
    new = chain(project, 2, {"steps/2": ""}, migrations=["steps/"])
    assert kinds(project, chain(project, 1, {"steps/1": ""}), new) == ["migrations"]


def test_the_log_says_why_two_writers_could_not_be_compared(project):
    shallow = project.store.commit(edited(project.store, project.base, {"b": ""}), [], "Cut off")
    works = chain(project, 1, {"a": "1"}), chain(project, 2, {"a": "2"}, base=shallow)
    with capture_logs() as logs:
        assert kinds(project, *works) == ["unknown"]
    assert "--unshallow" in logs[0]["hint"]


async def test_a_comparison_that_failed_is_tried_again_though_no_work_changes(project, tmp_path, monkeypatch):
    monkeypatch.setattr(lookout, "_RETRY_SECONDS", 0.01)
    reports = asyncio.Queue()
    site = SimpleNamespace(
        projects={"p": project},
        journal=SimpleNamespace(report=reports.put_nowait),
        folders=SimpleNamespace(findings=tmp_path.joinpath),
    )
    watcher = lookout.Lookout(site, "p")
    watcher.follow([chain(project, 1, {"a": "1"}, compare=True, receipt="r"), chain(project, 2, {"b": "2"})])
    async with asyncio.timeout(20), asyncio.TaskGroup() as tasks:
        with patch.object(footprints, "differences", side_effect=PlaitError("The disk is full.")):
            running = tasks.create_task(watcher.run())
            assert {warning.kind for warning in (await reports.get()).compared.warnings} == {"unknown"}
        assert not (await reports.get()).compared.warnings
        running.cancel()


def overlap_notice(project, *listening_since):
    works = [chain(project, number, {"new": ""}) for number in (1, 2)]
    subjects = [work.watch.subjects[0] for work in works]
    for subject, since in zip(subjects, listening_since, strict=True):
        subject.listens_since = since
    (finding,) = findings.between(Comparer(project.store), *works).warnings
    return notices.notice(finding, {subject.agent_id: subject for subject in subjects})


def test_the_later_of_those_that_listen_is_told_and_the_other_is_not_taken_for_itself(project):
    assert overlap_notice(project, 0, 0) is None
    assert overlap_notice(project, 1, 0)[0] == "w0000000001-a"
    told, words = overlap_notice(project, 1, 2)
    assert (told, "Another agent, a of another work, is" in words) == ("w0000000002-a", True)


def test_a_notice_is_steady_but_cannot_be_made_again_from_a_guess_at_its_paths(project):
    first = overlap_notice(project, 1, 2)
    assert overlap_notice(project, 1, 2) == first
    importlib.reload(notices)
    assert overlap_notice(project, 1, 2) != first
