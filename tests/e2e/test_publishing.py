"""From an accepted result to one pull request, on a real Gitea."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig.gitea import gitea  # noqa: F401
from tests.rig.machines import agent, eventually
from tests.rig.repos import commit, git

LINES = "".join(f"{number}\n" for number in range(1, 21))


@pytest.fixture
def hosted(gitea, alpha):  # noqa: F811
    commit(alpha.cwd, {"app.txt": LINES})
    hosted = gitea.project()
    hosted.adopt(alpha.cwd)
    hosted.sign_in(alpha.folder)
    for key, value in ("name", "Ann"), ("email", "ann@example.invalid"):
        git(alpha.cwd, "config", f"user.{key}", value)
    return hosted


def tree(repository, name):
    return git(repository, "rev-parse", f"{name}^{{tree}}")


def push_to_main(hosted, folder, files):
    git(folder.parent, "clone", "-q", hosted.folder, folder)
    commit(folder, files)
    git(hosted.folder, "fetch", "-q", folder, "main:main")


def test_nothing_is_pushed_before_publish_and_then_there_is_one_branch_and_one_pull_request(alpha, hosted, beta):
    checkout = git(alpha.cwd, "for-each-ref"), git(alpha.cwd, "count-objects")
    work = alpha.run(agent("api", "echo 1 > api; echo 'Fixes #1, @ann'"), agent("ui", "echo 2 > ui", host="beta"))
    assert "has not been accepted" in alpha("publish", expect=3).stderr
    alpha("approve"), alpha("accept")
    assert f"Account: {hosted.owner.name}" in alpha("publish", "--dry-run").stdout
    assert (hosted.branches(), hosted.pulls()) == (["main"], [])

    with ThreadPoolExecutor() as pool:
        done = list(pool.map(lambda _: alpha.json("publish"), range(2)))

    (pull,) = hosted.api("GET", "/pulls")
    branch, store = pull["head"]["ref"], alpha.home.host.store(work["project"])
    assert ({each["url"] for each in done}, hosted.branches()) == ({pull["html_url"]}, ["main", branch])
    assert tree(hosted.folder, branch) == tree(store, work["result"]["commit"])
    assert git(hosted.folder, "log", "--format=%an", f"main..{branch}").split() == ["Ann"] * 2
    assert (alpha.json("wait")["status"], checkout) == (
        "published",
        (git(alpha.cwd, "for-each-ref"), git(alpha.cwd, "count-objects")),
    )
    stored = b"".join(path.read_bytes() for path in alpha.home.coordinator.glob("plait.db*"))
    assert hosted.owner.token.encode() not in stored
    assert alpha.json("close", "--yes")["status"] == "closed"


def test_review_comments_and_failing_ci_come_back_and_publishing_again_updates_the_same_pull_request(alpha, hosted):
    alpha.run(
        agent("a", "echo 1 > a; echo Round $PLAIT_ATTEMPT; grep -E '^(CI fails|.* comments)' > heard || rm heard")
    )
    first = alpha.json("publish", "--yes", "--title", "Mine")
    remark = {"path": "a", "new_position": 1, "body": "Why one?"}
    hosted.api("POST", "/pulls/1/reviews", event="COMMENT", comments=[remark])
    hosted.api("POST", f"/statuses/{first['head']}", state="failure", context="build")
    assert "on a:1:\n  Why one?" in alpha("pr").stdout
    assert alpha.json("attention")[0]["kind"] == "forge"

    work = alpha.json("fix")

    assert (work["publication"]["outdated"], alpha.json("attention")[0]["kind"]) == (True, "review")
    assert "has changed since it was accepted" in alpha("publish", expect=3).stderr
    second = alpha.json("publish", "--yes")
    assert [(pull["number"], pull["title"]) for pull in hosted.api("GET", "/pulls")] == [(1, "Mine")]
    assert "Round 1\n\nRound 2" in git(hosted.folder, "log", "-1", "--format=%B", second["head"])
    heard = git(hosted.folder, "show", f"{second['head']}:heard")
    assert "Why one?" in heard and "build" in heard
    assert "no findings" in alpha("fix", expect=1).stderr


def test_a_target_that_has_moved_is_reported_and_the_work_can_be_brought_up_to_date(alpha, hosted, tmp_path):
    commit(alpha.cwd, {"unpushed": "mine\n"})
    alpha.run(agent("a", "sed -i '1s/$/ a/' app.txt"))
    push_to_main(hosted, tmp_path / "teammate", {"app.txt": LINES.replace("1", "theirs", 1), "other": "x\n"})
    alpha("approve"), alpha("accept")
    said = alpha("publish", expect=3).stderr
    assert "go out too" in said and "conflicts with the result in app.txt" in said
    assert hosted.branches() == ["main"]

    assert alpha.json("update", expect=3)["result"]["conflict"]["paths"] == ["app.txt"]
    work = alpha.json("resolve", "--redo", "a")

    assert (work["review"]["approvals"][0]["outdated"], work["result"]["files"]) == (True, 1)
    assert "It is up to date" in alpha("update").stdout
    head = alpha.json("publish", "--yes")["head"]
    assert git(hosted.folder, "diff", "--name-only", "main", head).split() == ["app.txt", "unpushed"]
    assert git(hosted.folder, "show", f"{head}:app.txt").startswith("theirs a\n")
    assert "Plait" not in git(hosted.folder, "log", "--format=%an %cn", head)
    assert "## Evidence\n\n- 2 attempts in 1 round, by scripted\n" in hosted.api("GET", "/pulls")[0]["body"]
    alpha("evidence", "--output", record := tmp_path / "record")
    assert alpha.json("evidence", "--verify", record)["tree"] == tree(hosted.folder, head)


def test_a_request_can_be_taken_from_an_issue(alpha, hosted):
    issue = hosted.api("POST", "/issues", title="Add a limit", body="Ten a second.")
    url = issue["html_url"].replace("//", f"//{hosted.owner.name}:{hosted.owner.token}@")
    work = alpha.json("run", "--issue", url, "--team", alpha.team_file([agent("a", "touch a")]), "--yes")
    assert work["request"] == f"Add a limit\n\nTen a second.\n\nFrom {issue['html_url']}"


def test_secrets_in_the_request_or_in_a_check_stay_out_of_what_is_published(alpha, hosted):
    config = alpha.home.config.read_text()
    alpha.home.config.write_text(f'{config}\n[harnesses.other]\ncommand = ["true"]\nenv.API_KEY = "dummy-key"\n')
    try:
        (alpha.cwd / "plait.toml").write_text('checks = ["API_KEY=dummy-key true"]')
        alpha.run(agent("a", "touch a"), request=f"Use ghp_{'dummy' * 7}")
        assert "dummy" not in alpha("publish", "--dry-run").stdout
    finally:
        alpha.home.config.write_text(config)


def test_with_any_other_remote_the_branch_is_pushed_and_what_is_left_is_said(alpha, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", alpha.cwd, "remote.git")
    git(alpha.cwd, "remote", "add", "elsewhere", tmp_path / "remote.git")
    for key, value in ("name", "Ann"), ("email", "ann@example.invalid"):
        git(alpha.cwd, "config", f"user.{key}", value)
    alpha.run(agent("a", "true"))
    assert "changed nothing" in alpha("publish", "--yes", expect=1).stderr
    alpha("close", "--yes")
    alpha.run(agent("a", "touch a"), agent("b", "touch b"), flags=("--branch", "topic"))
    assert "Ask for the branch topic" in alpha("publish", "--yes", "--history", "one").stdout
    assert git(tmp_path / "remote.git", "rev-list", "--count", "main..topic") == "1"


def test_unpushed_commits_need_a_confirmation_for_each_remote_that_lacks_them(alpha, hosted, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", alpha.cwd, "public.git")
    git(alpha.cwd, "remote", "add", "public", tmp_path / "public.git")
    commit(alpha.cwd, {"private": "mine\n"})
    work = alpha.run(agent("a", "touch a"))
    assert "--override needs it" in alpha("publish", "--override", "why", expect=2).stderr
    alpha("publish", "--yes", "--edit", expect=3)
    assert alpha.work(work)["review"]["approvals"] == []
    alpha("publish", "--yes")
    assert "go out too" not in alpha("publish").stderr

    assert "go out too" in alpha("publish", "--remote", "public", expect=3).stderr

    assert git(tmp_path / "public.git", "branch") == "* main"
    assert alpha("publish", "--remote", "public", "--yes").stdout.startswith("Pushed plait/")
    assert alpha.work(work)["publication"]["number"] is None


def test_a_closed_pull_request_can_be_replaced_and_a_merged_one_has_nothing_left_to_fix(alpha, hosted):
    alpha.run(agent("a", "touch a"))
    alpha("publish", "--yes")
    assert "has only one open" in alpha("publish", "--branch", "second", expect=1).stderr
    hosted.edit(1, state="closed")
    alpha("pr")
    assert alpha("publish", "--branch", "second").stdout.startswith("Opened")

    hosted.review(2, "Late", [])
    eventually(lambda: hosted.api("GET", "/pulls/2")["mergeable"])
    hosted.api("POST", "/pulls/2/merge", Do="merge")

    assert "no findings" in alpha("fix", expect=1).stderr
    assert "has been merged" in alpha("update", expect=1).stderr


def test_a_failed_check_is_sent_back_though_the_forge_is_out_of_reach(alpha, hosted):
    (alpha.cwd / "plait.toml").write_text('checks = ["test ! -e a"]')
    alpha.run(agent("a", "touch a"), expect=1)
    alpha("publish", "--yes", "--override", "known")
    assert "known (test ! -e a fails)" in hosted.api("GET", "/pulls/1")["body"]
    git(alpha.cwd, "remote", "remove", "origin")
    said = alpha("fix", "--detach").stderr
    assert "could not be read" in said and "Sent to a." in said
