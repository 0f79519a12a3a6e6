import sys
from contextlib import ExitStack, closing
from functools import partial

import pytest

from tests.rig.machines import Gate, Machine


@pytest.fixture(scope="session")
def make_machine(request, tmp_path_factory):
    if sys.platform == "linux":
        request.getfixturevalue("bubblewrap")
    return partial(Machine, outside=tmp_path_factory.getbasetemp())


@pytest.fixture
def machine(make_machine, tmp_path):
    """Makes machines of the test's own, for when it restarts or reconfigures them."""
    with ExitStack() as stack:
        yield lambda name, **options: stack.enter_context(closing(make_machine(tmp_path / name, **options)))


@pytest.fixture(scope="session")
def shared(make_machine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    with closing(make_machine(folder / "alpha")) as alpha, closing(make_machine(folder / "beta")) as beta:
        alpha("up", "--name", "alpha")
        beta.join(alpha)
        yield alpha, beta


@pytest.fixture
def alpha(shared):
    """The coordinator's machine, in a new project."""
    shared[0].project({"app.txt": "one\ntwo\nthree\n"})
    return shared[0]


@pytest.fixture
def beta(shared, alpha):
    """A second host, with a clone of that project."""
    shared[1].clone(alpha.cwd)
    return shared[1]


@pytest.fixture
def pair(machine):
    """As alpha and beta, but the test's own."""
    alpha, beta = machine("alpha"), machine("beta")
    alpha("up", "--name", "alpha")
    beta.join(alpha)
    beta.clone(alpha.project())
    return alpha, beta


@pytest.fixture
def gate(tmp_path):
    made = []
    yield lambda: made.append(Gate(tmp_path)) or made[-1]
    for each in made:
        each.open()
