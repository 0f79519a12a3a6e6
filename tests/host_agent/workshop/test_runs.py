import asyncio
import os
import subprocess
import sys

import pytest

from plait_host_agent.confinement import temporary_folders
from plait_host_agent.membership.consent import REFUSAL
from plait_integration.combining.combine import Writer, combine
from tests.rig.machines import processes_in
from tests.rig.repos import git, write


def states(ran):
    return {step.name: step.state for step in ran.steps}


def hook(path, script):
    write(path.parent, {path.name: f"#!/bin/sh\n{script}\n"})
    path.chmod(0o755)


def assert_nothing_is_left(shop):
    assert not (shop.project.copies.ids() or os.listdir(temporary_folders()) or processes_in(shop.folders.root))


async def test_every_check_runs_and_the_report_tells_of_those_that_failed(shop, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "canary-canary")
    checks = [
        {"name": "lint", "run": "echo canary-canary >&2; echo edited >README.md; exit 3"},
        {"name": "hang", "run": "setsid sleep 100 & sleep 100", "timeout_minutes": 0.002},
        'test -z "$SOME_TOKEN" -a "$PORT" -gt 0 && touch "$TMPDIR/a"',
    ]
    ran = await shop.run({"setup": "true", "checks": checks})

    assert [(step.state, step.reason) for step in ran.steps] == [
        ("passed", ""),
        ("failed", "exited with status 3"),
        ("failed", "ran out of time"),
        ("passed", ""),
    ]
    assert shop.note(ran.item.report).startswith("`lint` failed (exited with status 3).\n$ echo [secret] >&2;")
    assert "canary" not in shop.note(ran.item.transcript) and not ran.item.commit
    assert_nothing_is_left(shop)


async def test_checks_are_chosen_by_name_and_by_the_paths_that_changed(shop):
    checks = [{"name": name, "run": "true", "paths": [f"{name}/"]} for name in ("api", "web", "docs")]
    ran = await shop.run({"checks": checks}, commit=shop.commit({"api/a": ""}), since=shop.base, only=["api", "web"])
    assert states(ran) == {"api": "passed", "web": "skipped"}


async def test_a_path_may_begin_with_a_dot(shop):
    checks = [{"name": path, "run": "true", "paths": [path]} for path in ("./api/", ".", "./a")]
    ran = await shop.run({"checks": checks}, commit=shop.commit({"api/a": ""}), since=shop.base)
    assert states(ran) == {"./api/": "passed", ".": "passed", "./a": "skipped"}


async def test_a_script_fails_at_its_first_line_that_fails(shop):
    assert states(await shop.run({"checks": ["false\ntrue\n"]})) == {"false true": "failed"}


async def test_exclusive_checks_take_turns_with_each_other(shop):
    check = {"run": f"mkdir {shop.outside}/db && sleep 0.1 && rmdir {shop.outside}/db", "exclusive": True}
    rans = await asyncio.gather(*(shop.run({"checks": [{**check, "name": name}]}) for name in "aab"))
    assert [ran.steps[0].state for ran in rans] == ["passed"] * 3


async def test_a_trial_checks_the_writers_together_unless_they_conflict(shop):
    commits = [shop.commit(files, on=shop.base) for files in ({"a": "1"}, {"b": "1"}, {"a": "2"})]
    a, b, c = ({"agent": "x", "start": shop.base, "item": {"commit": commit}} for commit in commits)
    settings = {"checks": ["cat a b"]}
    assert states(await shop.run(settings, commit="", since=shop.base, writers=[a, b])) == {"cat a b": "passed"}
    assert not (await shop.run(settings, commit="", since=shop.base, writers=[a, c])).steps


@pytest.mark.parametrize(
    ("settings", "order", "reason"),
    [
        ({"setup": "exit 4"}, {}, "exited with status 4"),
        ({}, {"guest": "someone"}, REFUSAL),
        ({}, {"commit": "1" * 40}, "its host could not run it"),
    ],
)
async def test_a_run_that_cannot_begin_is_still_reported(shop, settings, order, reason):
    ran = await shop.run({**settings, "checks": [f"touch {shop.outside}/ran"]}, **order)
    assert [(step.name, step.state, step.reason) for step in ran.steps] == [("setup", "failed", reason)]
    assert not os.listdir(shop.outside)
    assert_nothing_is_left(shop)


async def test_a_cancelled_run_leaves_nothing(shop):
    running = asyncio.create_task(shop.run({"checks": [f"setsid sleep 100 & touch {shop.outside}/a; sleep 100"]}))
    while not os.listdir(shop.outside):
        await asyncio.sleep(0.01)
    running.cancel()
    await asyncio.wait([running])
    assert_nothing_is_left(shop)


async def test_formatting_and_the_checkouts_hook_change_only_the_files_of_the_result(shop):
    shop.base = shop.commit({"old.txt": "old\n"})
    result = shop.commit({"new.txt": "new\n"})
    fixing = (
        'test "$(git diff --cached --name-only)" = new.txt && test "$(git show :new.txt | head -1)" = NEW || exit 9'
    )
    hook(shop.repo / ".git/hooks/pre-commit", f"{fixing}\ngrep fixed new.txt || {{ echo fixed >>new.txt; exit 1; }}")
    settings = {"format": "sed -i.bak y/newold/NEWOLD/ *.txt"}

    ran, again = [await shop.run(settings, "finish", commit=result, since=shop.base) for _ in range(2)]

    assert states(ran) == {"format": "passed", "commit hooks": "passed"}
    assert shop.files(ran.item.commit) == {"README.md": "sample", "old.txt": "old", "new.txt": "NEW\nfixed"}
    assert git(shop.store.path, "rev-parse", f"{ran.item.commit}^@") == result and again.item.commit == ran.item.commit


async def test_only_a_hook_of_the_checkouts_own_runs(shop, tmp_path):
    hook(tmp_path / "global/pre-commit", "exit 1")
    write(tmp_path / "HOME", {".gitconfig": f"[core]\nhooksPath = {tmp_path}/global\n"})
    assert states(await shop.run({}, "finish", since=shop.base)) == {"commit hooks": "skipped"}

    hook(shop.repo / "hooks/pre-commit", "exit 0")
    agents = shop.commit({})
    git(shop.repo, "config", "core.hooksPath", "hooks")
    hook(shop.repo / "hooks/pre-commit", "exit 7")
    ran = await shop.run({}, "finish", commit=agents, since=shop.base)
    assert ran.steps[0].reason == "exited with status 7" and not ran.item.commit


async def test_a_conflict_in_lock_files_alone_is_resolved_by_regenerating_them(shop):
    def conflict(path):
        writers = [Writer(n, shop.base, shop.commit({path: f"{n}\n", f"{n}.dep": ""}, on=shop.base)) for n in "ab"]
        return writers, combine(shop.store, shop.base, writers).conflict.commit

    settings = {"setup": "false", "regenerate": "! grep '<<<' uv.lock && ls *.dep >uv.lock && touch litter"}
    writers, marked = conflict("uv.lock")
    ran = await shop.run(settings, "regenerate", commit=marked)
    files = shop.files(combine(shop.store, shop.base, writers, [ran.item.commit]).commit)
    assert files["uv.lock"] == "a.dep\nb.dep" and "litter" not in files

    ran = await shop.run(settings, "regenerate", commit=conflict("lock.py")[1])
    assert ran.steps[0].reason == "not every conflicted file is a lock file" and not ran.item.commit


HOOKED = """import sys, importlib.machinery as m
class Finder:
    find_spec = staticmethod(lambda name, path=None, target=None: m.PathFinder.find_spec(name, [%r]))
sys.meta_path.append(Finder)"""


@pytest.mark.parametrize("confined", [True, False])
async def test_a_check_never_passes_by_importing_from_the_checkout(shop, tmp_path, monkeypatch, confined):
    shop.folders.config.write_text(f"[confinement]\nenabled = {str(confined).lower()}\n")
    good = shop.commit({"src/app.py": "works = True", "lib/hooked.py": "works = True"})
    broken = shop.commit({"src/app.py": "works = False", "lib/hooked.py": "works = False"})
    git(shop.repo, "checkout", "-q", good)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    write(packages, {"app.pth": f"{shop.repo}/src\nimport hook\n", "hook.py": HOOKED % f"{shop.repo}/lib"})
    monkeypatch.setenv("PATH", f"{shop.repo}/bin:{tmp_path}/venv/bin:{os.environ['PATH']}")
    monkeypatch.setenv("VIRTUAL_ENV", f"{shop.repo}/.venv")
    checks = [f"python -c 'import {name}; assert {name}.works'" for name in ("app", "hooked")]
    checks.append(f"! env | grep -v ^PLAIT_ | grep -F {shop.repo}")

    async def outcome(commit):
        return list(states(await shop.run({"checks": checks}, commit=commit)).values())

    assert await outcome(good) == ["passed", "failed", "passed"]
    assert await outcome(broken) == ["failed", "failed", "passed"]


async def test_a_check_that_reaches_a_limit_of_the_host_fails_with_its_name(shop, monkeypatch):
    monkeypatch.setattr("plait_host_agent.limits.SAMPLE_SECONDS", 0.05)
    shop.folders.config.write_text("[limits]\nprocesses = 12\n")
    many = "for _ in $(seq 15); do sleep 30 & done; wait"
    ran = await shop.run({"checks": [{"name": "many", "run": many}, {"name": "few", "run": "true"}]})
    assert [("`limits.processes`" in step.reason, step.state) for step in ran.steps] == [
        (True, "failed"),
        (False, "passed"),
    ]
