import os

import pytest

from tests.rig.gitea import gitea  # noqa: F401
from tests.rig.publishing import Member


@pytest.fixture
def member(tmp_path, monkeypatch):
    # No sign-in, proxy or agent of the machine's may be found.
    for name in set(os.environ) - {"PATH", "CI", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    return Member(tmp_path, monkeypatch)
