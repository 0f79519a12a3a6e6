import os
import shutil

import pytest

from tests.rig.agents import Attempt
from tests.rig.model import ScriptedModel

PROGRAMS = (
    *("awk", "bash", "cat", "chmod", "cut", "dirname", "env", "find", "git", "grep", "head", "ls", "mkdir", "mktemp"),
    *("mv", "rm", "sed", "sh", "sleep", "tail", "touch", "tr", "uname", "wc", "yes"),
)


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    """With it the environment is empty, so that no tool or sign-in of this machine's can be found.

    Fetching needs the environment, so get a tool's program in a fixture of wider scope.
    """
    attempt = Attempt(tmp_path)
    (tools := tmp_path / "bin").mkdir()
    for name in PROGRAMS:
        (tools / name).symlink_to(shutil.which(name))
    if bwrap := shutil.which("bwrap"):
        (tools / "bwrap").symlink_to(bwrap)
    for name in list(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(tools))
    monkeypatch.setenv("HOME", str(attempt.home))
    return attempt


@pytest.fixture
def model(tool):
    with ScriptedModel(tool.dialect) as model:
        yield model
