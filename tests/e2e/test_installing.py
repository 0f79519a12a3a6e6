"""Plait as people install it, away from this checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rig.repos import commit, git

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


@pytest.fixture
def source(tmp_path):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path / "source"
    for name in git(ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]:
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git(folder, "init", "-q")
    commit(folder, {})
    return folder


@pytest.mark.parametrize("route", ["wheel", "git URL"])
def test_the_demo_passes_when_installed_from(route, source, tmp_path):
    def uv(*arguments):
        subprocess.run([UV, "--quiet", *arguments], cwd=tmp_path, check=True)

    package = f"git+{source.as_uri()}"
    if route == "wheel":
        uv("build", "--wheel", "--out-dir", "dist", source)
        (package,) = (tmp_path / "dist").glob("*.whl")
    uv("venv", "--python", sys.executable, "env")
    uv("pip", "install", "--python", "env", "--constraint", source / "requirements-dev.txt", package)
    shutil.rmtree(source)

    env = {"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path)}
    demo = subprocess.run(
        [tmp_path / "env/bin/plait", "demo"],
        cwd=tmp_path,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )

    assert demo.returncode == 0, demo.stderr
    for step in ("scripted", "tests: finished on beta", "Conflict: logging conflicts with limiter", "Applied 3 files"):
        assert step in demo.stderr
    assert not list(tmp_path.glob("plait-demo-*"))
