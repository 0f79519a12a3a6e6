from contextlib import ExitStack

import pytest

from tests.rig import tools
from tests.rig.chromium import chromium, signed_in


@pytest.fixture(scope="module")
def browser():
    try:
        with chromium() as browser:
            yield browser
    except tools.Unavailable as error:
        pytest.skip(str(error))


@pytest.fixture
def browse(browser):
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(signed_in(browser, *args, **options))
