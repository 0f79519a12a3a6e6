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


def github_descriptions() -> list[Path]:
    """GitHub's OpenAPI descriptions of Enterprise Server and of github.com."""
    names = ["ghes-3.19.json", "api.github.com.json"]
    folder = tools.npm_package("@octokit/openapi", "24.0.0") / "@octokit/openapi/generated"
    for unused in folder.glob("*.deref.json"):
        # They take 340 MB.
        unused.unlink(missing_ok=True)
    return [folder / name for name in names]


def github_graphql_schema() -> Path:
    return tools.npm_package("@octokit/graphql-schema", "15.26.1") / "@octokit/graphql-schema/schema.json"


def gitbeaker() -> Path:
    """The folder with the code and the type declarations of a GitLab client."""
    return tools.npm_package("@gitbeaker/core", "43.8.0") / "@gitbeaker/core/dist"
