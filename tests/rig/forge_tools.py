"""Forges' programs and API descriptions, fetched once at pinned versions."""

import shutil
from pathlib import Path

from tests.rig import tools

VERSIONS = {"gitea": "1.25.5", "gh": "2.102.0", "glab": "1.91.0"}


def program(name) -> Path:
    """From conda-forge. Never the one on PATH, whose version is unknown."""

    def fetch(folder):
        if not shutil.which("micromamba"):
            raise tools.Unavailable(f"Install micromamba to have {name} fetched.")
        create = ("create", "--yes", "--no-deps", "--root-prefix", folder / "cache", "--prefix", folder / "env")
        tools._run("micromamba", *create, "--override-channels", "-c", "conda-forge", f"{name}={VERSIONS[name]}")

    return tools._once(f"{name}-{VERSIONS[name]}", fetch) / "env/bin" / name
