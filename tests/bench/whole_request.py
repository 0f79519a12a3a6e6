"""Plait beside a plain git script, interleaved in one run. Each agent is a script that writes one file and exits."""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from tests.rig import tools
from tests.rig.machines import Machine, agent, eventually, team_file
from tests.rig.repos import ENV, git

WRITERS = 4
GOAL = 0.5
AGENT = 'echo "$PLAIT_AGENT" > "$PLAIT_AGENT.txt"'
CONFIG = f"[harnesses.instant]\ncommand = {json.dumps(['sh', '-c', AGENT])}\n"
NAMES = [f"writer{number}" for number in range(WRITERS)]
PLAIN_GIT = f"""
set -e
for name in {" ".join(NAMES)}; do
    (git worktree add -q -b $name "$TREES/$name" && cd "$TREES/$name" && PLAIT_AGENT=$name sh -c '{AGENT}' &&
        git add -A && git commit -qm $name) &
done
wait
for name in {" ".join(NAMES)}; do git merge -q --no-edit $name; done
"""


def timed(action):
    start = time.perf_counter()
    result = action()
    return (time.perf_counter() - start) * 1000, result


def plain_git(repo):
    base, trees = git(repo, "rev-parse", "HEAD"), repo.with_name("trees")
    elapsed, done = timed(
        lambda: subprocess.run(["sh", "-c", PLAIN_GIT], cwd=repo, env=ENV | {"TREES": str(trees)}, capture_output=True)
    )
    complete = all((repo / f"{name}.txt").exists() for name in NAMES)
    shutil.rmtree(trees)
    git(repo, "worktree", "prune")
    git(repo, "reset", "-q", "--hard", base)
    git(repo, "branch", "-D", *NAMES, check=False)
    # Worktrees that are added at once can trip over each other's half-written entries. Such a run does not count.
    return elapsed if done.returncode == 0 and complete else plain_git(repo)


def through_the_cli(machine):
    team = team_file(machine.folder / "team.toml", [agent(name, "Write a file.") for name in NAMES])
    elapsed, done = timed(lambda: machine("run", "Write files", "--team", team, "--yes"))
    assert f"{WRITERS} files changed" in done.stdout
    return elapsed


def through_the_api(machine, project):
    client, team = machine.api, {"agents": [agent(name, "Write a file.") for name in NAMES]}

    def request():
        id = client.post("/api/works", {"project": project, "request": "Write files", "team": team})["id"]
        next(batch for batch in client.events(id) if any(event["kind"] == "work.combined" for event in batch))
        return id

    elapsed, id = timed(request)
    assert client.get(f"/api/works/{id}")["result"]["files"] == WRITERS
    return elapsed


def rest(machine, project):
    """Until the spares are ready and the host has been idle for a while, so that no run pays for another."""
    host = psutil.Process(machine.pid())

    def idle():
        before = sum(host.cpu_times()[:4])
        time.sleep(1.3)
        return sum(host.cpu_times()[:4]) - before < 0.02 and not host.children()

    eventually(lambda: len(list(machine.home.host.copies(project).glob("spare*"))) >= WRITERS and idle(), 600)


def measure(folder, source, runs):
    with closing(Machine(folder / "plait", CONFIG)) as machine:
        source = source or machine.project({f"file{number}": "x\n" for number in range(9)})
        git(folder, "clone", "-q", source, "plain")
        machine.clone(source)
        project = machine.json("link")["id"]
        ways = {
            "plain git": lambda: plain_git(folder / "plain"),
            "CLI": lambda: through_the_cli(machine),
            "API": lambda: through_the_api(machine, project),
        }
        times = {way: [] for way in ways}
        for _ in range(runs):
            for way, action in ways.items():
                rest(machine, project)
                times[way].append(action())
    return {way: statistics.median(each) for way, each in times.items()}


def main(runs):
    """Whether the goal is met."""
    print(f"The whole request, {WRITERS} instant writers, spares ready. Medians of {runs} interleaved runs.\n")
    print(f"{'repository':12}{'way':12}{'ms':>7}{'of plain git':>15}")
    for name, source in {"10 files": None, "Django": tools.django()}.items():
        with tempfile.TemporaryDirectory() as folder:
            medians = measure(Path(folder), source, runs)
        for way, median in medians.items():
            print(f"{name:12}{way:12}{median:7.0f}{median / medians['plain git']:15.2f}", flush=True)
    met = medians["CLI"] <= GOAL * medians["plain git"]
    print(f"\nThe goal, at most {GOAL} on Django through the CLI, is {'met' if met else 'missed'}.")
    return met
