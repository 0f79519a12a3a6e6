"""What every contender does in a benchmark, and Plait and a plain git script as two of them."""

import json
import os
import shutil
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from plait_host_agent.holdings.copy_slots import State, slots
from plait_integration.store import Store
from plait_integration.worktrees.listings import disk_usage
from plait_integration.worktrees.worktree import Worktree
from tests.rig.machines import Machine, agent, eventually
from tests.rig.repos import ENV, git

PROMPT, WRITTEN = "Write a file.", "written-"
# Every contender runs this very script as its agent. The peers take it for Claude Code.
AGENT = f"""#!/bin/sh
case $1 in
    --version) echo "2.0.0 (Claude Code)"; exit;;
    --help) echo "Usage: claude --print --output-format stream-json --verbose --permission-mode"; exit;;
esac
cat >/dev/null
file=$(mktemp {WRITTEN}XXXXXXXXXX)
echo "$file" >"$file"
echo '{{"type":"system","subtype":"init","session_id":"'$file'"}}'
echo '{{"type":"result","subtype":"success","is_error":false,"result":"Done.","session_id":"'$file'"}}'
"""
_PLAIN_GIT = f"""
for name; do
    (git worktree add -q -b $name "../trees/$name" && cd "../trees/$name" && echo {PROMPT} | "$AGENT" &&
        git add -A && git commit -qm $name) &
done
wait
"""


def now():
    return time.perf_counter() * 1000


def timed(action, *args, **options):
    start = now()
    action(*args, **options)
    return now() - start


@dataclass
class Done:
    """A request that has just ended. Its result is `commit` in `repo`."""

    repo: Path
    commit: str = "main"
    combining: float | None = None
    work: str | None = None


class Contender:
    quiet_seconds = 0.15
    # Worktrees that are added at once can trip over each other's half-written entries. Such a run does not count.
    retries = 4

    def __init__(self, folder):
        self.folder, self.repo, self.agent = folder, folder / "repo", folder / "agent/claude"
        self.agent.parent.mkdir(parents=True)
        self.agent.write_text(AGENT)
        self.agent.chmod(0o755)

    def clone(self, source):
        git(self.folder, "clone", "-q", source, self.repo)
        self.base = git(self.repo, "rev-parse", "HEAD")
        # Git rereads files that are as new as the index, as those of a checkout in daily use are not.
        time.sleep(max(0, int((self.repo / ".git/index").stat().st_mtime) + 1.02 - time.time()))
        git(self.repo, "status", "--short")

    def start(self):
        """Until it is ready."""

    def link(self):
        """Make the repository known to it."""

    def stop(self):
        pass

    def servers(self):
        return []

    def check(self, dones, writers):
        """Its results hold each writer's file, and no other change. Requests were merged one upon another."""
        self._check(dones[-1], writers * len(dones))

    def _check(self, done, count):
        names = git(done.repo, "diff", "--name-only", self.base, done.commit).split()
        assert len(names) == count, f"The result has {len(names)} changed files, not {count}."
        # Each file holds its own name.
        assert git(done.repo, "show", *(f"{done.commit}:{name}" for name in names)).split() == names

    def tidy(self):
        """Back to the base, with no worktree left to slow the next request."""
        for tree in self.trees():
            shutil.rmtree(tree, ignore_errors=True)
        git(self.repo, "worktree", "prune")
        git(self.repo, "reset", "-q", "--hard", self.base)
        git(self.repo, "branch", "-D", *git(self.repo, "branch", "--format=%(refname:short)").split(), check=False)

    def trees(self):
        return [Path(file.read_text().strip()).parent for file in self.repo.glob(".git/worktrees/*/gitdir")]

    def total(self, measure):
        """Over its servers and all their descendants."""
        total = 0
        for server in self.servers():
            for process in server, *server.children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    total += measure(process)
        return total

    def processor_ms(self):
        return self.total(lambda process: sum(process.cpu_times()[:4])) * 1000

    def prepared(self):
        return True

    def rest(self):
        """Until it is idle, so that no run pays for another. Returns the processor time that it used meanwhile."""

        def idle():
            before = self.processor_ms()
            time.sleep(self.quiet_seconds)
            return abs(self.processor_ms() - before) < 15 and self.prepared()

        start = self.processor_ms()
        if self.servers():
            eventually(lambda: self.prepared() and idle(), 1800)
        return self.processor_ms() - start


class PlainGit(Contender):
    name = "plain git"

    def request(self, writers):
        names = [f"writer-{os.urandom(4).hex()}" for _ in range(writers)]
        said = self._shell(_PLAIN_GIT, names).stderr
        assert not said, said
        start = now()
        self._shell("for name; do git merge -q --no-edit $name; done", names)
        return Done(self.repo, combining=now() - start)

    def _shell(self, script, names):
        env = ENV | {"AGENT": str(self.agent)}
        return subprocess.run(
            ["sh", "-ec", script, "-", *names], cwd=self.repo, env=env, capture_output=True, check=True
        )


class Plait(Contender):
    name = "Plait"
    quiet_seconds = 0.4  # a host waits a little before it tidies
    retries = 0

    def __init__(self, folder):
        super().__init__(folder)
        self.machine = Machine(
            folder / folder.name, f"[harnesses.instant]\ncommand = [{json.dumps(str(self.agent))}]\n"
        )
        self.project = None

    def start(self):
        self.machine("up", "--name", self.machine.name)

    def link(self):
        self.machine.cwd = self.repo
        self.project = self.machine.json("link")["id"]

    def stop(self):
        self.machine.close()

    def servers(self):
        roles = ["host"] if self.machine.home.joined else ["host", "coordinator"]
        return [psutil.Process(self.machine.pid(role)) for role in roles]

    def request(self, writers):
        return self.run(_team(writers))

    def run(self, agents):
        client, left = self.machine.api, {each["name"] for each in agents}
        id = client.post("/api/works", {"project": self.project, "request": PROMPT, "team": {"agents": agents}})["id"]
        for batch in client.events(id):
            for event in batch:
                kind, data = event["kind"], event["data"]
                assert kind not in ("agent.failed", "result.conflict"), event
                if kind == "agent.finished" and data["name"] in left:
                    left.remove(data["name"])
                    completed = now()
                elif kind == "result.combined":
                    commit = data["commit"]
                elif kind == "work.combined":
                    return Done(self._store, commit, now() - completed, id)
        raise AssertionError("The events ended.")

    def command(self, writers):
        work = self.machine.run(*_team(writers), request=PROMPT)
        return Done(self._store, work["result"]["commit"], work=work["id"])

    def applied(self, writers):
        """Up to where the peers end, with the result in the checkout."""
        self.machine("apply", (done := self.request(writers)).work)
        return done

    def check(self, dones, writers):
        for done in dones:
            self._check(done, writers)
            agents = self.machine.work({"id": done.work})["agents"][:writers]
            assert all(each["confined"] for each in agents), "The agents were not confined, as they are by default."

    def tidy(self):
        """It tidies its copies by itself."""
        git(self.repo, "reset", "-q", "--hard", self.base)

    def prepared(self):
        if not self.project:
            return True
        spares, store = slots(self._copies, State.SPARE), Store(self._store)
        if not spares or any(slots(self._copies, state) for state in State if state != State.SPARE):
            return False
        return all(Worktree(store, slot / self.repo.name, slot / ".plait-host").settled for slot in spares)

    def spares_mb(self):
        return [disk_usage(slot) / 1e6 for slot in slots(self._copies, State.SPARE)]

    @property
    def _store(self):
        return self.machine.home.host.store(self.project)

    @property
    def _copies(self):
        return self.machine.home.host.copies(self.project)


def _team(writers):
    return [agent(f"writer{number}", PROMPT) for number in range(writers)]
