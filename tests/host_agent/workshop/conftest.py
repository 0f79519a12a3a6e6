import os
import sys
import tempfile
from contextlib import closing

import pytest

from tests.rig.workshop import Shop


@pytest.fixture
def shop(request, tmp_path, monkeypatch):
    bwrap = f"{request.getfixturevalue('bubblewrap').parent}:" if sys.platform == "linux" else ""
    for name in [name for name in os.environ if not name.startswith("PYTEST")]:
        monkeypatch.delenv(name)
    for name in "HOME", "TMPDIR":
        (tmp_path / name).mkdir()
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("PATH", f"{bwrap}/usr/bin:/bin")
    monkeypatch.setattr(tempfile, "tempdir", None)
    with closing(Shop(tmp_path)) as made:
        yield made
