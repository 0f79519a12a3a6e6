"""From a dependency's exit to its dependent's start on another host, beside the bare git steps."""

import os
import subprocess

from tests.bench.contenders import PlainGit, Plait, timed
from tests.bench.field import Field
from tests.rig.machines import SCRIPTED, agent
from tests.rig.repos import ENV, git

# Snapshot, bundle, import and checkout, between two checkouts that are there already.
_BARE = """
git add -A
commit=$(git commit-tree -p HEAD -m snapshot $(git write-tree))
git update-ref refs/snapshot $commit
git bundle create -q ../bundle HEAD..refs/snapshot
cd "$2"
git bundle unbundle "$1/../bundle"
git checkout -q --detach $commit
"""


def main(report, options, source):
    samples = {Plait.name: [], "bare git": []}
    with Field(report, [Plait, Plait, PlainGit, PlainGit]) as field:
        field.clone(source)
        alpha, beta, here, there = field
        for host in alpha, beta:
            host.machine.configure(SCRIPTED)
        alpha.start()
        beta.machine.join(alpha.machine)
        for host in alpha, beta:
            host.link()
        for _ in range(options.runs + 1):
            field.rest()
            samples["bare git"].append(_bare(here, there))
            samples[Plait.name].append(_plait(alpha, beta))
    warm = {name: each[1:] for name, each in samples.items()}
    report.add("Django, an exit to a start on another host", warm, against="bare git", goal=2)


def _plait(alpha, beta):
    """The one's last act is to write the time, and so is the other's first."""
    # New names, or each run would conflict with all the works that the runs before it left open.
    exit, start = (f"{name}-{os.urandom(4).hex()}" for name in ("exit", "start"))
    dependency = agent("a", f"exec date +%s%N >{exit}", host=alpha.machine.name)
    dependent = agent("b", f"date +%s%N >{start}; test -s {exit}", after=["a"], host=beta.machine.name)
    done = alpha.run([dependency, dependent])
    stores = [host.machine.home.host.store(host.project) for host in (alpha, beta)]
    files = [f"{done.commit}:{name}" for name in (exit, start)]
    ended, began = map(int, max(git(store, "show", *files, check=False) for store in stores).split())
    return (began - ended) / 1e6


def _bare(here, there):
    (here.repo / "exit").write_text("written\n")
    command = ["sh", "-ec", _BARE, "-", here.repo, there.repo]
    elapsed = timed(subprocess.run, command, cwd=here.repo, env=ENV, check=True, capture_output=True)
    assert (there.repo / "exit").read_text() == "written\n"
    for each in here, there:
        git(each.repo, "reset", "-q", "--hard", each.base)
    return elapsed
