"""Prepare a headless host for `plait host run`: join, clone, link and consent. It can be run at every start.

It ends before the host starts, so that agents never run beside the secret that it reads.
"""

import argparse
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from plait.client import Client, Json, SignedOut
from plait.daemons import Daemon, machine_name
from plait.home import Home, SignIn
from plait_host_agent.membership.enrolment import Enrolment
from plait_proto.dialling import is_loopback
from plait_proto.errors import PlaitError, invalid, refused
from plait_proto.files import read_state


def plait(*arguments: str, cwd: Path | None = None) -> None:
    subprocess.run([sys.executable, "-P", "-m", "plait", *arguments], cwd=cwd, check=True)


def join(secret: Path) -> None:
    hint = "Give the sign-in.json of a home that has joined as the pool's member."
    if not (member := read_state(secret, SignIn, hint)):
        raise invalid(f"There is no {secret}.", hint)
    url = urlsplit(member.url)
    if url.scheme != "https" and not is_loopback(url.hostname or ""):
        raise invalid(f"The token would go to {member.url} without TLS.", hint)
    code = Client(member.url, member.token, member.authority).post("/api/invitations")["code"]
    # Other hosts pin a name to its key, so a machine that replaces another must not have that one's name.
    name = f"{machine_name()[:25]}-{secrets.token_hex(3)}"
    plait("host", "join", code, "--name", name, "--via", url.netloc)


def clone(source: str, checkout: Path) -> None:
    checkout.parent.mkdir(parents=True, exist_ok=True)
    # Renamed when whole, so that a clone that was cut short is never taken for a checkout.
    with tempfile.TemporaryDirectory(dir=checkout.parent) as folder:
        subprocess.run(["git", "clone", "--quiet", "--", source, whole := Path(folder, "clone")], check=True)
        whole.rename(checkout)


@contextmanager
def drained(api: Client, host: Json, home: Home) -> Iterator[None]:
    """Linking and consent need the host to run for a moment. An agent that it took then would fail when it stops."""
    path = f"/api/hosts/{host['id']}/draining"
    ours = home.path / "drained-by-enrol"  # tells a run that was cut short from an operator's drain
    if not host["draining"]:
        ours.touch()
        api.call("PUT", path)
    try:
        yield
    finally:
        Daemon(home, "host").stop()
    if ours.exists():
        api.call("DELETE", path)
        ours.unlink()


def consent(api: Client, host: Json, members: list[str], everyone: bool, unconfined: bool) -> None:
    """Afterwards the host has these standing rules and no others."""
    before = host["offer"]["consent"]
    names = {member["id"]: member["name"] for member in api.get("/api/members")}
    had = [{"unconfined": True}] * before["unconfined"]
    for grant in before["grants"]:
        if not grant["work"] and grant["member"] in ("", *names):
            whom = {"member": names[grant["member"]]} if grant["member"] else {"everyone": True}
            had.append(whom | ({"project": grant["project"]} if grant["project"] else {}))
    wanted = [{"member": name} for name in members] + [{"everyone": True}] * everyone
    wanted += [{"unconfined": True}] * unconfined
    for rules, others, agree in (had, wanted, False), (wanted, had, True):
        for rule in rules:
            if rule not in others:
                api.post(f"/api/hosts/{host['id']}/consent", {**rule, "agree": agree})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sign-in", type=Path, required=True, metavar="FILE", help="Read only in order to join.")
    parser.add_argument("--clone", type=str.strip, required=True, metavar="URL", help="The project's repository.")
    parser.add_argument("--into", type=Path, required=True, metavar="FOLDER", help="Outside PLAIT_HOME.")
    whom = parser.add_mutually_exclusive_group(required=True)
    whom.add_argument("--member", action="append", default=[], metavar="NAME", help="Take this member's work.")
    whom.add_argument("--everyone", action="store_true", help="Take the whole team's work.")
    parser.add_argument("--unconfined", action="store_true", help="Even where this host cannot confine.")
    given, home = parser.parse_args(), Home.locate()
    if Daemon(home, "host").state() is not None:
        raise refused("This home's host is running.", "Stop it first.")
    if not given.into.exists():
        clone(given.clone, given.into.absolute())
    if not home.host.enrolment.exists():
        join(given.sign_in)
    own, enrolment = home.sign_in, Enrolment.load(home.host)
    assert own and enrolment
    api = Client(own.url, own.token, own.authority)

    def listed() -> Json:
        return next(host for host in api.get("/api/hosts") if host["id"] == enrolment.id)

    with drained(api, listed(), home):
        plait("link", cwd=given.into)
        consent(api, listed(), given.member, given.everyone, given.unconfined)


if __name__ == "__main__":
    try:
        main()
    except SignedOut:
        sys.exit("error: The secret's token or this host is revoked. Renew the secret, or delete this host's home.")
    except PlaitError as error:
        sys.exit(f"error: {error.message} {error.hint}")
    except OSError as error:
        sys.exit(f"error: {error}")
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)  # it has said why, and its arguments can hold a secret
