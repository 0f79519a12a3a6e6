import time
from contextlib import ExitStack

import pytest

from plait_integration.forges.addresses import Address
from plait_integration.forges.finding import find, web_host
from plait_integration.forges.github import GitHub
from plait_integration.forges.gitlab import GitLab
from plait_integration.publishing.publish import feedback, issue
from plait_proto.errors import Kind, PlaitError
from tests.rig import forge_tools
from tests.rig.forges.double import Refusal
from tests.rig.repos import git, write


@pytest.fixture(params=["github", "gitlab"])
def double(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def tool(double):
    return forge_tools.program({"GitHub": "gh", "GitLab": "glab"}[double.name])


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("git@GitHub.com:team/app.git", ("ssh", "github.com", "team/app")),
        ("ssh://git@host:2222/group/sub/app.git/", ("ssh", "host:2222", "group/sub/app")),
        ("https://me:p%40ss@host:443/sub/team/app", ("https", "host", "sub/team/app")),
        ("http://[::1]:3000/team/app", ("http", "[::1]:3000", "team/app")),
        ("../some:folder/app", ("", "", "")),
        ("file:///srv/app.git", ("file", "", "srv/app")),
    ],
)
def test_a_remotes_url_is_read_in_every_form(url, parts):
    address = Address.parse(url)
    assert (address.scheme, address.authority, address.path) == parts
    assert "p%40ss" not in repr(address) and "p@ss" not in repr(address)


def test_the_hosted_services_have_their_own_api_addresses():
    sites = [(GitHub, "github.com"), (GitHub, "team.ghe.com"), (GitLab, "gitlab.com")]
    roots = [kind(Address.parse(f"https://{host}"), None).api.root for kind, host in sites]
    assert roots == ["https://api.github.com", "https://api.team.ghe.com", "https://gitlab.com/api/v4"]


def test_an_ssh_remote_is_matched_with_the_site_that_is_set_for_it(gitlab, member):
    hosted = member.join(gitlab)
    git(member.repo, "config", "plait.box.invalid.url", gitlab.url)
    with ExitStack() as stack:
        forge = find(member.checkout.git.unattended(9), Address.parse(f"ssh://box.invalid:22/{hosted.path}"), stack)
    assert (forge.name, forge.account) == ("GitLab", hosted.owner.name)


def test_an_ssh_alias_stands_for_the_host_behind_it(member):
    (member.home / "ssh").write_text("Host work\nHostName forge.invalid\n")
    git(member.repo, "config", "core.sshCommand", f"ssh -F '{member.home}/ssh'")
    assert web_host(member.checkout.git, Address.parse("work:team/app")) == "forge.invalid"


def test_the_tools_sign_in_is_used_for_its_own_host_and_for_no_other(tool, double, member, monkeypatch):
    hosted = double.project()
    url = hosted.issue("Title", "Body")
    (member.folder / "bin" / tool.name).unlink()
    (member.folder / "bin" / tool.name).symlink_to(tool)
    for name in ("GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITLAB_TOKEN", "OAUTH_TOKEN"):
        monkeypatch.setenv(name, "dummy-for-another-host")
    # The stand-in would see any request that the tools made of their own accord.
    monkeypatch.setenv("HTTPS_PROXY", f"http://{double.authority}")

    def sign_in(host, token):
        hosts = f'"{host}":\n    user: me\n    oauth_token: {token}\n    token: {token}\n'
        write(
            member.home / ".config",
            {"gh/hosts.yml": hosts, "glab-cli/config.yml": f"token: dummy-for-none\nhosts:\n  {hosts}"},
        )
        (member.home / ".config/glab-cli/config.yml").chmod(0o600)

    sign_in("other.invalid", "dummy-for-another-host")
    with pytest.raises(PlaitError, match=f"{tool.name} auth login --hostname {double.authority}"):
        issue(member.checkout, url)
    assert not any(given for _, _, given in double.seen)
    sign_in(double.authority, hosted.owner.token)
    assert issue(member.checkout, url) == ("Title", "Body")


def test_with_a_sign_in_for_git_alone_the_branch_is_pushed_and_the_page_is_named(github, member):
    hosted = member.join(github)
    github.faults["GET"] = [None, Refusal(403, {"message": "Resource not accessible"})]
    done = member.publish(branch="limits")
    assert (done.plan.account, done.number, hosted.branches()) == (None, None, ["limits", "main"])
    assert f"{github.url}/{hosted.path}/compare/main...limits" in done.todo
    assert "Resource not accessible" in done.todo and "gh auth login" in done.todo


@pytest.mark.parametrize("form", ["me:{}", "{}"])
def test_a_token_in_the_url_signs_in_and_shows_nowhere(github, member, monkeypatch, form):
    hosted = member.join(github)
    token = hosted.owner.token
    (member.home / ".git-credentials").unlink()
    git(member.repo, "remote", "set-url", "origin", hosted.url.replace("//", f"//{form.format(token)}@"))
    # Git notes here the arguments of every program that it starts.
    monkeypatch.setenv("GIT_TRACE", str(member.folder / "trace"))
    github.faults["POST"] = [Refusal(403, {"message": f"{token} may not"})]
    refusal = member.refusal(request=f"Use {token}")
    assert "is pushed, but" in refusal.message and "[hidden] may not" in refusal.message and "/compare/" in refusal.hint
    done = member.publish(request=f"Use {token}")
    shown = [refusal, done, hosted.pulls(), git(hosted.folder, "log", "--all"), (member.folder / "trace").read_text()]
    assert done.number == 1 and token[:20] not in str(shown)


def test_a_failure_after_the_push_and_a_lost_reply_leave_one_pull_request(double, member):
    hosted = member.join(double)
    double.faults["POST"] = [Refusal(502, b"<html>"), "lost"]
    assert member.refusal().kind == Kind.UNAVAILABLE
    assert member.publish().number == 1
    assert (len(hosted.pulls()), len(hosted.branches())) == (1, 2)


def test_a_short_rate_limit_is_waited_out_and_a_long_one_says_when(double, member):
    hosted = member.join(double)
    double.faults["POST"] = [Refusal(429, b"Retry later", {"Retry-After": "0"})]
    assert member.publish().number == 1
    reset = int(time.time()) + 3600
    spent = Refusal(403, {}, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset})
    double.faults["GET"] = [None] * 5 + [
        spent if double.name == "GitHub" else Refusal(429, {}, {"RateLimit-Reset": reset})
    ]
    with pytest.raises(PlaitError, match=time.strftime("too many requests.* after %H:%M", time.gmtime(reset))):
        feedback(member.checkout, None, 1)
    hosted.edit(1, state="merged")
    assert feedback(member.checkout, None, 1).state == "merged"


def test_with_no_right_to_push_and_no_fork_the_refusal_is_quoted(github, member):
    hosted = member.join(github)
    github.add(github.account(), "other/thing").sign_in(member.home)
    refusal = member.refusal()
    assert "Write access to repository not granted" in refusal.message and "fork" in refusal.hint
    assert hosted.branches() == ["main"]


def test_a_remote_that_wants_a_password_fails_without_asking_for_one(github, member):
    member.join(github)
    (member.home / ".git-credentials").unlink()
    git(member.repo, "config", "core.askPass", "echo")
    assert "terminal prompts disabled" in member.refusal().message


def test_a_password_in_a_url_that_cannot_be_read_is_not_repeated(member):
    git(member.repo, "remote", "add", "origin", "absent::https://me:dummy-password@forge.invalid/app")
    assert "dummy-password" not in str(member.refusal())


def test_a_command_that_waits_for_an_answer_is_ended(member):
    with pytest.raises(PlaitError, match="git wait did not end"):
        member.checkout.git.unattended(0.1).run("-c", "alias.wait=!sleep 60", "wait")


def test_the_upstream_of_a_fork_is_told_from_the_remotes_and_from_who_owns_the_fork(github, member):
    hosted = member.join(github)
    fork = github.add(hosted.owner, "team/app", hosted)

    def after(*command):
        git(member.repo, *command)
        plan = member.plan()
        assert plan.head_repository == fork.path
        return plan.repository

    assert after("remote", "set-url", "--push", "origin", fork.url) == hosted.path
    assert after("remote", "set-url", "origin", fork.url) == fork.path
    assert after("remote", "add", "upstream", hosted.url) == hosted.path
    assert after("config", "plait.upstream", "origin") == fork.path


@pytest.mark.parametrize("host", ["[zz]", "forge..invalid"])
def test_a_host_name_that_cannot_be_dialled_is_an_error_with_a_hint(member, host):
    with pytest.raises(PlaitError, match="No forge answers"):
        issue(member.checkout, f"https://{host}/team/app/issues/1")
