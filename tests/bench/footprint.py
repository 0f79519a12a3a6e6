"""How soon Plait's commands and servers start, and what the servers take while idle, beside ags."""

import time

from tests.bench.contenders import Plait, now, timed
from tests.bench.field import Field, by_name
from tests.bench.peers import Ags

IDLE_SECONDS = 10


def start(report, options):
    def restart(contender):
        contender.stop()
        elapsed = timed(contender.start)
        contender.rest()
        return elapsed

    def commands(*args):
        return field.each(lambda each: timed(each.machine, *args) if each is plait else timed(each.command, "--help"))

    with _field(report, options) as field:
        plait, *_ = field
        field.each(lambda contender: contender.start())
        field.rest()
        ups = [field.each(restart) for _ in range(options.runs)]
        field.clone()
        plait.link()
        plait.check([plait.request(4)], 4)
        field.rest()
        for command in "--help", "agents":
            runs = [commands(command) for _ in range(options.runs)]
            report.add(f"plait {command}, beside ags --help", by_name(runs), against=Ags.name, goal=0.5)
    report.add("plait up until ready, beside ags serve", by_name(ups), against=Ags.name, goal=1.0)


def idle(report, options):
    """Each has been told of a repository. The lone host has a coordinator apart from the one that is measured."""
    with _field(report, options) as field, Field(report, [Plait, Plait]) as team:
        coordinator, host = team
        field.clone()
        host.clone(field.folder / "small")
        field.each(lambda contender: contender.start())
        coordinator.start()
        host.machine.join(coordinator.machine)
        host.link()
        field.each(lambda contender: contender.link())
        host.rest()
        field.rest()

        def sample(measure):
            both = field.each(measure)
            return both, both | {Plait.name: measure(host)}

        before, began = sample(lambda each: each.processor_ms()), now()
        time.sleep(IDLE_SECONDS)
        after, elapsed = sample(lambda each: each.processor_ms()), now() - began
        rss = sample(lambda each: each.total(lambda process: process.memory_info().rss / 1e6))
        pss = sample(lambda each: each.total(lambda process: getattr(process.memory_full_info(), "pss", 0) / 1e6))
    for side, (name, memory, share) in enumerate([("plait up", 1.0, None), ("A host alone", 0.5, 0.5)]):
        # The goal is on RSS: PSS would credit Plait with the pages that it shares with this benchmark's own Python.
        report.add(
            f"{name}, idle, RSS of all processes", by_name([rss[side]]), against=Ags.name, goal=memory, unit="MB"
        )
        report.add(f"{name}, idle, PSS of all processes", by_name([pss[side]]), against=Ags.name, unit="MB")
        used = {who: [(total - before[side][who]) / elapsed * 100] for who, total in after[side].items()}
        report.add(f"{name}, idle, share of a core", used, goal=share, unit="%")


def _field(report, options):
    return Field(report, [Plait, *(peer for peer in options.peers if peer is Ags)])
