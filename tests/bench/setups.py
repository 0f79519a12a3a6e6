"""Eight copies set up at once, with real packages from the registries."""

import asyncio
import json
import os
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.rig import monorepo, tools
from tests.rig.workshop import Shop

PYTHON = '[project]\nname = "a"\nversion = "1"\ndependencies = ["django==5.2.7", "numpy", "pytest", "requests"]\n'
NODE = json.dumps({"dependencies": {"eslint": "9", "express": "5", "react-dom": "19", "typescript": "5"}})
CASES = {
    "uv sync": {"pyproject.toml": PYTHON},
    "python3 -m venv .venv && pip install django==5.2.7 numpy pytest requests": {},
    "pnpm install": {"package.json": NODE},
    "npm install": {"package.json": NODE},
}


async def measure(folder, setup, files, cache_gb):
    with closing(Shop(folder)) as shop:
        shop.folders.config.write_text(f"[host]\nsetup_cache_gb = {cache_gb}\n")
        shop.base = shop.commit({".gitignore": "node_modules\n.venv\n", **files})
        settings, began = {"setup": setup, "checks": ["true"]}, time.monotonic()
        rans = await asyncio.gather(*(shop.run(settings) for _ in range(8)))
        eight = time.monotonic() - began
        rans.append(await shop.run(settings))
        for ran in rans:
            log = shop.note(ran.item.transcript)
            assert not ran.item.report and "without it" not in log, log
        return eight, min(ran.steps[0].seconds for ran in rans[:8]), rans[8].steps[0].seconds


def main(report, _):
    with tempfile.TemporaryDirectory() as name:
        programs = Path(name, "bin")
        programs.mkdir()
        npm = tools.node().parents[1] / "lib/node_modules/npm/bin/npm-cli.js"
        for program, path in monorepo.programs().items():
            (programs / program).symlink_to(path)
        (programs / "npm").write_text(f'#!/bin/sh\nexec node "{npm}" --no-audit --no-fund "$@"\n')
        (programs / "npm").chmod(0o755)
        # Only what it takes to trust the registries.
        trust = {key: value for key, value in os.environ.items() if "CERT" in key}
        os.environ.clear()
        os.environ.update(trust, HOME=name, PATH=f"{programs}:/usr/bin:/bin")
        for number, (setup, files) in enumerate(CASES.items()):
            cached, plain = (asyncio.run(measure(Path(name, f"{number}-{gb}"), setup, files, gb)) for gb in (10, 0))
            tool = setup.rpartition("&& ")[2].split()[0]
            for what, ours, theirs in zip(("eight working copies", "the first", "a ninth"), cached, plain, strict=True):
                samples = {"Plait": [ours], "installing each": [theirs]}
                report.add(f"{tool}, {what}", samples, against="installing each", unit="s")
