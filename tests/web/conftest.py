from tests.e2e.conftest import gate, machine, make_machine  # noqa: F401
