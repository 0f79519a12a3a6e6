"""Taking over from an agent: open and attach."""

import fcntl
import getpass
import os
import shlex
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import click

from plait.client import Json
from plait.commands import options
from plait.context import Context
from plait.output import interactive, one_line, say, show
from plait_integration.git import Git
from plait_proto.errors import Kind, PlaitError, invalid, refused
from plait_proto.words import counted


@click.command("open")
@options.agent
@click.option("--editor", is_flag=True, help="Run $VISUAL or $EDITOR there, in place of a shell.")
@click.option("--path", is_flag=True, help="Only print the folder, as without a terminal. Finish with --done.")
@click.option("--done", is_flag=True, help="Checkpoint what you did there.")
@click.option("--abandon", is_flag=True, help="Go on without what was done there, from any host.")
@options.as_json
def open_copy(agent: str, editor: bool, path: bool, done: bool, abandon: bool, as_json: bool) -> None:
    """Pause an agent, and edit its copy. For the combined result, open `integration`."""
    if editor + path + done + abandon > 1:
        raise invalid("Choose one of --editor, --path, --done and --abandon.")
    context = Context(host=True)
    found = context.agent(agent)
    if abandon:
        work = context.client.call("DELETE", f"/api/agents/{found['id']}/open")
        return show(as_json, work, f"{found['name']} is no longer open. Edits in its folder were not checkpointed.")
    with _alone(context, found):
        if not done:
            _enter(context, found, editor, path, as_json)
        return _close(context, found, as_json)


def _enter(context: Context, agent: Json, editor: bool, path: bool, as_json: bool) -> None:
    from plait_host_agent.config import HarnessConfig
    from plait_host_agent.harnesses.environment import environment

    folder = _open(context, agent)["path"]
    if path or as_json or not interactive():
        finish = f"plait open {agent['work']}/{agent['name']} --done"
        show(as_json, {"path": folder, "command": finish}, folder)
        say(f"When you have finished there, run: {finish}")
        raise SystemExit(0 if path else 3)
    program = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    command = [*shlex.split(program), "."] if editor else [os.environ.get("SHELL", "/bin/sh")]
    _visit(context, agent, folder, command, environment(HarnessConfig()), None)


@click.command
@options.agent
@options.as_json
def attach(agent: str, as_json: bool) -> None:
    """Pause an agent, and talk to it in its own tool."""
    from plait_host_agent.equipment import Equipment
    from plait_host_agent.running.preparing import unpacked

    if not interactive():
        raise PlaitError("Attaching needs a terminal.", "Use `plait guide` from a script.", Kind.NEEDS_PERSON)
    context = Context(host=True)
    found = context.agent(agent)
    equipment = Equipment.load(context.home.host)
    if not (found["harness"] and equipment.harness(found["harness"]).abilities.attach):
        raise refused(f"{found['name']} has no conversation that its tool can open.", "Use `plait open` instead.")
    with _alone(context, found):
        opened, status = _open(context, found), 1
        held = opened["conversation"]
        if held and held["host"] == context.host.id:
            conversation = replace(unpacked(held["state"]), folder=opened["path"])
            command, env = equipment.harness(held["harness"]).attach(conversation)
            status = _visit(context, found, opened["path"], command, env, held["harness"])
        else:
            say(f"{found['name']} has no conversation on this host.")
        _close(context, found, as_json)
    raise SystemExit(bool(status))


@contextmanager
def _alone(context: Context, agent: Json) -> Iterator[None]:
    """Whoever finishes first would take the folder from under the other."""
    folder = context.home.host.work(agent["work"])
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{agent['id']}.visit").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise refused(f"{agent['name']} is open in another terminal.", "Exit there first.") from None
        yield


def _open(context: Context, agent: Json) -> Json:
    opened: Json = context.client.post(f"/api/agents/{agent['id']}/open", {"host": context.host.id})
    return opened


def _visit(
    context: Context, agent: Json, folder: str, command: Sequence[str], env: Mapping[str, str], harness: str | None
) -> int:
    """Confined, and without secrets, as the agent was: git's configuration in its copy can run commands."""
    import tempfile

    from plait_host_agent.confinement import temporary_folders
    from plait_host_agent.equipment import Equipment

    equipment = Equipment.load(context.home.host)
    (offer,) = (host["offer"] for host in context.client.get("/api/hosts") if host["id"] == context.host.id)
    unconfined = offer["unconfined"] or any(h["unconfined"] for h in offer["harnesses"] if h["name"] == harness)
    objects = context.home.host.store(context.work(agent["work"])["project"]) / "objects"
    say(f"You are in {folder}{'' if unconfined else ', confined as agents are'}. Exit when you have finished.")
    with tempfile.TemporaryDirectory(dir=temporary_folders(), ignore_cleanup_errors=True) as temp:
        sandbox = equipment.sandbox(
            equipment.harness(harness) if harness else None, [Path(folder), Path(temp)], [objects]
        )
        # Ctrl-C is for the program in front, and must not leave the edits unrecorded.
        before = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            wrapped = command if unconfined else sandbox.wrap(command, terminal=True)
            return subprocess.run(wrapped, cwd=folder, env={**env, "PWD": folder, "TMPDIR": temp}).returncode
        finally:
            signal.signal(signal.SIGINT, before)


def _close(context: Context, agent: Json, as_json: bool) -> None:
    named = Git.as_user(Path.cwd()).text("config", "--default=", "user.name")
    person = one_line(named.strip() or getpass.getuser(), 100)
    path = f"/api/agents/{agent['id']}"
    edited = context.client.post(f"{path}/open/done", {"host": context.host.id, "person": person})
    if not edited["files"]:
        text = "You changed nothing."
    elif edited["counted"]:
        text = f"Checkpointed your edits to {counted(edited['files'], 'file')}, as {person}."
    else:
        text = f"Your edits are no part of the work: {agent['name']} is a reader, or has moved on. Its folder is kept."
    if agent["name"] != "integration" and context.client.get(path)["status"] == "paused":
        text += f" To go on: plait resume {agent['work']}/{agent['name']}"
    show(as_json, edited, text)
