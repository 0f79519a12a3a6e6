import os
import subprocess
import sys

import pytest
import sqlalchemy

from tests.rig.repos import git
from tests.rig.tools import TOOLS


def test_a_postgres_database_starts_empty(postgres_url):
    engine = sqlalchemy.create_engine(postgres_url, poolclass=sqlalchemy.NullPool)
    assert sqlalchemy.inspect(engine).get_table_names() == []


def test_the_django_repository_holds_the_whole_distribution(django):
    assert len(git(django, "ls-files").splitlines()) == 6887


@pytest.mark.parametrize(("ci", "summary"), [("true", "1 failed"), ("", "1 skipped")])
def test_a_skip_fails_only_in_ci(tmp_path, ci, summary):
    (tmp_path / "test_it.py").write_text("import pytest\ndef test_it(): pytest.skip('no tool')")
    env = {"PATH": os.defpath, "PYTHONPATH": str(TOOLS.parent), "CI": ci}
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest"]
    assert summary in subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
