import tomllib

import pytest

from plait_host_agent.workshop import proposing
from plait_integration.checkout import Checkout
from plait_proto.project_file import ProjectFile
from tests.rig.repos import make_repo

TESTED = '{"scripts": {"test": "jest"}}'


@pytest.mark.parametrize(
    ("files", "setup", "checks"),
    [
        ({"README.md": ""}, None, []),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test\\""}}'}, "npm install", []),
        ({"package.json": TESTED, "yarn.lock": "", "a/package.json": TESTED}, "yarn install", ["yarn run test"]),
        ({"package.json": TESTED, "bun.lockb": "", "examples/a/go.mod": ""}, "bun install", ["bun run test"]),
        (
            {"pyproject.toml": "[tool.pytest]", "poetry.lock": "", "Makefile": "test:\nlint:\n"},
            "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install",
            ["poetry run pytest -q", "make lint"],
        ),
        (
            {"Cargo.toml": "", "a/Cargo.toml": "", "go.mod": "", "my site/requirements.txt": "pytest"},
            "cargo fetch && go mod download && "
            "(cd 'my site' && python3 -m venv .venv && .venv/bin/pip install -r requirements.txt)",
            ["cargo test --workspace", "go test ./...", "go vet ./...", "(cd 'my site' && .venv/bin/pytest -q)"],
        ),
    ],
)
def test_a_projects_files_suggest_its_commands(tmp_path, files, setup, checks):
    commands = proposing.propose(Checkout.find(make_repo(tmp_path / "repo", files)))
    project = ProjectFile(**tomllib.loads(proposing.text(commands, [])))
    assert (project.setup, [check.run for check in project.checks]) == (setup, checks)


def test_of_several_dev_servers_the_first_is_the_preview(tmp_path):
    files = {f"{name}/package.json": '{"scripts": {"dev": "next dev"}}' for name in ("admin", "shop")}
    commands = proposing.propose(Checkout.find(make_repo(tmp_path / "repo", files)))
    assert tomllib.loads(proposing.text(commands, []))["preview"] == "(cd admin && npm run dev)"
