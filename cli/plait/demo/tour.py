"""The demo's steps. Each runs the real command, in homes and a project that are deleted afterwards."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import click

from plait.commands import options
from plait.output import interactive, say, show
from plait_integration.git import Git
from plait_proto.errors import PlaitError

_HERE = Path(__file__).parent
_SAMPLE = 'def handle(user):\n    return 200, f"hello, {user}"\n'


@dataclass(frozen=True)
class Machine:
    folder: Path

    @property
    def project(self) -> Path:
        return self.folder / "shop"

    def plait(self, *arguments: str, expect: int | None = 0, shown: str | None = None, quiet: bool = False) -> str:
        if shown or not quiet:
            say(f"\n{self.folder.name}$ plait {shown or shlex.join(arguments)}")
        # A home of its own keeps the demo from finding, or touching, any account of the user's.
        env = {name: value for name, value in os.environ.items() if name in ("PATH", "TERM", "LANG", "TMPDIR")}
        done = subprocess.run(
            [sys.executable, "-P", "-m", "plait", *arguments],
            cwd=self.project,
            env=env | {"HOME": str(self.folder), "PLAIT_HOME": str(self.folder / "plait")},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if quiet else None,
            encoding="utf-8",
        )
        if not quiet:
            say(done.stdout.rstrip())
        if expect not in (None, done.returncode):
            raise PlaitError(f"`plait {arguments[0]}` exited with {done.returncode}, not {expect}.", done.stderr or "")
        return done.stdout


@click.command
@options.as_json
def demo(as_json: bool) -> None:
    """See the whole flow on a sample project, with scripted agents. It needs no account."""
    with tempfile.TemporaryDirectory(prefix="plait-demo-") as folder:
        alpha, beta = _machines(Path(folder))
        try:
            work = _tour(alpha, beta)
        finally:
            for machine in (beta, alpha):
                machine.plait("down", quiet=True, expect=None)
    show(as_json, work, '\nThat was all of it. In a repository of your own, try: plait run "Add rate limiting"')


def _tour(alpha: Machine, beta: Machine) -> object:
    say("Plait's demo. The agents are scripted: no model runs. The coordinator, both hosts and git are real.")
    _step("1. Two hosts, alpha and beta, each with its own home and its own checkout.", pause=False)
    alpha.plait("up", "--name", "alpha")
    code = json.loads(alpha.plait("host", "invite", "--json", quiet=True, shown="host invite"))["code"]
    beta.plait("host", "join", code, "--name", "beta", shown="host join CODE --name beta")
    beta.plait("link")
    _step("2. One request as four agents. tests runs on beta, from limiter's sealed checkpoint.")
    alpha.plait("run", "Add rate limiting", "--team", "../team.toml", "--harness", "scripted", "--yes", expect=3)
    _step("3. Two writers changed the same lines, so integration stopped. Send one back to redo its change.")
    alpha.plait("resolve", "--redo", "logging")
    _step("4. Look at the combined result, and bring it in.")
    alpha.plait("diff")
    alpha.plait("apply")
    say("\nalpha$ python -m unittest")
    if subprocess.run([sys.executable, "-B", "-m", "unittest"], cwd=alpha.project).returncode:
        raise PlaitError("The sample project's test fails on the combined result.")
    _step(f"5. See it in the dashboard, which ends with the demo: {alpha.plait('sign-in', quiet=True).strip()}")
    return json.loads(alpha.plait("status", "--json", quiet=True))


def _step(title: str, pause: bool = True) -> None:
    say(f"\n== {title}")
    if pause and interactive():
        say("   Press Enter.")
        sys.stdin.readline()


def _machines(folder: Path) -> tuple[Machine, Machine]:
    alpha, beta = Machine(folder / "alpha"), Machine(folder / "beta")
    command = [sys.executable, str(_HERE / "scripted_agent.py"), "1.5" if interactive() else "0"]
    for machine in (alpha, beta):
        (machine.folder / "plait").mkdir(parents=True)
        config = f"[harnesses.scripted]\ncommand = {json.dumps(command, ensure_ascii=False)}\n"
        (machine.folder / "plait/config.toml").write_text(config, encoding="utf-8")
    (alpha.folder / "team.toml").write_bytes((_HERE / "team.toml").read_bytes())
    alpha.project.mkdir()
    (alpha.project / "shop.py").write_text(_SAMPLE)
    git = Git.isolated(alpha.project)
    git.run("init", "--initial-branch=main")
    git.run("add", "shop.py")
    git.run("-c", "user.name=Plait demo", "-c", "user.email=plait@localhost", "commit", "-m", "Greet users")
    git.run("clone", ".", beta.project)
    return alpha, beta
