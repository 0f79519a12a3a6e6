import re
import sys
import tomllib

from tests.rig import monorepo
from tests.rig.gitea import gitea  # noqa: F401
from tests.rig.machines import agent, processes_in
from tests.rig.repos import git, write


def test_a_monorepo_goes_from_init_to_a_pull_request(machine, gitea):  # noqa: F811
    alpha = machine("alpha")
    repo = monorepo.make(alpha)

    result = alpha.json("init", "--yes")

    assert result["confined"] and all(step["passed"] for step in result["steps"]), result["steps"]
    assert tomllib.loads((repo / "plait.toml").read_text()) == {
        "local_files": [".env"],
        "setup": "pnpm install && (cd api && uv sync --all-packages)",
        "regenerate": "pnpm install --lockfile-only --no-frozen-lockfile",
        "checks": [
            {"name": "test", "run": "pnpm --recursive run test"},
            {"name": "api test", "run": "(cd api && uv run python -m unittest discover -s tests)", "paths": ["/api/"]},
        ],
    }
    assert git(repo, "status", "--porcelain", "--ignored") == "?? plait.toml\n!! .env"
    assert not list(alpha.home.host.trials.iterdir())

    hosted = gitea.project()
    hosted.adopt(repo)
    hosted.sign_in(alpha.folder)
    for key, value in ("name", "Ann"), ("email", "ann@example.invalid"):
        git(repo, "config", f"user.{key}", value)
    work = alpha.run(
        agent("api", "echo 'TAX = 20' >>api/src/api.py; api/.venv/bin/python -c 'from api import TAX'; cat .env"),
        agent("web", "echo 'exports.tax = 20;' >>packages/prices/index.js; pnpm --recursive run test"),
    )
    assert alpha("checks").stdout.split() == ["passed", "test", "passed", "api", "test"]
    assert "SECRET=[secret]" in alpha("logs", "api").stdout
    assert hosted.branches() == ["main"]

    alpha("publish", "--yes")

    (pull,) = hosted.api("GET", "/pulls")
    branch, store = pull["head"]["ref"], alpha.home.host.store(work["project"])
    assert git(hosted.folder, "diff", "--name-only", "main", branch) == "api/src/api.py\npackages/prices/index.js"
    assert git(hosted.folder, "ls-tree", branch) == git(store, "ls-tree", work["result"]["commit"])
    assert git(repo, "status", "--porcelain", "--ignored") == "?? plait.toml\n!! .env"


def test_what_failed_is_commented_out_and_an_existing_file_is_only_tried(machine):
    alpha = machine("alpha")
    repo = alpha.project({"Makefile": "test:\n\ttrue\nlint:\n\techo untidy; false\n"})

    asked = alpha("init", expect=3)
    assert "| untidy" in asked.stderr and not (repo / "plait.toml").exists()
    assert alpha("init", "--dry-run").stdout == (
        '[[checks]]\nname = "test"\nrun = "make test"\n\n'
        '# When `plait init` ran, this exited with status 2:\n# [[checks]]\n# name = "lint"\n# run = "make lint"\n'
    )

    write(repo, {"plait.toml": 'setup = ""'})
    assert "setup: it is empty" in alpha("init", expect=2).stderr

    write(repo, {"plait.toml": 'setup = "nonesuch"\nchecks = ["true"]\n'})
    result = alpha.json("init", "--yes", expect=1)
    assert not result["written"] and [step["reason"] for step in result["steps"]] == [
        "needed a program that was not found",
        "was not tried, as its setup failed",
    ]


def test_a_preview_is_tried_and_paths_that_match_nothing_are_named(machine):
    alpha = machine("alpha")
    repo = alpha.project({"api/a": ""})
    paths = 'local_files = ["~/.npmrc"]\nchecks = [{run = "true", paths = ["apj"]}, {run = "ls", paths = ["api"]}]'
    write(repo, {"plait.toml": f"preview = '{sys.executable} -m http.server -b 127.0.0.1 $PORT'\n{paths}"})

    said = alpha("init").stderr

    assert "~/.npmrc matches no untracked file" in said and re.findall("(.*): its paths match no", said) == ["true"]
    assert not processes_in(alpha.home.host.trials)
    write(repo, {"plait.toml": 'preview = "echo no such script; exit 4"'})
    (step,) = alpha.json("init", expect=1)["steps"]
    assert (step["reason"], step["output"].strip()) == ("exited with status 4", "no such script")
