"""Whole requests: Plait beside its peers and a plain git script, by turns in one run."""

import os
import sys
from functools import partial
from operator import attrgetter
from types import SimpleNamespace

from tests.bench.contenders import PlainGit, Plait, now
from tests.bench.field import Field, by_name
from tests.bench.report import FASTEST

WHOLE, COMBINING, AFTERWARDS = map(attrgetter, ("whole", "combining", "afterwards"))


def small(report, options):
    _with_spares(report, options, "Ten files", None, options.peers, api=(FASTEST, 0.5))


def django(report, options, source):
    _with_spares(report, options, "Django", source, options.peers, api=(FASTEST, 0.2), cli=0.5, combining=0.05)


def linux(report, options, source):
    _with_spares(report, options, "Linux", source, [], api=(PlainGit.name, 0.1))


def first(report, options, source):
    """Each run has new installations, which are running but have not heard of the repository."""

    def linked_first(contender):
        contender.link()
        return contender.request(4)

    runs = []
    for _ in range(options.runs):
        with Field(report, [*options.peers, PlainGit, Plait]) as field:
            field.clone(source)
            field.each(lambda contender: contender.start())
            field.rest()
            runs.append(
                field.each(lambda contender: _measure(contender, 4, partial(linked_first, contender), retry=False))
            )
    report.add("Django, 4 writers, the very first request", by_name(runs, WHOLE), against=FASTEST, goal=0.75)


def series(report, options, source):
    with Field(report, [Plait, *options.peers, PlainGit]) as field:
        _prepare(field, source)
        runs = [field.each(lambda contender: _measure(contender, 4, count=10)) for _ in range(options.runs)]
    report.add("Django, 4 writers, ten back to back", by_name(runs, WHOLE), against=FASTEST, goal=0.3)


def _with_spares(report, options, name, source, peers, api, cli=None, combining=None):
    with Field(report, [Plait, *peers, PlainGit]) as field:
        _prepare(field, source)
        plait, *_ = field
        for writers in options.writers:
            runs, commands, applied, title = [], [], [], f"{name}, {writers} writers"
            # It keeps the copies that it had to make, so the runs after this one have a spare for each writer.
            short = (had := len(plait.spares_mb())) < writers and _measure(plait, writers).whole
            for _ in range(options.runs):
                runs.append(field.each(partial(_measure, writers=writers)))
                if cli:
                    commands.append(_measure(plait, writers, partial(plait.command, writers)).whole)
                    applied.append(_measure(plait, writers, partial(plait.applied, writers)).whole)
            whole = by_name(runs, WHOLE)
            report.add(f"{title}, API", whole, against=api[0], goal=api[1])
            if short:
                report.add(f"{title}, API, with {had} spares", whole | {Plait.name: [short]}, against=api[0])
            if cli:
                report.add(f"{title}, API and `plait apply`", whole | {Plait.name: applied}, against=api[0])
                beside = {Plait.name: commands, PlainGit.name: whole[PlainGit.name]}
                report.add(f"{title}, CLI", beside, against=PlainGit.name, goal=cli)
            goal = combining if writers == 8 else None
            report.add(f"{title}, combining", by_name(runs, COMBINING), against=api[0], goal=goal)
            report.add(f"{title}, processor time afterwards", by_name(runs, AFTERWARDS))
            spares = plait.spares_mb()
            report.add(f"{name}, disk of {len(spares)} spares", {Plait.name: [sum(spares)]}, unit="MB")


def _prepare(field, source):
    field.clone(source)
    field.each(lambda contender: contender.start())
    field.each(lambda contender: contender.link())
    field.rest()
    # What a server loads at its first request belongs to `first`.
    field.each(partial(_measure, writers=1))


def _measure(contender, writers, request=None, count=1, retry=True):
    """It starts on an idle machine with nothing left to write to disk, and leaves one."""
    request = request or partial(contender.request, writers)
    retries = contender.retries if retry else 0
    while True:
        try:
            start = now()
            dones = [request() for _ in range(count)]
            whole, afterwards = now() - start, contender.rest()
            contender.check(dones, writers)
            return SimpleNamespace(whole=whole, combining=dones[-1].combining, afterwards=afterwards)
        except Exception as error:
            if (retries := retries - 1) < 0:
                raise
            print(f"A run of {contender.name} failed, and is taken again: {error}", file=sys.stderr)
            contender.rest()
        finally:
            contender.tidy()
            os.sync()
