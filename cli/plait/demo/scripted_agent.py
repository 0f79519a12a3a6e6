"""The demo's agents. They are scripted: each makes a fixed edit, and no model is involved."""

import os
import subprocess
import sys
import time
from pathlib import Path

HANDLER = Path("shop.py")
ANSWER = '    return 200, f"hello, {user}"\n'


def limiter() -> str:
    Path("limits.py").write_text(
        "from collections import Counter\n\nLIMIT = 3\nseen = Counter()\n\n\n"
        "def allowed(user):\n    seen[user] += 1\n    return seen[user] <= LIMIT\n"
    )
    _insert("import limits\n", '    if not limits.allowed(user):\n        return 429, "slow down"\n')
    return "Each user now gets three requests, then 429."


def tests() -> str:
    Path("test_limits.py").write_text(
        "import unittest\n\nimport shop\n\n\nclass Limits(unittest.TestCase):\n"
        "    def test_the_fourth_request_is_refused(self):\n"
        '        self.assertEqual([shop.handle("a")[0] for _ in range(4)], [200, 200, 200, 429])\n'
    )
    subprocess.run([sys.executable, "-B", "-m", "unittest", "-q"], check=True)
    return "Added a test of the limit. It passes on the limiter's change."


def logging() -> str:
    _insert("import logging\n", '    logging.info("served %s", user)\n')
    return "Each request that is served is logged."


def review() -> str:
    return f"shop.py has {len(HANDLER.read_text().splitlines())} lines. The counts in limits.py are never reset."


def _insert(top: str, before_answer: str) -> None:
    text = HANDLER.read_text().replace(ANSWER, before_answer + ANSWER)
    HANDLER.write_text(top + ("" if text.startswith("import") else "\n\n") + text)


if __name__ == "__main__":
    time.sleep(float(sys.argv[1]))  # long enough for a person to watch the table
    agent = {"limiter": limiter, "tests": tests, "logging": logging, "review": review}[os.environ["PLAIT_AGENT"]]
    print(f"[scripted agent] {agent()}")
