from contextlib import ExitStack

import pytest

from tests.rig.chromium import chromium, signed_in


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browse(browser):
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(signed_in(browser, *args, **options))
