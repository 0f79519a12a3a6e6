"""Nothing that Plait does loses work, or touches what is not its own."""

import os
import shutil
import stat
from pathlib import Path

from tests.rig.machines import agent, eventually, named, processes_in
from tests.rig.repos import commit, git, write

GIT = "git -c user.name=a -c user.email=a@example.invalid"


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def test_a_failed_agents_files_and_stray_commit_can_be_recovered_until_a_confirmed_discard(alpha, tmp_path):
    script = f"git checkout --detach; touch stray; git add .; {GIT} commit -m stray; git checkout -; touch loose; false"
    work = alpha.run(agent("api", script), expect=1)
    eventually(lambda: not alpha.copies(work))
    alpha("prune")

    (branch,) = alpha.json("recover", "api", tmp_path / "out")["branches"]

    assert (tmp_path / "out/loose").exists()
    assert "stray" in git(tmp_path / "out", "ls-tree", "--name-only", branch)
    git(tmp_path / "out", "fsck")
    assert "1 checkpoint (the latest changes 1 file)" in alpha("discard", expect=3).stderr
    assert "loose" in alpha("diff", "--agent", "api").stdout
    alpha("discard", "--yes")
    eventually(lambda: not alpha.home.host.work(work["id"]).exists())
    assert "discarded" in alpha("start", f"{work['id']}/api", expect=1).stderr


def test_keepers_drop_a_discarded_work_even_if_they_were_away(pair):
    alpha, beta = pair
    work = alpha.run(agent("api", "touch api; echo report"))
    eventually(beta.home.host.work(work["id"]).exists)
    beta("down")
    alpha("discard", "--yes")
    beta("up")
    store = beta.home.host.store(work["project"])
    eventually(lambda: not git(store, "for-each-ref", "refs/plait") and not beta.home.host.work(work["id"]).exists())


def test_clean_up_from_another_process_leaves_a_live_copy(alpha, gate):
    hold = gate()
    work = alpha.start(agent("api", f"touch before; {hold}; touch after"))
    hold.reached()
    alpha("prune")
    assert "still running" in alpha("discard", "--yes", expect=1).stderr
    hold.open()
    assert alpha.files(alpha.json("wait", work["id"])).keys() >= {"before", "after"}


def test_a_copy_with_an_outward_link_and_locked_folders_goes_and_takes_nothing_with_it(alpha, tmp_path):
    write(tmp_path, {"outside/precious": "x"})
    work = alpha.run(agent("api", f"ln -s {tmp_path}/outside link; mkdir -p a/b; touch a/b/c; chmod -R a-w a"))
    eventually(lambda: alpha("prune") and not list(alpha.home.host.copies(work["project"]).rglob("link")))
    assert (tmp_path / "outside/precious").read_text() == "x"


def test_a_killed_daemon_loses_nothing_and_ends_the_agents_that_it_left(machine, gate, tmp_path):
    alpha = machine("alpha")
    alpha.project()
    hold = gate()
    work = alpha.start(agent("api", f"if [ $PLAIT_ATTEMPT = 1 ]; then touch first; {hold}; fi"))
    hold.reached()
    git(alpha.cwd, "worktree", "add", "--detach", tmp_path / "linked later")
    alpha("link", cwd=tmp_path / "linked later")
    alpha.kill()
    (alpha.home.host.keys / ".half-written.0a1b").touch()
    shutil.rmtree(alpha.folder / "tmp")
    (alpha.folder / "tmp").mkdir()

    alpha("up")

    assert "restarted" in alpha.until(work, "api", status="failed")["reason"]
    assert not processes_in(alpha.home.host.root / "projects")
    alpha("start", "api")
    assert "first" in alpha.files(alpha.json("wait"))


def test_plait_down_keeps_what_running_agents_had_made(machine, gate):
    alpha = machine("alpha")
    alpha.project()
    hold = gate()
    alpha.start(agent("api", f"touch made; {hold}"))
    hold.reached()
    assert alpha.json("down")["stopped"] == ["host", "coordinator"]
    assert named(alpha.json("wait", expect=1), "api")["reason"] == "its host was shut down"
    assert "made" in alpha("diff", "--agent", "api").stdout


def test_an_agent_outlives_a_killed_coordinator_and_is_counted_once(machine, gate, tmp_path):
    alpha = machine("alpha")
    alpha.project()
    hold = gate()
    work = alpha.start(
        agent("api", f"echo run >> {tmp_path}/runs; {hold}; touch api"), agent("next", "cp api n", ["api"])
    )
    hold.reached()
    alpha.kill("coordinator")
    hold.open()
    eventually(lambda: not alpha.copies(work))
    alpha.kill()

    assert alpha.files(alpha.json("wait")).keys() >= {"api", "n"}
    assert (tmp_path / "runs").read_text() == "run\n"


def test_a_copy_that_is_deleted_by_hand_leaves_nothing_stuck(alpha, gate):
    hold = gate()
    work = alpha.start(agent("api", f"if [ $PLAIT_ATTEMPT = 1 ]; then {hold}; fi; pwd > where"))
    hold.reached()
    shutil.rmtree(alpha.copies(work)[0])
    for command in (["stop", "api"], ["prune"]) * 2:
        alpha(*command)
    assert "deleted" in named(alpha.work(work), "api")["error"]

    alpha("start", "api")
    again = alpha("start", "api", expect=None)

    assert again.returncode == 0 or "already" in again.stderr
    files = alpha.files(alpha.json("wait"))
    assert files["where"].startswith(str(alpha.home.host.root))
    assert "app.txt" in files


def test_when_a_copy_cannot_be_made_the_attempt_fails_and_runs_nowhere(machine, tmp_path):
    alpha = machine("alpha")
    alpha.project()
    copies = alpha.home.host.copies(alpha.json("link")["id"])
    alpha("down")
    shutil.rmtree(copies, ignore_errors=True)
    copies.parent.mkdir(parents=True, exist_ok=True)
    copies.write_text("a file in the way")

    (api,) = alpha.run(agent("api", f"touch {tmp_path}/ran"), expect=1)["agents"]

    assert api["reason"] == "its copy could not be made"
    assert str(copies) in api["error"]
    assert not (tmp_path / "ran").exists()


def test_a_whole_run_leaves_the_checkout_and_its_remote_untouched(machine, tmp_path):
    alpha = machine("alpha")
    project = alpha.project({"a": "1", "b": "1"})
    git(tmp_path, "clone", "-q", "--bare", project, "remote.git")
    git(project, "remote", "add", "origin", tmp_path / "remote.git")
    write(project, {"a": "stashed"})
    git(project, "stash")
    write(project, {"a": "staged", "b": "unstaged", "untracked": "x"})
    git(project, "add", "a")
    before = contents(project), contents(tmp_path / "remote.git")
    # As when it is started from a git hook.
    alpha.env |= {"PWD": str(project), "GIT_DIR": f"{project}/.git", "GIT_INDEX_FILE": f"{project}/.git/index"}
    script = (
        f'touch "$PWD/$PLAIT_AGENT"; git add -A; {GIT} stash -q; git branch same; git config user.name $PLAIT_AGENT; '
        "test $(git stash list | wc -l) = 1; git stash pop -q; git fsck; git push origin HEAD:x || true; "
        'cat > "$PLAIT_AGENT"; env >> "$PLAIT_AGENT"; pwd -P >> "$PLAIT_AGENT"'
    )

    work = alpha.run(
        agent("one", script), agent("two", script), agent("bad", "false"), flags=["--include-uncommitted"], expect=1
    )

    assert [a["status"] for a in work["agents"][:3]] == ["finished", "finished", "failed"]
    seen = alpha("diff", "--agent", "one").stdout
    assert "PLAIT_BRIEF_FILE" in seen
    assert str(project) not in seen
    assert alpha.home.sign_in.token not in seen
    alpha("discard", "--yes")
    alpha("prune")
    alpha("down")
    assert (contents(project), contents(tmp_path / "remote.git")) == before


def test_what_cannot_travel_is_named_and_its_copy_is_kept(alpha, beta):
    script = (
        "head -c 20000000 /dev/urandom > asset; mkfifo pipe; dd if=/dev/null of=sparse bs=1 seek=2147483648; "
        "mkdir deps; cd deps; seq 50000 | xargs touch"
    )
    work = alpha.run(agent("big", script), agent("next", "wc -c < asset > size; test ! -e deps", ["big"], host="beta"))
    assert {entry["path"].rstrip("/") for entry in named(work, "big")["omissions"]} == {"pipe", "sparse", "deps"}
    assert "sparse: " in alpha("status").stdout
    assert "20000000" in alpha("diff", "--agent", "next").stdout
    assert (alpha.copies(work)[0] / "deps/50000").exists()
    assert not list(alpha.home.host.store(work["project"]).rglob("tmp_*"))
    assert "files that are in no checkpoint" in alpha("discard", "--yes").stderr


def test_keys_tokens_and_code_are_readable_by_their_owner_only(alpha):
    for path in (alpha.home.sign_in_file, alpha.home.coordinator, alpha.home.host.root, alpha.home.host.enrolment):
        assert stat.S_IMODE(os.stat(path).st_mode) & 0o077 == 0, path


def test_a_copy_with_commits_in_a_nested_repository_is_kept(alpha):
    script = f"git init -q lib; cd lib; touch gone; git add .; {GIT} commit -qm 1; mv gone here"
    work = alpha.run(agent("api", script))
    assert [entry["path"] for entry in named(work, "api")["omissions"]] == ["lib/.git/"]
    assert "lib/here" in alpha.files(work)
    assert git(alpha.copies(work)[0] / "lib", "ls-tree", "--name-only", "HEAD") == "gone"


def test_ignored_files_travel_if_added_with_git_and_are_kept_if_the_agent_failed(alpha):
    commit(alpha.cwd, {".gitignore": "lib/\n"})
    make = "mkdir -p $PLAIT_AGENT/lib; touch $PLAIT_AGENT/lib/code $PLAIT_AGENT/lib/built"
    work = alpha.run(agent("good", f"{make}; git add -f good/lib/code"), agent("bad", f"{make}; false"), expect=1)
    assert (named(work, "good")["files"], named(work, "good")["omitted"]) == (1, 0)
    assert named(work, "bad")["omissions"] == [{"path": "bad/lib/", "why": "ignored by the project"}]
    assert (Path(alpha.json("recover", "bad", alpha.cwd.with_suffix(".out"))["copy"]) / "bad/lib/code").exists()


def test_discarding_twice_discards_one_work(alpha):
    kept, _ = (alpha.run(agent("a", "touch a")) for _ in range(2))
    for _ in range(2):
        alpha("discard", "--yes")
    assert alpha.work(kept)["status"] == "combined"


def test_a_home_inside_the_repository_is_never_part_of_a_work(machine):
    alpha = machine("alpha")
    git(alpha.folder, "init", "-q")
    git(alpha.folder, "commit", "--allow-empty", "-m", "start")
    work = alpha.run(agent("a", "touch a"), flags=["--include-uncommitted"])
    assert [name for name in alpha.files(work) if name.startswith("plait home/")] == ["plait home/config.toml"]
