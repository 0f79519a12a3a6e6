"""Contenders side by side, each in a scratch folder. A peer that fails leaves, and the rest go on."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.bench.peers import Peer
from tests.rig.repos import make_repo


class Field(ExitStack):
    def __init__(self, report, kinds):
        super().__init__()
        self._report, self._kinds, self._all = report, kinds, []

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
            for number, kind in enumerate(self._kinds):
                if kind.name not in self._report.absent:
                    with self.trying(kind):
                        self._all.append(kind(self.folder / f"{kind.__name__.lower()}{number}"))
                        stack.callback(self._all[-1].stop)
            self.push(stack.pop_all())
        return self

    def __iter__(self):
        return (each for each in self._all if each.name not in self._report.absent)

    def clone(self, source=None):
        """By default, a repository of ten files."""
        source = source or make_repo(self.folder / "small", {f"file{number}": "x\n" for number in range(10)})
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda each: each.clone(source), self))

    def each(self, action):
        """Its results by name."""
        results = {}
        for contender in self:
            with self.trying(type(contender)):
                results[contender.name] = action(contender)
        return results

    def rest(self):
        self.each(lambda contender: contender.rest())
        os.sync()

    @contextmanager
    def trying(self, kind):
        try:
            yield
        except Exception as error:
            if not issubclass(kind, Peer):
                raise
            self._report.absent[kind.name] = f"{type(error).__name__}: {error}"


def by_name(runs, pick=lambda value: value):
    """Runs, each with its results by name, as samples. A peer that failed in one has none."""
    return {name: [pick(run[name]) for run in runs] for name in runs[-1] if all(name in run for run in runs)}
