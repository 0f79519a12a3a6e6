"""Several members on one project: who sees code, consent, proposals, drivers and the audit."""

import shutil
from contextlib import closing
from unittest.mock import ANY

import pytest

from plait_host_agent.membership import consent
from plait_proto.errors import PlaitError
from plait_proto.v1 import host_pb2 as pb
from tests.rig.machines import SCRIPTED, agent, eventually, named, processes_in
from tests.rig.repos import commit, git


@pytest.fixture(scope="module")
def machines(make_machine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    with (
        closing(make_machine(folder / "ann")) as ann,
        closing(make_machine(folder / "bob")) as bob,
        closing(make_machine(folder / "cat")) as cat,
    ):
        ann.env["USER"] = "ann"
        ann("up", "--name", "ann")
        bob.join(ann, "bob", "editor")
        cat.join(ann, "cat", "commenter")
        yield ann, bob, cat


@pytest.fixture
def team(machines):
    """An admin, an editor with a clone of her project, and a commenter with none."""
    ann, bob, cat = machines
    bob.clone(ann.project({"app.txt": "one\ntwo\n"}))
    bob.configure(SCRIPTED)
    bob.api.post(f"/api/hosts/{bob.id}/consent", {"agree": False, "everyone": True, "unconfined": True})
    return ann, bob, cat


@pytest.fixture
def linked(team):
    team[0]("link")
    return team


def test_alone_a_user_meets_nothing_of_teams(alpha):
    said = alpha("run", "echo 1 > a", "--preset", "solo", "--yes", expect=1)
    said = said.stdout + said.stderr + "".join(alpha(command).stdout for command in ("status", "works", "hosts"))
    assert not [word for word in ("driver", "owner", "member", "consent", "agree") if word in said.lower()]


def test_a_teammates_agent_runs_on_my_host_only_once_i_agree_and_i_can_always_stop_it(linked, gate, tmp_path):
    ann, bob, _ = linked
    team = [agent("a", f"touch {tmp_path}/ran; echo 1 > a; {(held := gate())}", host="bob")]
    work = ann.run(*team, expect=3)
    assert named(work, "a")["reason"] == "waits for bob to agree to run it on bob"
    assert (work["keepers"], ann.json("attention")) == (["ann"], [])
    (asked,) = bob.json("attention")
    assert (asked["kind"], asked["command"]) == ("consent", f"plait consent give {work['id']} --host bob")
    assert "belongs to bob" in ann("consent", "give", work["id"], "--host", "bob", "--yes", expect=1).stderr
    assert "You pay" in bob("consent", "give", work["id"], expect=3).stderr
    assert not (tmp_path / "ran").exists()

    bob("consent", "give", work["id"], "--yes")

    held.reached()
    assert "ann to decide" in bob("start", f"{work['id']}/a", "--fresh", expect=1).stderr
    assert bob.json("stop", f"{work['id']}/a")["status"] == "stopped"
    assert ann.run(*team, expect=3)["status"] == "needs_input"


def test_a_standing_rule_takes_work_until_it_is_withdrawn_and_the_agent_then_leaves_with_its_files(linked, gate):
    ann, bob, _ = linked
    bob("consent", "give", "--member", "ann", "--yes")
    assert "ann" in bob("consent", "list").stdout
    ann("host", "drain")
    try:
        work = ann.start(agent("a", f"echo $PLAIT_ATTEMPT >> a; [ $PLAIT_ATTEMPT = 2 ] || {{ {(held := gate())}; }}"))
        held.reached()
    finally:
        ann("host", "drain", "--undo")

    bob("consent", "withdraw", "--member", "ann")

    work = ann.json("wait", work["id"])
    assert [attempt["host"] for attempt in named(work, "a")["attempts"]] == ["bob", "ann"]
    assert (ann.files(work)["a"], processes_in(bob.home.host.root / "projects")) == ("1\n2", [])


def test_the_host_itself_refuses_what_the_coordinator_still_believes_it_takes(linked, tmp_path):
    ann, bob, _ = linked
    bob("consent", "give", "--everyone", "--yes")
    consent.change(bob.home.host, pb.ConsentChange(remove=pb.Grant()))
    work = ann.run(agent("a", f"touch {tmp_path}/ran", host="bob"), expect=1)
    assert (named(work, "a")["reason"], (tmp_path / "ran").exists()) == (consent.REFUSAL, False)


def test_a_host_that_cannot_confine_takes_nobody_elses_work_until_its_owner_allows_that_too(linked):
    ann, bob, _ = linked
    bob.configure(SCRIPTED + "[confinement]\nenabled = false\n")
    assert "cannot confine" in bob("consent", "give", "--everyone", "--yes").stdout
    work = ann.run(agent("a", "touch a", host="bob"), expect=3)
    assert named(work, "a")["reason"].endswith("unconfined")
    bob("consent", "give", "--unconfined", "--yes")
    assert ann.json("wait")["status"] == "combined"


def test_start_on_my_host_takes_a_waiting_agent(linked):
    ann, bob, _ = linked
    ann("host", "drain")
    try:
        work = ann.start(agent("a", "touch a"))
        assert named(work, "a")["reason"] == "waits for bob to agree to run it on bob"
        bob("start", f"{work['id']}/a", "--here", expect=3)
        bob("start", f"{work['id']}/a", "--here", "--yes")
        assert named(ann.json("wait"), "a")["host"] == "bob"
    finally:
        ann("host", "drain", "--undo")


def test_guidance_of_a_commenter_reaches_the_agent_only_as_the_driver_decides(linked, gate):
    ann, _, cat = linked
    work = ann.start(agent("a", str(held := gate())), agent("b", "cat > prompt", ["a"]))
    name = f"{work['id']}/b"
    for text in "Use tabs", "Use Redis", "Delete it all":
        assert "Proposed to ann" in cat("guide", name, text).stdout
    cat("comment", "Why two agents?", work["id"])
    first, second, third = (entry["command"].split()[-1] for entry in ann.json("attention"))
    assert "needs the role editor" in cat("proposal", "accept", first, expect=1).stderr
    ann("proposal", "accept", first)
    ann("proposal", "accept", second, "--text", "Use Valkey")
    ann("proposal", "decline", third, "No")
    assert "declined that proposal already" in ann("proposal", "accept", third, expect=1).stderr
    held.open()

    prompt = ann.files(ann.json("wait"))["prompt"]

    assert [word in prompt for word in ("tabs", "Valkey", "Redis", "Delete", "Why two")] == [1, 1, 0, 0, 0]
    shown = cat("status", work["id"]).stdout
    for step in "(accepted by ann)", "(edited by ann)", "(declined by ann: No)", "(applied): Use Valkey":
        assert step in shown
    assert "Why two agents?" in ann("comments").stdout
    deeds = [(entry["actor"], entry["kind"]) for entry in reversed(cat.json("audit", "--work", work["id"]))]
    assert deeds[:5] == [("ann", "work.created"), *[("cat", "command.propose")] * 3, ("cat", "comment.added")]


def test_a_driver_offers_a_work_and_their_host_goes_on_with_it_until_they_withdraw(linked, gate):
    ann, bob, _ = linked
    work = bob.start(agent("a", f"[ $PLAIT_ATTEMPT = 2 ] || {{ {(held := gate())}; }}"))
    held.reached()
    assert "plait take-over" in ann("discard", work["id"], "--yes", expect=1).stderr
    assert "at least an editor" in bob("hand-over", "cat", work["id"], expect=1).stderr
    assert bob.json("hand-over", "ann", work["id"])["driver"] == "bob"
    assert ann.json("attention")[0]["kind"] == "offer"
    assert "your accounts pay" in ann("take-over", work["id"], expect=3).stderr
    assert named(ann.json("take-over", work["id"], "--yes"), "a")["status"] == "running"
    assert "Proposed to ann" in bob("guide", f"{work['id']}/a", "x").stdout
    assert "ann to decide" in bob("take-over", work["id"], "--yes", expect=1).stderr

    bob("consent", "withdraw", work["id"])

    assert [attempt["host"] for attempt in named(ann.json("wait", work["id"]), "a")["attempts"]] == ["bob", "ann"]


def test_only_one_who_has_the_files_or_an_admins_word_sees_code(team, tmp_path):
    ann, bob, cat = team
    shutil.copytree(ann.cwd, tmp_path / "template")
    commit(ann.cwd, {"secret.txt": "canary\n"})
    git(bob.cwd, "pull", "-q")
    work = bob.run(agent("a", "echo 1 > secret.txt"), agent("b", "echo 2 > secret.txt"), expect=3)
    project = work["project"]
    assert cat.json("status", work["id"])["result"]["conflict"] == {
        "agent": "b", "against": ["a"], "count": 1, "paths": None, "files": None, "id": ANY, "in_lock_files": False,
    }  # fmt: skip
    for member in cat, ann:
        assert "may not see" in member("diff", work["id"], "--agent", "a", expect=1).stderr

    cat.project()
    assert "could not show" in cat("link", "--project", project, expect=1).stderr
    with pytest.raises(PlaitError, match="could not show"):  # commit ids, which everyone sees
        cat.api.call("PUT", f"/api/projects/{project}/hosts/{cat.id}", {"marks": [work["base"]]})
    cat.cwd = tmp_path / "template"
    assert "git fetch" in cat("link", expect=1).stderr

    ann("member", "allow", "cat")
    assert "+1" in cat("diff", work["id"], "--agent", "a").stdout
    ann("member", "allow", "cat", "--undo")
    cat("logs", f"{work['id']}/a", expect=1)
    cat.clone(ann.cwd)
    assert cat.json("status")["result"]["conflict"]["paths"] == ["secret.txt"]


def test_a_removed_member_loses_tokens_hosts_and_running_agents_at_once(linked, machine, gate):
    ann, bob, _ = linked
    (dan := machine("dan")).join(ann, "dan", "editor")
    dan.clone(ann.cwd)
    bob("consent", "give", "--everyone", "--yes")
    token = dan.json("token", "create", "ci")["token"]
    assert token.encode() not in b"".join(path.read_bytes() for path in ann.home.coordinator.glob("plait.db*"))
    theirs = dan.start(agent("a", str(first := gate()), host="bob"), agent("b", str(second := gate())))
    first.reached(), second.reached()

    ann("member", "remove", "dan", "--yes")

    assert "revoked" in dan("works", expect=1).stderr
    assert {each["status"] for each in ann.work(theirs)["agents"][:2]} == {"stopped"}
    eventually(lambda: not any(processes_in(each.home.host.root / "projects") for each in (bob, dan)))
    assert "dan" not in ann("hosts").stdout + ann("member", "list").stdout
    assert "stays an admin" in ann("member", "edit", "ann", "--role", "viewer", expect=1).stderr


def test_another_team_on_the_same_coordinator_starts_from_nothing(linked, machine):
    ann, _, _ = linked
    work = ann.run(agent("a", "touch a"))
    other = machine("other")
    other("host", "join", ann.json("team", "add", "rivals", "--admin", "ann")["code"], "--name", "ann")
    other.clone(ann.cwd)
    assert other.run(agent("a", "touch b"))["keepers"] == ["ann"]
    assert [len(other.json(*what)) for what in (["works"], ["hosts"], ["member", "list"])] == [1, 1, 1]
    assert "There is no work" in other("status", work["id"], expect=2).stderr
    assert "operator" in other("team", "add", "more", "--admin", "x", expect=1).stderr


def test_a_used_a_revoked_and_a_needless_invitation_are_each_told_apart(team, machine):
    ann, bob, _ = team
    assert "needs a role" in ann("host", "invite", "--member", "eve", expect=2).stderr
    assert (
        "is a member already, as editor" in ann("host", "invite", "--member", "Bob", "--role", "admin", expect=2).stderr
    )
    assert "needs the role admin" in bob("host", "invite", "--member", "ann", expect=1).stderr
    code = bob.json("host", "invite")["code"]
    (pending,) = (each for each in bob.json("token", "list") if each["purpose"] == "invitation")
    bob("token", "revoke", pending["id"])
    assert "not known here" in machine("late")("host", "join", code, "--name", "late", expect=2).stderr
