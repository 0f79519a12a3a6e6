"""Rooms: ask, rooms and room."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from plait import answers, attaching, screens
from plait.client import Json
from plait.commands import options
from plait.context import UNLINKED, Context, segment
from plait.following import at_rest, exit_status
from plait.output import exact, headline, indented, local_time, say, show, table
from plait_host_agent.membership import links
from plait_proto.errors import Kind, PlaitError, invalid

_DEFAULT, _WORK = "main", "w[0-9a-f]{10}"
_room = click.option("--room", default=_DEFAULT, metavar="NAME", help="Its name or its id. Default: the project's.")
_version = click.option("--version", type=click.IntRange(0), help="Default: the latest.")


@click.command
@click.argument("text")
@_room
@click.option("--edit", is_flag=True, help="Keep their changes to files. Otherwise they only talk.")
@click.option("--rivals", is_flag=True, help="They compete, and only the one that you choose counts.")
@attaching.option
@options.settings
@options.persona
@options.detach
@options.as_json
def ask(
    text: str,
    room: str,
    edit: bool,
    rivals: bool,
    attach: tuple[Path, ...],
    detach: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Put a message to agents: @name is a persona or a harness, @all is everyone. It needs no repository."""
    body: Json = {"text": text, "edit": edit, "rivals": rivals, "settings": options.given(settings)}
    project, found = _sought(context := Context(host=True), room, link=True)
    body["attachments"], host = attaching.upload(context.client, project, attach), _here(context, project)
    if found:
        work = context.client.post(f"/api/rooms/{found['id']}/rounds", body, host=host)
    else:
        work = found = _open(context, project, room, message=body)
    _answered(context, work, found, detach, as_json)


@click.command
@options.as_json
def rooms(as_json: bool) -> None:
    """List this project's rooms. Outside a repository, all of them."""
    context = Context()
    found = context.client.get("/api/rooms", project=context.project())
    rows = [
        (
            w["room"]["name"],
            w["id"],
            w["status"],
            local_time(w["round"]["at"]),
            _seats(w),
            headline(w["round"]["text"] or "", 50),
        )
        for w in found
    ]
    text = table(("ROOM", "ID", "STATUS", "AT", "PARTICIPANTS", "LAST MESSAGE"), rows)
    show(as_json, found, text if found else 'No rooms. Open one with `plait ask "@all ..."`.')


@click.group("room")
def room_commands() -> None:
    """A room's history, participants and files. Its id serves as WORK in every other command."""


@room_commands.command("show")
@_room
@click.option("--before", type=click.IntRange(1), metavar="ROUND", help="Default: up to the latest.")
@click.option("--limit", type=click.IntRange(1, 50), default=10, help="How many rounds.")
@options.as_json
def show_room(room: str, before: int | None, limit: int, as_json: bool) -> None:
    """Show its last rounds."""
    work = _find(context := Context(), room)
    rounds = context.client.get(f"/api/works/{work['id']}/rounds", before=before, limit=limit)
    parts = [f"Round {r['number']}, {r['by']}:\n{indented(r['text'])}\n\n{answers.heard(r)}".strip() for r in rounds]
    show(
        as_json, rounds, "\n\n".join([f"Room {work['room']['name']} ({work['id']}): {_seats(work) or 'empty'}", *parts])
    )


@room_commands.command
@click.argument("name")
@_room
@options.settings
@options.persona
@options.as_json
def add(name: str, room: str, as_json: bool, **settings: Any) -> None:
    """Add a persona, a harness, or a name of your own with --harness. Or change a participant's settings."""
    project, found = _sought(context := Context(host=True), room, link=True)
    if found:
        work = context.client.call("PUT", _seat(found, name), options.given(settings))
    else:
        work = _open(context, project, room, participants={name.lstrip("@").strip(): options.given(settings)})
    show(as_json, work, f"In the room: {_seats(work)}")


@room_commands.command
@click.argument("name")
@_room
@options.as_json
def remove(name: str, room: str, as_json: bool) -> None:
    """Remove a participant. Its answers stay."""
    context = Context()
    work = context.client.call("DELETE", _seat(_find(context, room), name))
    show(as_json, work, f"In the room: {_seats(work) or 'nobody'}")


@room_commands.command(context_settings={"token_normalize_func": lambda word: word.replace("_", "-")})
@click.argument("how", type=click.Choice(["fixed", "fallback", "fan-out", "none"], case_sensitive=False))
@click.argument("names", nargs=-1)
@_room
@options.as_json
def route(how: str, names: tuple[str, ...], room: str, as_json: bool) -> None:
    """Say who answers when nobody is named: the first, the first that can, or all."""
    if how != "none" and not names:
        raise invalid("Say who answers.", f"Name personas or harnesses, as in `plait room route {how} claude`.")
    rule = None if how == "none" else {"how": how, "agents": [name.lstrip("@") for name in names]}
    project, found = _sought(context := Context(host=True), room, link=True)
    if found:
        work = context.client.call("PUT", f"/api/rooms/{found['id']}/routing", {"routing": rule})
    else:
        work = _open(context, project, room, routing=rule)
    show(as_json, work, "Saved.")


@room_commands.command
@options.agent
@_room
@click.option("--undo", is_flag=True)
@options.as_json
def drop(agent: str, room: str, undo: bool, as_json: bool) -> None:
    """Keep an answer from later rounds. In the latest round, its changes go too."""
    context = Context()
    if not re.match(rf"{_WORK}[-/]", agent):  # the room need not be the newest work
        agent = f"{_find(context, room)['id']}/{agent.lstrip('@')}"
    work = context.client.call("DELETE" if undo else "PUT", f"/api/agents/{context.agent(agent)['id']}/dropped")
    show(as_json, work, f"Later rounds {'hear' if undo else 'do not hear'} it.")


@room_commands.command
@click.argument("id")
@click.option("--decline", is_flag=True)
@options.detach
@options.as_json
def send(id: str, decline: bool, detach: bool, as_json: bool) -> None:
    """As the driver, send a teammate's message to the agents, or decline it."""
    context = Context()
    work = context.work(id.partition("-")[0])
    path = f"/api/rooms/{work['id']}/suggestions/{segment(id)}"
    if decline:
        return show(as_json, context.client.call("DELETE", path), "Declined.")
    return _answered(context, context.client.post(path, host=_here(context, work["project"])), work, detach, as_json)


@room_commands.command
@_room
@options.as_json
def versions(room: str, as_json: bool) -> None:
    """List the versions of its files."""
    context = Context()
    found = context.client.get(f"/api/rooms/{_find(context, room)['id']}/versions")
    rows = [(v["number"], v["round"] or None, local_time(v["at"]), v["commit"][:12], ", ".join(v["by"])) for v in found]
    show(as_json, found, table(("VERSION", "ROUND", "AT", "COMMIT", "BY"), rows))


@room_commands.command
@click.argument("path", required=False)
@_room
@_version
@options.as_json
def files(path: str | None, room: str, version: int | None, as_json: bool) -> None:
    """List a version's files, or print one."""
    context = Context()
    at = f"/api/rooms/{_find(context, room)['id']}"
    if path:
        exact(context.client.stream(f"{at}/file", path=path, version=version), as_json, "text")
    else:
        found = context.client.get(f"{at}/files", version=version)
        show(as_json, found, table(("PATH", "BYTES"), ((each["path"], each["size"]) for each in found)))


@room_commands.command
@click.argument("old", type=click.IntRange(0))
@click.argument("new", type=click.IntRange(0), required=False)
@_room
@options.as_json
def diff(old: int, new: int | None, room: str, as_json: bool) -> None:
    """Show what changed from one version to another, by default the latest."""
    context = Context()
    exact(context.client.stream(f"/api/rooms/{_find(context, room)['id']}/diff", old=old, new=new), as_json, "diff")


@room_commands.command
@click.argument("version", type=click.IntRange(0))
@_room
@options.as_json
def restore(version: int, room: str, as_json: bool) -> None:
    """Go on from a version's files. Later versions stay; a round that could not be combined is given up."""
    context = Context()
    work = context.client.post(f"/api/rooms/{_find(context, room)['id']}/versions", {"version": version})
    show(as_json, work, f"The files are those of version {version}.")


@room_commands.command
@_room
@options.as_json
def draft(room: str, as_json: bool) -> None:
    """Make a draft whose request is the last round, with its answers."""
    context = Context()
    made = context.client.post(f"/api/rooms/{_find(context, room)['id']}/draft")
    show(as_json, made, f"Saved. Run it with `plait run --draft {made['id']}`, or `plait plan --draft {made['id']}`.")


def _open(context: Context, project: str, name: str, **first: Json | None) -> Json:
    """With what is first done in it, so that bad input creates nothing."""
    return dict(context.client.post("/api/rooms", {"name": name, "project": project, "host": context.host.id, **first}))


def _here(context: Context, project: str) -> str | None:
    """This host, with the checkout at hand as the one that the room follows, if that is of the room's project."""
    if context.project() != project or not context.link:
        return None
    links.use(context.home.host, context.link)
    return context.host.id


def _say_where(context: Context, work: Json, before: Json) -> None:
    if work["base"] != before["base"]:
        say(f"The room now sees the checkout at {work['base'][:12]}.")
    elif context.project() == work["project"] and context.checkout.head() != work["base"]:
        say(
            f"The room's files are built on {work['base'][:12]}, where your checkout no longer is. To bring in its "
            f"remote's commits: plait update {work['id']}\nTo put the room's changes aside and follow the checkout: "
            f"plait room restore 0 --room {work['room']['name']}"
        )


def _find(context: Context, name: str) -> Json:
    if found := _sought(context, name)[1]:
        return found
    raise PlaitError(f"There is no room {name[:80]!r} here.", "List them with `plait rooms`.", Kind.NOT_FOUND)


def _sought(context: Context, name: str, link: bool = False) -> tuple[str, Json | None]:
    """The project that has the room or would have it, and the room."""
    if re.fullmatch(_WORK, name):
        with suppress(PlaitError):
            if (work := context.work(name))["room"]:
                return work["project"], work
    project = context.project()
    if link and project is not None and not context.link:
        project = context.make_link()["id"]
    if project is None:  # those of this machine that have no repository
        project = context.client.post(f"/api/hosts/{context.host.id}/scratch")["id"]
    found = context.client.get("/api/rooms", project=project, name=name) if project != UNLINKED else []
    return project, next(iter(found), None)


def _answered(context: Context, work: Json, before: Json, detach: bool, as_json: bool) -> None:
    if len(work["room"]["suggestions"]) > len(before["room"]["suggestions"]):
        show(as_json, work | {"answers": []}, f"It waits for {work['driver']}, who drives this room.")
        raise SystemExit(3)
    _say_where(context, work, before)
    if detach:
        return show(as_json, work, f"Asked. Follow it with `plait wait {work['id']}`.")
    number, work = work["round"]["number"], at_rest(context.client, work["id"])
    (round,) = context.client.get(f"/api/works/{work['id']}/rounds", before=number + 1, limit=1)
    said = [
        {"agent": a["name"], "id": a["id"], "status": a["status"], "text": a["report"]} for a in answers.speakers(round)
    ]
    show(as_json, work | {"answers": said, "version": round["version"]}, answers.heard(round))
    if status := exit_status(work):
        say(f"\n{screens.status(work)}")
    raise SystemExit(status)


def _seat(work: Json, name: str) -> str:
    return f"/api/rooms/{work['id']}/participants/{segment(name.lstrip('@'))}"


def _seats(work: Json) -> str:
    return " ".join(f"@{each['name']}" for each in work["room"]["participants"])
