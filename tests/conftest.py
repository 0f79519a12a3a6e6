import os
import uuid

import hypothesis
import pytest
import uvloop

from tests.rig import bubblewrap as bubblewrap_rig
from tests.rig import tools
from tests.rig.database import Postgres, running

# As in the daemon. It is read when gRPC is first imported.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

hypothesis.settings.register_profile(
    "plait", derandomize=True, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("plait")


def pytest_asyncio_loop_factories():
    return {"uvloop": uvloop.new_event_loop}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skip_in_ci((yield))


def _no_skip_in_ci(report):
    if tools.in_ci() and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped under CI=true. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def claude():
    return tools.claude()


@pytest.fixture(scope="session")
def bubblewrap():
    """The path of `bwrap`. Its folder is on this process's PATH from now on, and can be put on a host's."""
    program = bubblewrap_rig.program()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
        yield program


@pytest.fixture(scope="session")
def django():
    return tools.django()


@pytest.fixture(scope="session")
def postgres_socket():
    with running(Postgres, tools.postgres()) as server:
        yield server.folder


@pytest.fixture
def postgres_url(postgres_socket):
    """A fresh, empty database."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(host=postgres_socket, port=5432, user="plait", dbname="postgres", autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        yield f"postgresql+psycopg://plait@/{name}?host={postgres_socket}&port=5432"
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The tools that are slowest to start share one ACP client. By default each gets a part of the contract only."""
    for item in items:
        slow = item.name.endswith(("[opencode]", "[hermes]", "[gemini]"))
        long = item.name.startswith(("test_settings_that_were_written", "test_guidance_outlasts_a_pause"))
        in_contract = long or item.path.match("harnesses/test_contract.py")
        basic = item.name.startswith(("test_an_agent_changes_only_its_copy", "test_a_person_is_asked"))
        if (slow and in_contract and not basic) or item.name.endswith("[git URL]"):
            item.add_marker("thorough")
