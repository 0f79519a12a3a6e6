"""Commands and routes on inputs that nothing was tuned to, at a usual size and ten times that. Agents are scripts."""

import random
import resource
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qsl

import psutil

from plait_coordinator.rules.hosts.watching import MAX_WATCHED
from tests.rig.machines import Machine, agent, eventually
from tests.rig.repos import ENV, git, write

GROWTH = 10
COMMANDS = "status", "works", "works --search measured", "agents", "attention", "rooms", "diff", "review --all"
ROUTES = (
    "works?project={project}",
    "works?q=nowhere",
    "works?status=running",
    "agents?project={project}",
    "attention",
    "rooms",
    "warnings",
    "hosts",
    "projects",
    "audit",
    "projects/{project}/claims",
    "works/{work}",
    "works/{work}/changes",
    "works/{work}/changes?hunks=true&path=a.txt",
    "works/{work}/diff",
    "events?work={work}",
)


def imported(machine, commits, more=b""):
    """Adds commits, each its files by path, to the checkout's branch."""
    stream = []
    for number, files in enumerate(commits, 1):
        stream.append(b"commit refs/heads/main\nmark :%d\n" % number)
        stream.append(b"committer Test <test@example.invalid> %d +0000\ndata 7\nchange\n" % (10**9 + number * 600))
        stream.append(b"from refs/heads/main^0\n" * (number == 1))
        stream += [b"M 644 inline %b\ndata %d\n%b\n" % (path.encode(), len(data), data) for path, data in files.items()]
    subprocess.run(
        ["git", "fast-import", "--quiet"], input=b"".join(stream) + more, cwd=machine.cwd, env=ENV, check=True
    )
    git(machine.cwd, "reset", "-q", "--hard")


def _edits(count):
    return ({f"src/{n % 10}/{n // 10 % 10}.py": b"x = %d\n" % n} for n in range(count))


# Each makes its input, and may return more for the first writer to do.
def history(machine, count):
    imported(machine, _edits(count))


def refs(machine, count):
    kinds = b"heads", b"tags", b"remotes/origin"
    resets = (b"reset refs/%b/r%d\nfrom :%d\n" % (kinds[n % 3], n, n % 1000 + 1) for n in range(count))
    imported(machine, _edits(1000), b"".join(resets))
    git(machine.cwd, "pack-refs", "--all")


def binaries(machine, megabytes):
    imported(machine, [{"old.bin": random.Random(0).randbytes(megabytes * 10**6)}])
    return f"head -c {megabytes * 10**6} /dev/urandom > new.bin"


def ignored(machine, count):
    imported(machine, [{".gitignore": b"node_modules\n"}])
    write(machine.cwd, {f"node_modules/{n // 20}/{n}.js": b"" for n in range(count)})


def change(machine, count):
    imported(machine, [{f"src/{n // 50}/{n}.py": b"x = %d\n" % n * 30 for n in range(count)}])
    return 'for file in src/*/*; do echo "y = 1" >> $file; done'


def works(machine, count):
    """Of each hundred, 5 are combined and still open, 15 were discarded and 80 were applied and closed."""
    combined = _past(machine, "one")
    # With the next work, the original is no longer among the newest, which are compared with each other.
    _repeat(machine, [combined] * MAX_WATCHED)
    machine("discard", discarded := _past(machine, "two"), "--yes")
    machine("apply", closed := _past(machine, "three"))
    machine("close", closed, "--yes")
    mix = [combined] * 5 + [discarded] * 15 + [closed] * 80
    _repeat(machine, random.Random(0).choices(mix, k=count - MAX_WATCHED - 3))


def _past(machine, name):
    return machine.run(*_team(name), request="Mend an earlier fault")["id"]


def _repeat(machine, originals):
    with closing(sqlite3.connect(machine.home.coordinator / "plait.db")) as db:
        owed = "SELECT 1 FROM assignments JOIN works ON id = work WHERE status != 'combined'"
        eventually(lambda: not db.execute(owed).fetchall())
        machine("down")
        with db:
            _copy(db, originals)
    machine("up")


def _copy(db, originals):
    """Stores each work again under a new id, with its ledger entries and what it asks of its host."""
    db.row_factory = sqlite3.Row
    (cursor,), stored = db.execute("SELECT cursor FROM head").fetchone(), {}
    owned = {"works": "id = ?", "events": "work = ?", "assignments": "work = ?", "work_words": "instr(words, ?)"}
    for old in set(originals):
        stored[old] = [
            (t, row) for t, its in owned.items() for row in db.execute(f"SELECT * FROM {t} WHERE {its}", [old])
        ]
    for old in originals:
        new, position = f"w{cursor:010x}", cursor + 1
        for table, original in stored[old]:
            row = {name: _renamed(original[name], old, new) for name in original.keys()}  # noqa: SIM118
            if table == "events":
                cursor += 1
                row["entry"] = row["entry"].replace(f'"cursor":{row["cursor"]},', f'"cursor":{cursor},')
            own = {"cursor": cursor, "position": position, "idempotency_key": None}
            db.execute(
                f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", [own.get(*cell) for cell in row.items()]
            )
    db.execute("UPDATE head SET cursor = ?", [cursor])


def _renamed(value, old, new):
    if isinstance(value, bytes):
        return value.replace(old.encode(), new.encode())
    return value.replace(old, new) if isinstance(value, str) else value


INPUTS = {history: 5000, refs: 1000, binaries: 5, ignored: 5000, change: 500, works: 1000}


def _team(prefix, more=None):
    first = agent("a", f"echo a > {prefix}a.txt; {more or ''}")
    return first, agent("b", f"echo b > {prefix}b.txt"), agent("c", f"echo c > {prefix}c.txt", after="ab")


class Watch:
    """Milliseconds by step: as waited, and of the processor in the command, both daemons and all their children."""

    def __init__(self, machine):
        self.waited, self.worked = defaultdict(list), defaultdict(list)
        self._daemons = [psutil.Process(machine.pid(role)) for role in ("coordinator", "host")]

    @contextmanager
    def __call__(self, step):
        worked, began = self._processor(), time.perf_counter()
        yield
        self.waited[step].append((time.perf_counter() - began) * 1000)
        self.worked[step].append((self._processor() - worked) * 1000)

    def settle(self):
        """Waits out what a step has left to the background, and counts that apart."""
        with self("in the background"):
            before = -1
            while (now := self._processor()) - before > 0.02 or self._daemons[1].children():
                before = now
                time.sleep(0.4)  # a host waits a little before it tidies

    def _processor(self):
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        for process in (*self._daemons, *self._daemons[1].children(recursive=True)):
            with suppress(psutil.NoSuchProcess, OSError):
                # Linux's clock for another process's own time, which psutil has only in steps of 10 ms.
                seconds += time.clock_gettime(~process.pid << 3 | 2) + sum(process.cpu_times()[2:4])
        return seconds


def measure(make, size, runs):
    with tempfile.TemporaryDirectory() as folder, closing(Machine(Path(folder, "alpha"))) as machine:
        machine("up")
        machine.project()
        more, watch = make(machine, size), Watch(machine)
        watch.settle()
        with watch("link"):
            project = machine.json("link")["id"]
        machine.api.post("/api/rooms", {"project": project, "name": "talk"})
        watch.settle()
        with watch("run"):
            work = machine.run(*_team("", more), request="The measured work")
        assert work["status"] == "combined", work
        watch.settle()
        api = machine.api
        for _ in range(runs):
            for command in COMMANDS:
                with watch(command):
                    machine(*command.split(), text=False)
            for route in ROUTES:
                path, _, query = route.format(project=project, work=work["id"]).partition("?")
                with watch(f"GET {route}"):
                    b"".join(api.stream(f"/api/{path}", **dict(parse_qsl(query))))
        for command in ("evidence -o ../evidence", "apply --branch result", "apply"):
            with watch(command.removesuffix(" -o ../evidence")):
                machine(*command.split())
        assert (machine.cwd / "c.txt").exists()
        for times in (watch.waited, watch.worked):
            # Together, since a step of the host's tidying falls on either side of a command's end.
            times["link, run and the background"] = [sum(times["link"] + times["run"] + times.pop("in the background"))]
        return watch


def main(report, options, inputs=INPUTS):
    found = {
        f"{make.__name__} {size:,}": [measure(make, each, options.runs) for each in (size, size * GROWTH)]
        for make, size in inputs.items()
    }
    for title, kind in (("As waited", "waited"), ("Processor time", "worked")):
        medians = {
            name: {step: [statistics.median(getattr(each, kind)[step]) for each in pair] for step in pair[0].waited}
            for name, pair in found.items()
        }
        print(f"\n{title}, in ms: {GROWTH} times the size / the usual size (ratio).\n")
        print(f"{'':48}" + "".join(f"{name:>22}" for name in found))
        for step in next(iter(medians.values())):
            cells = (
                f"{large:.0f} / {usual:.0f} ({large / usual:.1f})"
                for usual, large in (m[step] for m in medians.values())
            )
            print(f"{step:48}" + "".join(f"{cell:>22}" for cell in cells))
    for name, steps in medians.items():
        step, (usual, large) = max(steps.items(), key=lambda each: each[1][1] / each[1][0])
        samples = {"Plait": [large], "usual size": [usual]}
        report.add(f"{name}, grows most: {step}", samples, against="usual size", goal=GROWTH)
