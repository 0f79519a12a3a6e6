from pathlib import Path

from tests.rig.machines import agent, eventually, named, processes_in
from tests.rig.repos import write


def configure(machine, setup, more=""):
    write(machine.cwd, {"plait.toml": f"setup = '''{setup} '''\n{more}"})


def test_setup_follows_inherited_changes_and_neither_it_nor_a_local_file_reaches_the_result(alpha):
    alpha.project({"app.txt": "one\n", ".gitignore": "local.cfg\n"})
    write(alpha.cwd, {"local.cfg": "canary"})
    configure(alpha, "cp app.txt built; echo canary >.env", 'local_files = ["*.cfg"]')

    work = alpha.run(
        agent("a", "grep canary .env local.cfg; echo two >app.txt; echo A= >.env.example"),
        agent("b", "grep two built; git add -Af; git commit -m all; echo >b", after=["a"]),
    )

    assert alpha.files(work).keys() == {"id", "app.txt", ".gitignore", ".env.example", "b"}
    assert {each["path"] for each in named(work, "b")["omissions"]} == {".env", "built", "local.cfg"}
    assert "Left out of the checkpoint of b:\n" in alpha("status").stdout
    eventually(lambda: not alpha.copies(work))

    assert (Path(alpha.json("open", "b", expect=3)["path"]) / "local.cfg").read_text() == "canary"
    assert alpha.json("open", "b", "--done")["files"] == 0
    assert not alpha.copies(work)


def test_an_agent_does_not_start_after_a_setup_that_failed_or_was_stopped(alpha, gate, tmp_path):
    script = f"touch {tmp_path}/started"
    configure(alpha, "touch half; echo no such package; exit 3")
    failed = named(work := alpha.run(agent("a", script), expect=1), "a")
    assert failed["reason"] == "its setup failed: exited with status 3" and not failed["files"]
    assert "no such package" in failed["error"] and "no such package" in alpha("logs", "a").stdout

    configure(alpha, f"touch half; {(held := gate())}")
    work = alpha.start(agent("a", script))
    held.reached()
    alpha.until(work, "a", last_action="setting up")
    alpha("stop", "a")
    eventually(lambda: not alpha.copies(work))
    assert not (tmp_path / "started").exists()


def test_a_check_that_its_daemon_died_under_is_cleared_away_and_run_again(machine, gate):
    alpha, held = machine("alpha"), gate()
    alpha.project()
    configure(alpha, "true", f"checks = ['''{held}''']")
    work = alpha.start(agent("a", "echo >a"))
    held.reached()
    old = processes_in(alpha.home.host.root / "projects")
    (slot,) = alpha.home.host.root.glob("projects/*/copies/copy-bench-*")
    assert {use["what"]: use["stays"] for use in alpha.json("prune")["uses"]}["package caches"] == "in use"

    alpha.kill()
    alpha("up")

    eventually(lambda: not slot.exists())
    assert not set(old) & set(processes_in(alpha.home.host.root))
    held.open()
    alpha("wait", work["id"])
    assert not list(alpha.folder.glob("tmp/plait-*/bench-*"))


def test_a_local_files_secrets_are_in_no_log(alpha):
    write(alpha.cwd, {".env": "DB_PASS=canary-canary\nMODE=development\n"})
    configure(alpha, "cat .env", 'local_files = [".env"]\nchecks = ["cat .env"]\npreview = "cat .env"')

    alpha.run(agent("a", "cat .env; rm .env; echo >a"))
    alpha("preview", expect=1)

    for command in ("logs", "a"), ("checks", "--log"), ("preview", "--logs"):
        assert alpha(*command).stdout.count("DB_PASS=[secret]\nMODE=development\n") == 2
    assert "canary" not in alpha("status", "--json").stdout
