import os
import shutil

import pytest

from tests.rig.agents import Attempt


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    """With it the environment is empty, so that no tool or sign-in of this machine's can be found."""
    attempt = Attempt(tmp_path)
    (tools := tmp_path / "bin").mkdir()
    for name in ["bash", "cat", "env", "git", "head", "ls", "mkdir", "rm", "sh", "sleep", "touch", "tr", "yes"]:
        (tools / name).symlink_to(shutil.which(name))
    for name in list(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(tools))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    yield attempt
    attempt.transcript.close()
