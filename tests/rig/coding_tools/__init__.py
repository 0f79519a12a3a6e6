"""The real coding tools, one module each. The contract suite runs over every one here. A module gives:

VERSION           the pinned version, as its probe reports it
MODEL             a model to choose, other than the one that `settings` makes the default
OUT_OF_CREDIT     the `HttpError` by which its provider says so
dialect           see `tests.rig.model.Dialect`
program()         the program, fetched through `tests.rig.tools`
settings(model, home, servers=())
                  writes the user's own configuration into `home`, with `servers` (each an `McpServer`) as the user's
                  own, and gives a `[harnesses.NAME]` section. Retries and permissions stay at the tool's defaults.
harness(config)   the harness

A module whose name starts with an underscore is shared by others, and is no tool.
"""

import importlib
import pkgutil

NAMES = sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))


def load(name):
    return importlib.import_module(f"{__name__}.{name}")


def fetched(name):
    (tool := load(name)).program()
    return tool
