"""A runaway agent and a full disk. The disk is a small tmpfs that only one machine's daemons see."""

import shutil
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from plait.home import Home
from plait_proto.errors import Kind, PlaitError
from tests.rig.cluster import Replica
from tests.rig.machines import SCRIPTED, agent, eventually


def test_an_agent_at_a_limit_fails_with_its_files_kept_and_the_other_finishes(machine):
    alpha = machine("alpha", config=f"{SCRIPTED}[limits]\nprocesses = 12\n")
    alpha.project()
    runaway = "echo kept > a; for _ in $(seq 15); do sleep 30 & done; wait"
    work = alpha.start(agent("runaway", runaway), agent("calm", "echo b > b"))
    failed = alpha.until(work, "runaway", status="failed")
    assert "limit of 12 processes, which is `limits.processes`" in failed["reason"]
    assert "+kept" in alpha("diff", work["id"], "--agent", "runaway").stdout
    alpha.until(work, "calm", status="finished")


@contextmanager
def small_disk(alpha, root):
    """24 MB at `root`. Gives the path at which the test sees it."""
    if sys.platform != "linux":
        pytest.skip("only Linux lets a test mount a disk of its own")
    root.mkdir(exist_ok=True)
    script = 'mount -t tmpfs -o size=24m,mode=700 small "$0" && echo && read _'
    holder = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, root]
    with subprocess.Popen(holder, env=alpha.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        alpha.prefix = ["nsenter", f"-t{process.pid}", "-U", "-m", "--preserve-credentials", "env", "-C", alpha.cwd]
        alpha.home = Home(Path(f"/proc/{process.pid}/root{alpha.home.path}"))
        with closing(alpha):
            yield Path(f"/proc/{process.pid}/root{root}")


@pytest.fixture
def cramped(make_machine, tmp_path):
    alpha = make_machine(tmp_path / "alpha", config=f"{SCRIPTED}[limits]\nfree_disk_mb = 1\n")
    alpha.project({"big": "x" * 4_000_000})
    with small_disk(alpha, alpha.home.host.root):
        alpha("up", "--name", "alpha")
        yield alpha


def fill(root, leaving=0):
    assert shutil.disk_usage(root).total == 24 << 20
    with suppress(OSError), (root / "filler").open("ab", buffering=0) as file:
        file.write(bytes(shutil.disk_usage(root).free - leaving))
    return root / "filler"


def problem(alpha):
    return alpha.api.get("/api/hosts")[0]["offer"]["unable"]


def test_a_full_disk_is_named_stops_new_work_and_loses_nothing(cramped, gate):
    alpha, held = cramped, gate()
    named = f"the disk at {alpha.env['PLAIT_HOME']}/host on alpha is full"
    alpha.configure(f"{SCRIPTED}[host]\nspares = 0\n[limits]\nfree_disk_mb = 1\n")
    filler = fill(alpha.home.host.root, leaving=3_000_000)
    # Overwriting takes no new space, so the agent succeeds and only its checkpoint cannot.
    script = f"echo one > a; {held}; printf two 1<> a; seq 9999"
    work = alpha.start(agent("writer", script))
    eventually(lambda: named in problem(alpha))
    filler.unlink()
    held.reached()
    eventually(lambda: "+one" in alpha("diff", work["id"], "--agent", "writer", expect=None).stdout)

    fill(alpha.home.host.root)
    held.open()
    eventually(lambda: named in problem(alpha))
    refused = alpha("run", "More", "--team", alpha.team_file([agent("next", "true")]), "--yes", expect=None)
    assert refused.returncode and named in " ".join(refused.stderr.split())
    assert "+one" in alpha("diff", work["id"], "--agent", "writer").stdout
    assert named in alpha.until(work, "writer", status="running")["reason"]
    assert "online, takes no work" in alpha("hosts").stdout

    filler.unlink()
    alpha.until(work, "writer", status="finished")
    assert "+two" in alpha("diff", work["id"], "--agent", "writer").stdout
    eventually(lambda: not problem(alpha))


def test_the_coordinators_full_disk_is_named_and_freeing_space_is_enough(make_machine, machine, gate, tmp_path):
    server, held = make_machine(tmp_path / "server"), gate()
    with small_disk(server, server.home.path) as disk, closing(Replica(server)) as coordinator:
        assert coordinator.start()
        named = f"disk at {server.env['PLAIT_HOME']} is full"
        alpha, beta = machine("alpha"), machine("beta")
        alpha.join(server), beta.join(server)
        source = alpha.project()
        alpha("link"), beta.clone(source)
        filler = fill(disk, leaving=6_000_000)
        large = agent("a", "head -c 7000000 /dev/urandom > a", host="alpha")
        work = alpha.start(large, agent("b", "wc -c < a > b", ["a"], host="beta"), agent("c", str(held), host="alpha"))
        eventually(lambda: named in str(alpha.work(work)["agents"][1]["reason"]))
        held.reached()

        comments, accepted = f"/api/works/{work['id']}/comments", []
        with pytest.raises(PlaitError, match=named) as refusal:
            while True:  # the database first uses up the room that its files have
                fill(disk)
                accepted.append(alpha.api.post(comments, {"text": "x" * 4000})["number"])
        assert refusal.value.kind is Kind.UNAVAILABLE
        held.open()
        eventually(lambda: len(alpha.copies(work)) == 0)

        filler.unlink()
        work = alpha.json("wait", work["id"], timeout=60)
        assert [each["attempt"] for each in work["agents"][:3]] == [1, 1, 1]
        assert "+7000000" in alpha("diff", work["id"], "--agent", "b").stdout
        assert [comment["number"] for comment in alpha.api.get(comments)] == accepted
