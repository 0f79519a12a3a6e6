"""Joining another home's coordinator, and following one that has moved."""

import ssl
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from plait.daemons import Daemon
from plait.home import Home, SignIn
from plait_host_agent.membership.enrolment import Enrolment
from plait_proto.errors import PlaitError, invalid, refused
from plait_proto.wire import JoinCode, Port, fingerprint


def join(home: Home, text: str, name: str, via: str | None, agree: Callable[[Path], None]) -> Enrolment:
    """`agree` is asked before a home that is in use has anything moved to the folder that it is given."""
    from plait_host_agent.membership import joining

    with joining.step("reading the code"):
        code = JoinCode.parse(text)
    try:
        found = joining.find(*_place(via, code.address, code.port - Port.ENROLMENT), code.authority)
    except PlaitError as error:
        if code.loopback and not via:
            error.hint += (
                " The code holds a loopback address, so it works only on the coordinator's own machine. From another,"
                " use a tunnel and --via, or ask for a code made after `plait up --address NAME`."
            )
        raise
    before = home.sign_in
    same = before and before.authority == found.authority
    if same and (host := Enrolment.load(home.host)):
        _require_revoked(replace(host, address=found.address, port=found.port))
    # The coordinator's own machine only gets a new host.
    own = same and not home.joined
    aside = home.path / time.strftime("before-%Y%m%d-%H%M%S")
    if before:
        agree(aside)
    enrolment, token = joining.enrol(found, code.secret, name)
    if before:
        Daemon(home, "host").stop()
        if not own:
            Daemon(home, "coordinator").stop()
        aside.mkdir()
        for path in filter(Path.exists, [home.host.root, *([] if own else [home.coordinator, home.sign_in_file])]):
            path.rename(aside / path.name)
    if not own:
        home.save(SignIn(found.url, token, found.authority, joined=True))
    enrolment.save(home.host)
    return enrolment


def follow(home: Home, via: str | None) -> None:
    """Find a coordinator that is not this home's, where it was or at `via`, and keep what was found."""
    from plait_host_agent.membership import joining

    sign_in, host = home.sign_in, Enrolment.load(home.host)
    # With this home's own coordinator down, one that has its authority was restored from it.
    if not (sign_in and host and (sign_in.joined or Daemon(home, "coordinator").state() is None)):
        hint = "Did you mean --address? If this home's coordinator was restored elsewhere, first run `plait down`."
        raise invalid("--via is for a machine that has joined another's coordinator.", hint)
    expected = fingerprint(ssl.PEM_cert_to_DER_cert(host.authority))
    found = joining.find(*_place(via, host.address, host.port), expected)
    replace(host, address=found.address, port=found.port).save(home.host)
    home.save(replace(sign_in, url=found.url, joined=True))


def _place(via: str | None, address: str, port: int) -> tuple[str, int]:
    if via is None:
        return address, port
    try:
        parts = urlsplit(f"//{via}")
        if parts.hostname and parts.netloc == via and "@" not in via and parts.port not in (0, 65534, 65535):
            return parts.hostname, parts.port or port
    except ValueError:
        pass
    raise invalid(f"--via takes NAME or NAME:PORT, not {via!r}.", "PORT is the first of the coordinator's three.")


def _require_revoked(host: Enrolment) -> None:
    import asyncio

    from plait_host_agent.membership.line import Revoked, certify

    try:
        asyncio.run(certify(host))
    except Revoked:
        return
    hint = "If it has moved, run `plait up --via NAME:PORT`. To add a second host here, set PLAIT_HOME."
    raise refused("This home belongs to that coordinator already.", hint)
