"""What the hosts can do, and what is wrong with this one: harnesses and doctor."""

import shutil
from collections.abc import Callable, Iterator

import click

from plait import daemons
from plait.client import Json
from plait.commands import options
from plait.context import Context
from plait.home import Home
from plait.output import show, table
from plait_integration.git import require_version
from plait_proto.errors import PlaitError

_LEAST_DISK = 2 << 30
Finding = tuple[str, str, str]  # what was checked; ok, note or fault; and what was found, with the fix


@click.command
@click.option("--models", is_flag=True, help="Also list each one's models.")
@options.as_json
def harnesses(models: bool, as_json: bool) -> None:
    """List each host's coding tools, with the fix for each fault. No tokens are spent."""
    hosts = Context(host=None if Home.locate().sign_in else True).client.get("/api/hosts", probe=True)
    found = [{"host": host["name"], **harness} for host in hosts for harness in host["offer"]["harnesses"]]
    rows = [
        (
            h["name"],
            h["host"],
            "yes",
            h["version"],
            "NO" if h["unconfined"] else "yes",
            len(h["models"]) or None,
            h["account"],
        )
        if h["ready"]
        else (h["name"], h["host"], "no", h["version"], None, None, None)
        for h in found
    ]
    lines = [f"{host['name']}: {host['offer']['problem']}" for host in hosts if host["offer"]["problem"]]
    lines += [f"{h['name']} on {h['host']}: {h['problem']}" for h in found if not h["ready"]]
    lines += dict.fromkeys(
        f"Unconfined on {h['host']}: {h['unconfined']}" for h in found if h["ready"] and h["unconfined"]
    )
    lines += [
        f"Models of {h['name']} on {h['host']}: {', '.join(h['models'])}" for h in found if models and h["models"]
    ]
    header = ("HARNESS", "HOST", "READY", "VERSION", "CONFINED", "MODELS", "BILLED TO")
    show(as_json, found, "\n".join([table(header, rows), "", *lines]).strip())


@click.command
@options.as_json
def doctor(as_json: bool) -> None:
    """Check this machine, and say how to fix each fault."""
    home = Home.locate()
    # A home that only serves or signs in is not made a host by being checked.
    context = Context(host=(hosting := home.host.enrolment.exists() or not home.sign_in))
    checks: dict[str, Callable[[Context], Iterator[Finding]]] = {"git": _git, "connection": _host, "disk": _disk}
    checks = checks if hosting else {"connection": _coordinator, "disk": _disk}
    findings: list[Finding] = []
    for name, check in checks.items():
        try:
            findings += check(context)
        except (PlaitError, OSError) as error:
            findings.append((name, "fault", str(error)))
    document = [{"check": check, "state": state, "detail": detail} for check, state, detail in findings]
    show(as_json, document, table(("CHECK", "STATE", "FOUND"), findings))
    raise SystemExit(any(state == "fault" for _, state, _ in findings))


def _git(_: Context) -> Iterator[Finding]:
    require_version()
    yield "git", "ok", shutil.which("git") or ""


def _coordinator(context: Context) -> Iterator[Finding]:
    yield "connection", "ok", f"{context.client.get('/api/me')['member']['name']} to {context.client.url}"
    yield "host", "note", "This home has no host, so no agents run here. `plait up` would make it one."


def _host(context: Context) -> Iterator[Finding]:
    daemons.await_connection(context.home, context.client)
    (host,) = (each for each in context.client.get("/api/hosts", probe=True) if each["id"] == context.host.id)
    offer = host["offer"]
    yield "connection", "ok", f"{host['name']} to {context.client.url}"
    yield "configuration", "fault" if offer["problem"] else "ok", offer["problem"] or str(context.home.config)
    if not offer["problem"]:
        yield "confinement", "note" if offer["unconfined"] else "ok", offer["unconfined"] or "Agents run confined."
        yield from (_harness(harness, bool(offer["unconfined"])) for harness in offer["harnesses"])
        if not any(harness["ready"] for harness in offer["harnesses"]):
            yield "harnesses", "fault", "None is ready. Set one of those up, or declare a command in config.toml."


def _harness(harness: Json, said: bool) -> Finding:
    if not harness["ready"]:
        # Nobody needs every tool. One that is installed or declared is meant to work.
        meant = harness["version"] or harness["protocol"] == "command"
        return harness["name"], "fault" if meant else "note", harness["problem"]
    if harness["unconfined"] and not said:
        return harness["name"], "note", harness["unconfined"]
    return harness["name"], "ok", ", ".join(filter(None, (harness["version"], harness["account"]))) or "ready"


def _disk(context: Context) -> Iterator[Finding]:
    free = shutil.disk_usage(context.home.path).free
    fix = " Free some, such as with `plait prune` and `plait discard`." if free < _LEAST_DISK else ""
    yield "disk", "fault" if fix else "ok", f"{free / 1e9:,.1f} GB free at {context.home.path}.{fix}"
