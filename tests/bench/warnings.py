"""From a save to its warning, with eight writers on two hosts. The benchmark saves in their copies, as they would."""

import itertools
import statistics
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from tests.rig import tools
from tests.rig.machines import Machine, agent, eventually, named
from tests.rig.repos import git

NAMES = [f"writer{number}" for number in range(8)]
GOAL_SECONDS, GOAL_RATIO, GOAL_IDLE = 2, 3, 0.01


@contextmanager
def writers(folder, source):
    """The work, each writer's copy, and the processes of both hosts and the coordinator."""
    with closing(Machine(folder / "alpha")) as alpha, closing(Machine(folder / "beta")) as beta:
        alpha("up", "--name", "alpha")
        beta.join(alpha)
        hosts = dict(zip(NAMES, itertools.cycle([alpha, beta])))
        for machine in alpha, beta:
            machine.configure(machine.home.config.read_text() + "[host]\nspares = 0\n")
            machine.clone(source)
        work = alpha.start(*(agent(name, "exec sleep 3600", host=host.name) for name, host in hosts.items()))
        eventually(lambda: {each["status"] for each in alpha.work(work)["agents"][:8]} == {"running"}, 1800)
        copies = {
            name: next(copy for copy in host.copies(work) if f"{named(work, name)['id']}-" in copy.parent.name)
            for name, host in hosts.items()
        }
        yield alpha, work, copies, [psutil.Process(pid) for pid in (alpha.pid(), beta.pid(), alpha.pid("coordinator"))]


def share_of_a_core(daemons, seconds):
    def used():
        return sum(sum(daemon.cpu_times()[:4]) for daemon in daemons)

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


def latencies(machine, work, copies, files, count):
    """Each time, one writer has changed a file already, and the next one's save of it makes the two conflict."""
    names, times = itertools.cycle(itertools.permutations(copies, 2)), []
    cursor = machine.api.get("/api/audit", limit=1)[0]["cursor"]
    with closing(machine.api.events(work["id"], cursor)) as batches:
        events = itertools.chain.from_iterable(batches)

        def until(kind, pair):
            wanted = kind, "would_conflict", set(pair)
            next(e for e in events if (e["kind"], e["data"].get("kind"), set(e["data"].get("agents", ()))) == wanted)

        for pair, file in zip(itertools.islice(names, 0, 5 * count, 5), files, strict=False):
            before = (copies[pair[0]] / file).read_bytes()
            (copies[pair[0]] / file).write_bytes(b"first\n" + before)
            time.sleep(1)
            start = time.perf_counter()
            (copies[pair[1]] / file).write_bytes(b"second\n" + before)
            until("warning.raised", pair)
            times.append(time.perf_counter() - start)
            for name in pair:
                (copies[name] / file).write_bytes(before)
            until("warning.cleared", pair)
    return statistics.median(times), statistics.quantiles(times, n=20, method="inclusive")[-1]


@contextmanager
def saving_without_pause(copy):
    stop = threading.Event()

    def save():
        for number in itertools.takewhile(lambda _: not stop.wait(0.002), itertools.count()):
            (copy / f"busy{number % 50}").write_text(str(number))

    (thread := threading.Thread(target=save)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def measure(folder, source, count):
    sources = git(source, "ls-files", "*.py", "*.c").splitlines()
    files = [name for name in sources[:: len(sources) // (4 * count)] if (source / name).stat().st_size]
    with writers(folder, source) as (machine, work, copies, daemons):
        eventually(lambda: share_of_a_core(daemons, 5) < 0.05, 1800)
        idle = share_of_a_core(daemons, 30)
        quiet = latencies(machine, work, copies, files, count)
        with saving_without_pause(copies.pop(NAMES[-1])):
            return idle, quiet, latencies(machine, work, copies, files[count:], count)


def main(runs):
    """Whether the goals are met."""
    count, found = 3 * runs, {}
    print(f"\nFrom a save to its warning, 8 writers on two hosts. Seconds: median / 95th percentile of {count}.\n")
    print(f"{'repository':12}{'quiet':>14}{'one never pauses':>20}{'idle, of a core':>18}")
    for name, source in {"Django": tools.django, "Linux": tools.linux}.items():
        with tempfile.TemporaryDirectory() as folder:
            idle, quiet, busy = found[name] = measure(Path(folder), source(), count)
        print(
            f"{name:12}{'{:.2f} / {:.2f}'.format(*quiet):>14}{'{:.2f} / {:.2f}'.format(*busy):>20}{idle:18.2%}",
            flush=True,
        )
    ratio = found["Linux"][1][1] / found["Django"][1][1]
    slowest = max(times[1] for _, *both in found.values() for times in both)
    met = slowest <= GOAL_SECONDS and ratio <= GOAL_RATIO and all(idle < GOAL_IDLE for idle, *_ in found.values())
    print(f"\nLinux takes {ratio:.2f} times Django's time. The goals are {'met' if met else 'missed'}.")
    return met
