import os
import shutil

import pytest

from tests.rig.forges.github import GitHubDouble
from tests.rig.forges.gitlab import GitLabDouble
from tests.rig.gitea import gitea  # noqa: F401
from tests.rig.publishing import Member


@pytest.fixture
def member(tmp_path, monkeypatch):
    # No sign-in, proxy or agent of the machine's may be found.
    for name in set(os.environ) - {"PATH", "CI", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    # Nor its gh or glab, whose version is unknown.
    (programs := tmp_path / "bin").mkdir()
    for name in ("gh", "glab"):
        (programs / name).symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
    return Member(tmp_path, monkeypatch)


@pytest.fixture
def github(tmp_path):
    with GitHubDouble(tmp_path / "github").serving() as double:
        yield double


@pytest.fixture
def gitlab(tmp_path):
    with GitLabDouble(tmp_path / "gitlab").serving() as double:
        yield double
