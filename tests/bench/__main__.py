import argparse
import importlib
import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.bench import footprint, handover, setups, talking, whole_request, wide
from tests.bench.peers import Ags, VibeKanban
from tests.bench.report import Report
from tests.rig import offline, tools


class Part(NamedTuple):
    measure: Callable
    runs: int = 1
    source: Callable | None = None
    peers: tuple = ()  # A part that has any runs without a network.


def own_table(name):
    def measure(report, options):
        report.verdicts[name] = bool(importlib.import_module(f"tests.bench.{name}").main(options.runs))

    return measure


BOTH = Ags, VibeKanban
PARTS = {
    "small": Part(whole_request.small, 5, peers=BOTH),
    "django": Part(whole_request.django, 3, tools.django, BOTH),
    "linux": Part(whole_request.linux, 3, tools.linux),
    "first": Part(whole_request.first, 3, tools.django, BOTH),
    "series": Part(whole_request.series, 1, tools.django, BOTH),
    "handover": Part(handover.main, 7, tools.django),
    "talking": Part(talking.main, 9, tools.django),
    "start": Part(footprint.start, 7, peers=(Ags,)),
    "idle": Part(footprint.idle, peers=(Ags,)),
    "setups": Part(setups.main),
    "wide": Part(wide.main, 3),
    **{name: Part(own_table(name), 7) for name in ("warnings", "pages", "scale")},
}


def run(name, arguments):
    part, report = PARTS[name], Report()
    peers = [] if arguments.no_peers else part.peers
    for peer in peers:
        try:
            peer.fetch()
        except tools.Unavailable as error:
            report.absent[peer.name] = str(error)
    options = argparse.Namespace(runs=arguments.runs or part.runs, writers=arguments.writers or [4, 8], peers=peers)
    try:
        sources = [part.source()] if part.source else []
        if part.peers:
            offline.enter()
        part.measure(report, options, *sources)
    except tools.Unavailable as error:
        report.absent[name] = str(error)
    return report


parser = argparse.ArgumentParser(description="Plait's benchmarks. It fails if one misses its goal.")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"Of {', '.join(PARTS)}. Default: all.")
parser.add_argument("--runs", type=int, help="Default: from 1 to 7, by how long the part takes.")
parser.add_argument("--writers", type=int, action="append", help="For small, django and linux. Default: 4 and 8.")
parser.add_argument("--no-peers", action="store_true", help="Leave out ags and Vibe Kanban.")
parser.add_argument("--json", type=Path, metavar="FILE", help="Write the table there too, with every sample.")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"There is no part named {min(unknown)}. Choose from {', '.join(PARTS)}.")
if arguments.runs is not None and arguments.runs < 1:
    parser.error("--runs must be at least 1.")

whole, names = Report(), arguments.parts or list(PARTS)
for name in names:
    began = time.monotonic()
    # A process for each, since a part may leave the network or clear the environment for good.
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        found = process.submit(run, name, arguments).result()
    print(f"\n{name}, in {time.monotonic() - began:.0f} s\n{found.table()}", flush=True)
    whole.rows += found.rows
    whole.verdicts |= found.verdicts
    whole.absent |= {f"{who}, in {name}": why for who, why in found.absent.items()}
    if arguments.json:
        arguments.json.write_text(whole.json())
if len(names) > 1:
    print(f"\nAll parts\n{whole.table()}")
sys.exit(not whole.met)
