import sys
from contextlib import ExitStack, closing
from functools import partial

import pytest

from tests.rig import coding_tools
from tests.rig.machines import Gate, Machine
from tests.rig.model import ScriptedModel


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


@pytest.fixture
def equip(machine):
    """A machine with these real tools, and each one's scripted model."""
    with ExitStack() as stack:

        def equip(*names, script, outside=None):
            modules = list(map(coding_tools.load, names))
            for module in modules:
                module.program()
            models = [stack.enter_context(ScriptedModel(module.dialect, script)) for module in modules]
            alpha = machine("alpha", outside=outside)
            alpha.use(*zip(modules, models, strict=True))
            alpha.project()
            return alpha, models

        yield equip
