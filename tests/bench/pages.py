"""The dashboard on large inputs beside small ones, in Chromium. The agents are scripts."""

import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from tests.rig.chromium import chromium, signed_in
from tests.rig.machines import Machine, agent, eventually

GOAL_RATIO, GOAL_FRAME_MS, GOAL_KB = 2, 34, 250
# Until the frame after the one in which the selector first matches.
OPEN = """async ([selector, path]) => {
    const start = path ? performance.now() : 0, frame = () => new Promise(requestAnimationFrame);
    if (path) history.pushState(null, "", path);
    while (!document.querySelector(selector)) await frame();
    await frame();
    return performance.now() - start;
}"""
SCROLL = """async (rows) => {
    const step = rows.scrollTop ? -60 : 60, times = [];
    for (; times.length < 240; rows.scrollTop += step) times.push(await new Promise(requestAnimationFrame));
    return times.slice(1).map((time, index) => time - times[index]);
}"""
SCRIPTS = """performance.getEntriesByType("resource").filter(({name}) => name.endsWith(".js"))
    .reduce((sum, {encodedBodySize}) => sum + encodedBodySize, 0)"""


def agents(machine, count):
    machine.project()
    project = machine.json("link")["id"]
    for number in range(count // 5):
        team = {"agents": [agent(name, f"echo > {name}{number}") for name in "abcd"]}
        work = machine.api.post("/api/works", {"project": project, "request": f"Change {number}", "team": team})
        eventually(lambda work=work: machine.work(work)["status"] == "combined")
    return f"/agents?project={project}"


def transcript(machine, lines):
    machine.project()
    script = f"seq -f 'line %g of what a talkative build prints' {lines}"
    return f"/works/{machine.run(agent('a', script))['id']}"


def diff(machine, files):
    machine.project()
    script = f'for n in $(seq {files}); do seq -f "def f%g(x): return x + $n" 30 > file$n.py; done'
    return f"/works/{machine.run(agent('a', script))['id']}/review"


CASES = {
    "500 agents, or 15": (agents, 15, 500, "article.agent-row", "Agents"),
    "100,000 lines, or 100": (transcript, 100, 100_000, ".transcript pre", "Transcript"),
    "2,000 files, or 3": (diff, 3, 2000, ".diff-lines", "Diff"),
}


def opening(page, path, selector):
    """By its URL, and by a link from another page."""
    page.goto(path, wait_until="commit")
    by_url = page.evaluate(OPEN, [selector, None])
    page.goto("/personas")
    page.get_by_text("built in").first.wait_for()
    return by_url, page.evaluate(OPEN, [selector, path])


def main(runs):
    """Whether the goals are met."""
    print(f"\nOpening a large page, or a small one. Milliseconds: medians of {runs}, and 95th percentile of frames.\n")
    print(f"{'':24}{'by its URL':>20}{'by a link':>20}{'a frame, scrolling':>20}")
    with tempfile.TemporaryDirectory() as folder, closing(Machine(Path(folder, "alpha"))) as machine:
        machine("up")
        made = {name: (make(machine, small), make(machine, large)) for name, (make, small, large, *_) in CASES.items()}
        with chromium() as browser, signed_in(browser, machine) as page:
            size = page.evaluate(SCRIPTS) / 1000
            met = size < GOAL_KB
            for name, (*_, selector, region) in CASES.items():
                times = [[opening(page, path, selector) for path in made[name]] for _ in range(runs)]
                small, large = (
                    [statistics.median(run[side][way] for run in times) for way in (0, 1)] for side in (0, 1)
                )
                frames = page.get_by_role("region", name=region, exact=True).evaluate(SCROLL)
                frame = statistics.quantiles(frames, n=20)[-1]
                cells = [
                    f"{big:.0f} / {little:.0f} ({big / little:.2f})" for little, big in zip(small, large, strict=True)
                ]
                print(f"{name:24}{cells[0]:>20}{cells[1]:>20}{frame:20.0f}", flush=True)
                met &= frame <= GOAL_FRAME_MS and all(b <= GOAL_RATIO * a for a, b in zip(small, large, strict=True))
    print(f"\nThe first load has {size:.0f} KB of compressed script. The goals are {'met' if met else 'missed'}.")
    return met
