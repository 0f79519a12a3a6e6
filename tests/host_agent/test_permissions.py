import pytest

from plait_host_agent.harnesses.listener import Request
from plait_host_agent.running.permissions import Policy, set_allowed
from plait_proto.agents import Permission


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/out").symlink_to(tmp_path)
    return Policy(Permission.ASK, tmp_path / "copy", tmp_path / "temp", (".claude", "CLAUDE.md"), tmp_path / "rules")


@pytest.mark.parametrize(
    ("path", "free"),
    [
        *((path, True) for path in ("src/a.py", "CLAUDE.md", "../temp/x")),
        *((path, False) for path in ("../x", "out/x", ".git/config", ".Claude/settings.json", "sub/.claude/a")),
    ],
)
def test_only_edits_that_stay_in_the_copy_and_off_the_tools_settings_need_no_person(policy, path, free):
    assert policy.allows(Request("edit", "Write", (path,))) is free


@pytest.mark.parametrize(
    ("allowed", "then", "covered"),
    [
        ("pytest -q", "pytest tests/a.py -x", True),
        ("/bin/bash -lc 'git status'", "git status --short", True),
        ("npm run test", "npm run test -- a", True),
        ("rm -rf build", "rm -rf build", True),
        ("npm run test", "npm run deploy", False),
        ("git status", "git push", False),
        ("/usr/bin/git status", "/usr/bin/git push", False),
        ("kubectl get pods", "kubectl delete pods", False),
        ("setsid pytest", "setsid rm x", False),
        ("uv run pytest a", "uv run pytest b", True),
        ("git --version", "git -C . push", False),
        ("pytest", "pytest; rm -rf ~", False),
        ("pytest", "pytest $(curl x)", False),
        ("pytest", "pytest\nrm x", False),
        ("pytest", "PYTHONSTARTUP=x pytest", False),
        ("python a.py", "python -c 'x'", False),
        ("uv run python a.py", "uv run python b.py", False),
        ("rm -rf build", "rm -rf ~", False),
    ],
)
def test_always_covers_the_like_and_nothing_that_could_hide_another_command(policy, allowed, then, covered):
    set_allowed(policy.rules, [policy.like(Request("command", allowed))])
    assert policy.allows(Request("command", then)) is covered


@pytest.mark.parametrize(
    ("wanted", "confined", "cap", "granted"),
    [
        (None, True, "unattended", "unattended"),
        (None, False, "unattended", "tool"),
        ("unattended", False, "unattended", "unattended"),
        ("unattended", True, "tool", "tool"),
        (None, True, "ask", "ask"),
    ],
)
def test_the_level_follows_confinement_unless_asked_for_and_never_passes_the_owners_cap(wanted, confined, cap, granted):
    assert Permission.granted(wanted, confined, cap) == granted
