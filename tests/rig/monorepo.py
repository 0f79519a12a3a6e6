"""A small monorepo: a pnpm workspace, a Python package and a submodule. Installing it needs no registry."""

import json
import sys
from pathlib import Path

from tests.rig import tools
from tests.rig.repos import commit, git, make_repo, write

PNPM_VERSION = "12.31.0"
CANARY = "SECRET=canary-0123456789"

# An editable install as real backends make it, with nothing to download first.
_BACKEND = """import os, zipfile

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    name, info = "api-1-py3-none-any.whl", "api-1.dist-info/"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.writestr("api.pth", os.path.abspath("src") + "\\n")
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: api\\nVersion: 1\\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(info + "entry_points.txt", "[console_scripts]\\napi = api:main\\n")
        wheel.writestr(info + "RECORD", "")
    return name
"""
FILES = {
    ".gitignore": "node_modules/\n.venv/\n__pycache__/\n.env\n",
    ".env.example": "SECRET=\n",
    "package.json": json.dumps({"name": "shop", "private": True}),
    "pnpm-workspace.yaml": "packages:\n  - packages/*\n",
    "pnpm-lock.yaml": (
        "lockfileVersion: '9.0'\n\nsettings:\n  autoInstallPeers: true\n  excludeLinksFromLockfile: false\n\n"
        "importers:\n\n  .: {}\n\n  packages/prices: {}\n\n  packages/web:\n    dependencies:\n      prices:\n"
        "        specifier: workspace:*\n        version: link:../prices\n"
    ),
    "packages/prices/package.json": json.dumps({"name": "prices", "version": "1.0.0"}),
    "packages/prices/index.js": "exports.total = (a, b) => a + b;\n",
    "packages/web/package.json": json.dumps(
        {"name": "web", "scripts": {"test": "node test.js"}, "dependencies": {"prices": "workspace:*"}}
    ),
    "packages/web/test.js": (
        'const assert = require("assert");\nassert.equal(require("prices").total(1, 2), 3);\n'
        'assert.equal(require("../../shared/rates.json").tax, 20);\n'
    ),
    "api/pyproject.toml": (
        '[project]\nname = "api"\nversion = "1"\nrequires-python = ">=3.8"\n\n[tool.uv]\npackage = true\n\n'
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    ),
    "api/backend.py": _BACKEND,
    "api/src/api.py": "def total(a, b):\n    return a + b\n\n\ndef main():\n    print(__file__)\n",
    "api/tests/test_api.py": (
        "import unittest\n\nimport api\n\n\nclass Totals(unittest.TestCase):\n"
        "    def test_total(self):\n        self.assertEqual(api.total(1, 2), 3)\n"
    ),
}


def programs():
    """Real pnpm, Node, uv and Python, by name."""
    modules = tools.npm_package("pnpm", PNPM_VERSION)
    if not (binaries := sorted(modules.glob("@pnpm/*/pnpm"))):
        raise tools.Unavailable("npm brought no pnpm binary for this platform.")
    python = Path(sys.executable)
    return {"pnpm": binaries[0], "node": tools.node(), "uv": python.with_name("uv"), "python3": python.resolve()}


def equip(machine):
    """Put its tools on a machine's PATH."""
    for name, program in programs().items():
        if not (link := machine.folder / "bin" / name).exists():
            link.symlink_to(program)


def make(machine):
    """As the machine's current directory, with an ignored `.env` and no plait.toml."""
    equip(machine)
    repo = machine.project(FILES)
    shared = make_repo(repo.with_name(f"{repo.name}-shared"), {"rates.json": '{"tax": 20}\n'})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(shared), "shared")
    commit(repo, {}, "Add the shared rates")
    write(repo, {".env": f"{CANARY}\n"})
    return repo
