"""What holds on every forge. A new one is added to `forge`."""

import pytest

from plait_integration.publishing.publish import feedback, issue
from tests.rig.repos import git
from tests.rig.stores import numbered, on_disk


@pytest.fixture(params=["gitea", "github", "gitlab"])
def forge(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def hosted(forge, member):
    return member.join(forge)


def test_a_result_is_one_pull_request_that_is_updated_and_keeps_a_persons_edits(hosted, member):
    before = on_disk(member.repo)
    plan = member.plan()
    assert (plan.forge, plan.account, hosted.branches()) == (hosted.server.name, hosted.owner.name, ["main"])
    done = member.publish(draft=True)
    assert (done.plan, done.number, done.todo) == (plan, 1, "")
    assert hosted.pulls() == [(hosted.path, plan.branch, "main", "Add rate limits", plan.body, True)]
    assert "> Did api." in plan.body and "- tests: passed" in plan.body and "- [ ] Tested" in plan.body

    member.work(api={"a": numbered(l1="redone")}, extra={"c": "c\n"})
    member.publish(title="Limit rates")
    [(*_, title, body, draft)] = hosted.pulls()
    assert (title, draft, "Did extra." in body) == ("Limit rates", True, True)

    hosted.edit(1, title="Mine", body=f"Note\n{body}")
    member.work(api={"a": numbered(l1="again")})
    member.publish(number=1)
    assert [pull[3:5] for pull in hosted.pulls()] == [("Mine", f"Note\n{body}")]
    assert hosted.branches() == ["main", plan.branch]
    assert git(hosted.folder, "rev-parse", f"{plan.branch}^{{tree}}") == member.tree()
    assert on_disk(member.repo) == before


def test_a_member_who_can_only_read_publishes_through_their_fork(hosted, member):
    fork = hosted.fork()
    fork.sign_in(member.home)
    done = member.publish(branch="limits")
    assert (done.plan.repository, done.plan.head_repository) == (hosted.path, fork.path)
    assert (hosted.branches(), fork.branches()) == (["main"], ["limits", "main"])
    # A clone of the fork alone finds the same pull request.
    git(member.repo, "remote", "set-url", "origin", fork.url)
    assert member.publish(branch="limits") == done
    assert [pull[:3] for pull in hosted.pulls()] == [(fork.path, "limits", "main")]


def test_failing_checks_open_comments_state_and_issues_come_back(hosted, member):
    done = member.publish()
    for name in ("lint", "unit", "types"):
        hosted.fail(done.head, name)
    hosted.fail(member.base, "older")
    comments = [("a", 1, "One"), ("a", 2, "Two"), ("b", 1, "Three")]
    hosted.review(1, "Not yet", comments)
    hosted.resolve(1, "a", 3)
    hosted.edit(1, state="closed")
    found = feedback(member.checkout, None, 1)
    assert (found.state, sorted(each.author for each in found.failing)) == ("closed", ["lint", "types", "unit"])
    assert {(each.path, each.line, each.text) for each in found.comments} == {(None, None, "Not yet"), *comments}
    assert len({each.id for each in found.comments}) == 4
    assert member.refusal(number=1).message == f"{done.url} is closed."
    assert issue(member.checkout, hosted.issue("Too slow", "It is.") + "#top") == ("Too slow", "It is.")
