import subprocess

import pytest

from plait_integration.publishing.publish import newer_base
from plait_integration.snapshots.snapshot import snapshot_checkout
from plait_proto.errors import PlaitError
from tests.rig.repos import commit, git, write
from tests.rig.stores import numbered, on_disk


@pytest.fixture
def remote(member):
    return member.plain_remote()


def log(remote, done, format="%an %cn %s"):
    return git(remote, "log", "--reverse", "--topo-order", f"--format={format}", f"main..{done.head}").splitlines()


def hook(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_each_writer_that_changed_something_and_the_formatter_get_a_commit_of_the_members(member, remote):
    member.work(api={"a": "api\n"}, idle={}, docs={"b": "docs\n"})
    formatted = member.writer("format", {"b": "Docs\n"}, member.request.result).commit
    done = member.publish(result=formatted)
    assert log(remote, done) == [f"Ada Ada Add rate limits ({name})" for name in ("api", "docs", "formatting")]
    assert git(remote, "show", f"{done.head}:b") == "Docs"
    assert (done.number, done.plan.forge) == (None, None)
    assert done.todo == f"Ask for the branch plait/add-rate-limits-w1 of {remote} to be merged into main."
    assert log(remote, member.publish(history="one")) == ["Ada Ada Add rate limits"]


@pytest.mark.parametrize("taken_back", [{"b": None, "d": "d\n"}, {"b": "key = ENV\n"}])
def test_what_a_later_writer_took_back_is_in_no_commit(member, remote, taken_back):
    member.work(ui={"a": numbered(l1="ui")}, api={"b": "key = 12345\n"}, docs={"c": "c\n"}, ann=taken_back)
    done = member.publish()
    assert log(remote, done, "%s") == ["Add rate limits (ui)", "Add rate limits (api, docs, ann)"]
    assert "12345" not in git(remote, "log", "--patch", done.head)
    assert git(remote, "rev-parse", f"{done.head}^{{tree}}") == member.tree()


def test_a_work_that_changed_nothing_and_a_member_with_no_name_push_nothing(member, remote):
    assert "changed nothing" in member.refusal(result=member.base).message
    (member.home / ".gitconfig").unlink()
    assert "git config --global user.name" in member.refusal().hint
    assert git(remote, "branch") == "* main"


def test_unpushed_commits_and_edits_are_listed_and_nothing_goes_out_under_plaits_name(member, remote):
    git(member.repo, "commit", "--allow-empty", "-m", "Applied", "--author", "Plait <plait@localhost>")
    applied, own = member.checkout.head(), commit(member.repo, {"c": "c\n"}, "Mine")
    write(member.repo, {"d": "d\n"})
    member.store.take(member.checkout, own)
    base = snapshot_checkout(member.store, member.checkout).commit
    member.teammate({"e": "e\n"})
    name, merged = newer_base(member.store, member.checkout, base, None, None, "main")
    assert newer_base(member.store, member.checkout, merged, None, None, "main") == (name, merged)
    member.work(merged, api={"b": "b\n"})
    done = member.publish()
    assert done.plan.unpushed == [f"{applied[:12]} Applied", f"{own[:12]} Mine", "uncommitted edits"]
    subjects = ["Add rate limits (uncommitted edits)", "Merge branch 'main'", "Add rate limits"]
    assert log(remote, done) == ["Ada Ada Applied", "Test Ada Mine", *(f"Ada Ada {each}" for each in subjects)]
    assert git(remote, "rev-parse", f"{done.head}^{{tree}}") == member.tree()
    assert member.publish().head == done.head


def test_a_target_that_moved_is_reported_and_nobodys_commit_is_reverted(member, remote):
    tip = member.teammate({"a": numbered(l1="theirs")})
    before = on_disk(member.repo)
    done = member.publish()
    assert (done.plan.behind, done.plan.conflicts) == (1, ["a"])
    assert "Resolve its conflicts with main, in a." in done.todo
    assert git(remote, "merge-base", "main", done.head) == member.base
    assert newer_base(member.store, member.checkout, member.base, None, None, None) == ("main", tip)
    with pytest.raises(PlaitError, match="conflict with main, in a"):
        newer_base(member.store, member.checkout, member.request.result, None, None, None)
    assert on_disk(member.repo) == before


def test_a_shallow_clone_publishes_onto_a_target_that_moved(member, remote):
    member.teammate({"c": "1\n"})
    git(member.folder, "clone", "--depth=1", f"file://{remote}", "shallow")
    member.move_to(member.folder / "shallow")
    member.teammate({"c": "2\n"})
    member.work(api={"b": "b\n"})
    done = member.publish()
    assert (done.plan.behind, done.plan.unpushed, log(remote, done)) == (1, [], ["Ada Ada Add rate limits"])


@pytest.mark.parametrize("kind", ["ssh", "openpgp"])
def test_commits_are_signed_as_the_member_signs_and_only_once(member, remote, kind, tmp_path_factory, monkeypatch):
    hook(remote / "hooks/update", 'git cat-file commit $3 | grep -q ^gpgsig || { echo "Sign it"; exit 1; }')
    refusal = member.refusal()
    assert "remote: Sign it" in refusal.message and "plait apply --branch" in refusal.hint
    # The path of gpg's socket must be short.
    monkeypatch.setenv("GNUPGHOME", str(keys := tmp_path_factory.mktemp("k")))
    key = str(keys / "key") if kind == "ssh" else "ada@example.invalid"
    for name, value in {"commit.gpgSign": "true", "gpg.format": kind, "user.signingKey": key}.items():
        git(member.repo, "config", name, value)
    try:
        assert "unlock the key" in member.refusal().hint
        ssh = ["ssh-keygen", "-t", "ed25519", "-N", "", "-f", key]
        gpg = ["gpg", "--batch", "--passphrase", "", "--quick-generate-key", key, "ed25519"]
        subprocess.run(ssh if kind == "ssh" else gpg, check=True, capture_output=True)
        head = member.publish().head
        git(member.repo, "config", "user.name", "Ada Again")
        assert member.publish().head == head
    finally:
        if kind == "openpgp":
            subprocess.run(["gpgconf", "--kill", "gpg-agent"], check=True)


def test_the_commit_msg_hook_judges_and_edits_each_message(member, remote):
    script = 'grep -q ^feat: "$1" || { echo "Name a type"; exit 1; }; echo "Change-Id: $$" >> "$1"'
    hook(member.repo / ".git/hooks/commit-msg", script)
    assert member.refusal().message == 'The commit-msg hook refused "Add rate limits (api)":\nName a type'
    done = member.publish(title="feat: limit rates")
    assert git(remote, "log", "--format=%B", done.head).count("Change-Id") == 2
    assert member.publish().head == done.head


def test_no_commit_holds_what_the_members_filter_would_have_encrypted(member, remote):
    (member.repo / ".git/info/attributes").write_text("secret filter=crypt\n")
    git(member.repo, "config", "filter.crypt.clean", "tr a-z n-za-m")
    member.work(first={"secret": "canary\n"}, second={"b": "b\n"})
    done = member.publish()
    assert git(remote, "show", f"{done.head}:secret") == "pnanel"
    assert "canary" not in git(remote, "cat-file", "--batch-all-objects", "--batch")


def test_an_lfs_pointer_goes_out_only_once_the_member_has_pushed_it(member, remote):
    member.work(commit(member.repo, {".gitattributes": "*.bin filter=lfs\n", "x.bin": "pointer"}), api={"b": "b\n"})
    assert "change x.bin, whose content is in LFS" in member.refusal().message
    git(member.repo, "push", "origin", "HEAD:assets")
    assert len(member.publish().plan.unpushed) == 1
