from tests.rig.repos import git
from tests.rig.stores import on_disk


def test_a_result_becomes_one_branch_and_one_pull_request(member, gitea):
    hosted = gitea.project()
    hosted.adopt(member.repo)
    hosted.sign_in(member.home)
    before = on_disk(member.repo)
    plan = member.plan()
    assert (plan.forge, plan.account, hosted.branches()) == ("Gitea", hosted.owner.name, ["main"])
    done = member.publish()
    assert done == member.publish()
    assert (done.plan, done.number, len(hosted.pulls())) == (plan, 1, 1)
    assert git(hosted.folder, "rev-parse", f"{plan.branch}^{{tree}}") == member.tree()
    assert on_disk(member.repo) == before
