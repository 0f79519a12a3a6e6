"""Package caches for confined programs alone. The user's own stay read-only: unconfined programs run from them."""

import os
from contextlib import suppress
from pathlib import Path

# Not XDG_CACHE_HOME, which would also take away downloads that are only read, such as browsers and models.
_FOLDERS = {
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "POETRY_CACHE_DIR": "poetry",
    "PRE_COMMIT_HOME": "pre-commit",
    "npm_config_cache": "npm",
    "pnpm_config_store_dir": "pnpm",
    "pnpm_config_cache_dir": "pnpm-metadata",
    "PNPM_HOME": "pnpm-home",  # for the version that a project asks for, and the store of pnpm 10
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno",
    "CARGO_HOME": "cargo",
    "GOCACHE": "go-build",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "GRADLE_USER_HOME": "gradle",
    "CCACHE_DIR": "ccache",
}


def variables(root: Path) -> dict[str, str]:
    return {name: str(root / folder) for name, folder in _FOLDERS.items()}


def prepare(root: Path) -> list[Path]:
    """The folders to make writable. Cargo's is one by itself, so that no program can put a link in its place."""
    cargo = root / _FOLDERS["CARGO_HOME"]
    cargo.mkdir(parents=True, exist_ok=True)
    # Cargo has one variable for its cache and its settings.
    settings = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo", "config.toml")
    if os.path.exists(settings):
        with suppress(FileExistsError):
            (cargo / settings.name).symlink_to(settings)
    return [root, cargo]
