import os
import shutil

import pytest

from plait_host_agent.holdings import copies, local_files
from plait_integration.worktrees.worktree import Worktree
from tests.rig.copies import Host, everything, omitted
from tests.rig.repos import commit, git, make_repo, write

TRACKED = {"a": "a\n", ".tool/shared.json": "shared\n", ".gitignore": "*.local.*\n.env\n.tool/trees\n"}
LOCAL = {".tool/settings.local.json": '{"token": "canary-of-the-member"}', ".own/skills/a [b].md": "skill", ".mcp": "m"}
NAMES = (".tool", ".own", ".mcp", "absent.md")


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(copies, "DISK_RESERVE", 0)
    host = Host(tmp_path, TRACKED)
    write(host.repo, LOCAL | {".git/info/exclude": ".own\n.mcp\n", ".env": "not asked for", ".tool/draft": "unignored"})
    return host


def take(host, id="a", start=None, restore=None):
    return host.copies.take(id, start or host.head(), restore, local=NAMES)


def texts(copy):
    return {path: data.decode() for path, (_, data) in everything(copy.path).items() if data is not False}


def test_a_copy_gets_the_ignored_files_that_were_named_and_counts_as_unchanged(host):
    (host.repo / ".mcp").chmod(0o700)
    before = everything(host.repo, skip=())
    copy = take(host)
    assert texts(copy) == TRACKED | LOCAL
    assert (copy.path / ".mcp").stat().st_mode & 0o777 == 0o700
    snapshot = host.copies.find("a").snapshot()
    assert (snapshot.commit, snapshot.omissions, copy.left_behind()) == (copy.start, [], [])
    assert everything(host.repo, skip=()) == before


def test_the_agents_git_ignores_a_file_that_only_an_uncommitted_rule_ignores(host):
    write(host.repo, {".git/info/exclude": "", ".own/.gitignore": "*\n"})
    copy = take(host)
    assert (copy.path / ".own/skills/a [b].md").exists()
    assert git(copy.path, "status", "--porcelain") == ""


def test_local_files_stay_out_of_a_checkpoint_when_edited_unignored_and_committed(host):
    copy = take(host)
    commit(copy.path, dict.fromkeys(LOCAL, "edited") | {".gitignore": "!*\n", ".own/new": "the agent's"})
    snapshot = copy.snapshot()
    assert (host.changed(copy.start, snapshot), snapshot.omissions) == ({".gitignore": "M", ".own/new": "A"}, [])


def test_only_the_agents_own_file_in_an_ignored_folder_is_an_omission(host):
    copy = take(host)
    write(copy.path, {".own/skills/new.md": "the agent's", ".mcp": None})
    assert omitted(copy.snapshot()) == {".own/skills/new.md"}


def test_a_local_file_does_not_travel_under_another_name(host):
    copy = take(host)
    (copy.path / ".tool/settings.local.json").rename(copy.path / "moved.json")
    write(copy.path, {"alike-by-chance": LOCAL[".mcp"]})
    snapshot = copy.snapshot()
    assert (host.changed(copy.start, snapshot), omitted(snapshot)) == ({"alike-by-chance": "A"}, {"moved.json"})


@pytest.mark.parametrize("spares", [0, 1])
def test_nothing_of_them_survives_recycling(host, monkeypatch, spares):
    take(host)
    host.copies.release("a")
    monkeypatch.setattr(Worktree, "fill", lambda *_: pytest.fail("A cold copy was made."))
    if spares:
        host.tidy()
    copy = host.take("b")
    assert texts(copy) == TRACKED
    write(copy.path, {".gitignore": "", ".tool/settings.local.json": "this agent's"})
    assert ".tool/settings.local.json" in host.changed(copy.start, copy.snapshot())


@pytest.mark.parametrize("restored", [False, True])
def test_they_are_never_written_over_a_tracked_file_or_through_a_link(host, tmp_path, restored):
    (outside := tmp_path / "outside").mkdir()
    earlier = host.take("earlier")
    shutil.rmtree(earlier.path / ".tool")
    (earlier.path / ".tool").symlink_to(outside)
    (earlier.path / ".mcp").symlink_to(outside / "made")
    write(earlier.path, {".gitignore": "!*\n", ".own/skills/a [b].md": "tracked"})
    left = earlier.snapshot().commit
    copy = take(host, restore=left) if restored else take(host, start=left)
    assert not os.listdir(outside)
    assert everything(copy.path) == everything(earlier.path)
    assert copy.snapshot().commit == left


def test_work_trees_repositories_and_dependencies_are_not_copied(host):
    git(host.repo, "worktree", "add", "-q", ".tool/trees/one")
    make_repo(host.repo / ".own/cloned")
    write(host.repo, {".own/stale/.git": "gitdir: /gone", ".own/stale/a": "a", ".own/node_modules/x/a.js": "a"})
    os.mkfifo(host.repo / ".own/pipe")
    assert texts(take(host)) == TRACKED | LOCAL


def test_a_link_leads_where_it_did_but_never_back_into_the_checkout(host, tmp_path):
    write(tmp_path, {"dotfiles/notes": "notes"})
    (host.repo / ".own/outside").symlink_to("../../dotfiles")
    (host.repo / ".own/inside").symlink_to(host.repo / "a")
    copy = take(host)
    assert (copy.path / ".own/outside/notes").read_text() == "notes"
    assert (copy.path / ".own/inside").resolve() == copy.path / "a"
    assert copy.snapshot().omissions == []


@pytest.mark.parametrize(("limit", "value"), [("COUNT_LIMIT", 2), ("SIZE_LIMIT", 35)])
def test_the_deepest_files_are_left_behind_at_a_limit(host, monkeypatch, limit, value):
    monkeypatch.setattr(local_files, limit, value)
    copy = take(host)
    assert copy.left_behind() == [".own/skills/a [b].md"] == list(LOCAL.keys() - texts(copy).keys())


def test_a_copy_can_be_taken_when_the_checkout_is_gone(host):
    start = host.head()
    shutil.rmtree(host.repo)
    assert texts(take(host, start=start)) == TRACKED
