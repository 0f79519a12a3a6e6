"""Probes, metrics, logs, limits and shutdown."""

import asyncio
import json
import logging
import socket
import threading
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from types import SimpleNamespace

import httpx2
import pytest
import structlog

from plait import client
from plait_coordinator.rules.model.team import Role
from plait_coordinator.settings import Settings
from plait_coordinator.store.database import DatabaseAway
from plait_coordinator.team.access import found_team, issue
from plait_proto.errors import PlaitError
from plait_proto.wire import fingerprint
from plait_web.operating import front, limits, logs
from plait_web.operating.rechecks import Rechecks
from plait_web.server import serve
from tests.rig.machines import agent, eventually


@pytest.fixture
async def served(tmp_path):
    """A coordinator in this process. `ours` is the operator's client, and `theirs` another team's admin's."""
    started, stop = asyncio.get_running_loop().create_future(), asyncio.Event()
    serving = asyncio.create_task(serve(tmp_path, Settings.load(tmp_path), started.set_result, stop))
    core = await started
    token = core.access.new_token()
    with core.state.transaction() as transaction:
        secret, other = issue(transaction, "token", found_team(transaction, "other", "other"), timedelta(hours=1))

    def connect(token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx2.AsyncClient(base_url=core.settings.url, headers=headers, timeout=30, trust_env=False)

    async with connect(token) as ours, connect(other) as theirs, connect("") as nobody:
        yield SimpleNamespace(
            core=core, ours=ours, theirs=theirs, nobody=nobody, token=token, other=other, secret=secret
        )
    stop.set()
    await serving


@asynccontextmanager
async def following(caller):
    async with caller.stream("GET", "/api/events/live") as reply:
        await anext(chunks := reply.aiter_bytes())
        yield chunks


async def test_probes_need_no_token_and_no_known_name_and_follow_the_database(served, monkeypatch):
    async def probes():
        replies = [await served.nobody.get(path, headers={"Host": "pod.invalid"}) for path in ("/healthz", "/readyz")]
        return [(reply.status_code, reply.text) for reply in replies]

    def away():
        raise OSError("postgresql://secret")

    assert await probes() == [(200, "ok\n")] * 2
    monkeypatch.setattr(front, "READY_SECONDS", 0.1)
    thaw = threading.Event()
    for fault in (away, thaw.wait):
        with monkeypatch.context() as patch:
            patch.setattr(served.core.state, "reading", fault)
            assert await probes() == [(200, "ok\n"), (503, "not ready\n")]
    thaw.set()


async def test_a_scrape_without_a_database_is_a_503(served, monkeypatch):
    def away(_team=None):
        raise DatabaseAway("gone")

    monkeypatch.setattr(served.core.state.database, "reading", away)
    assert (await served.ours.get("/metrics")).status_code == 503


async def test_metrics_are_for_the_operator_and_name_nothing(served):
    assert [(await each.get("/metrics")).status_code for each in (served.nobody, served.theirs)] == [401, 403]
    for path in ("/api/works/w0123456789?canary", "/api/canary", "/api/agents/w0123456789-canary/diff"):
        await served.ours.get(path)
    async with following(served.theirs):
        text = (await served.ours.get("/metrics", headers={"Host": "pod.invalid"})).text
    assert set(text.splitlines()) >= {
        'plait_request_seconds_count{method="GET",route="/api/works/{work}",status="404"} 1.0',
        'plait_request_seconds_count{method="GET",route="/api/agents/{agent}/diff",status="404"} 1.0',
        'plait_request_seconds_count{method="GET",route="other",status="404"} 1.0',
        'plait_hosts{presence="online"} 0.0',
        "plait_open_streams 1.0",
        "plait_ledger_cursor 4.0",
    }
    assert "canary" not in text and "w0123456789" not in text


def test_a_logged_failure_says_where_it_was_and_quotes_nothing():
    logs.adopt_libraries()
    secret = "canary"
    with structlog.testing.capture_logs([logs.TRACES]) as lines:
        try:
            raise ExceptionGroup(secret, [KeyError(secret)])
        except ExceptionGroup:
            logging.getLogger("uvicorn.error").exception("Failed at %s\n", f"/?ticket={secret}")
            logging.getLogger("grpc._server").exception(f"Exception calling application: {secret}")
            logging.getLogger("asyncio").exception(f"Task exception was never retrieved\nfuture {secret}")
            structlog.get_logger().exception("a timer failed")
    assert ["KeyError" in line["exception"] and __file__ in line["exception"] for line in lines] == [True] * 4
    assert secret not in json.dumps(lines)


def test_real_use_is_never_refused_and_a_flood_is_held_to_the_rate():
    now = 0
    counted, scope = limits.Limits(lambda: now), {"member": SimpleNamespace(id="m")}
    for _ in range(8 * 50 * 60):
        now += 1 / (8 * 50)
        assert not counted.refusal(scope)
    now += 1
    assert sum(not counted.refusal(scope) for _ in range(2500)) == pytest.approx(2000, abs=1)
    now += 1
    assert sum(not counted.refusal(scope) for _ in range(1000)) == pytest.approx(500, abs=1)


def test_an_ipv6_network_is_one_address_and_mapped_addresses_are_not(monkeypatch):
    monkeypatch.setattr(limits, "OF_AN_ADDRESS", limits.Rate(1, 1))
    counted = limits.Limits(lambda: 0)
    addresses = "2001:db8::1", "2001:db8::2", "::ffff:192.0.2.1", "::ffff:192.0.2.2", "192.0.2.1"
    assert [bool(counted.refusal({"client": (each, 1)})) for each in addresses] == [False, True, False, False, True]


async def test_a_flood_is_refused_and_nobody_else_is(served, monkeypatch):
    for name in ("OF_A_MEMBER", "OF_AN_ADDRESS"):
        monkeypatch.setattr(limits, name, limits.Rate(0.01, 2))
    for caller, status in ((served.nobody, 401), (served.theirs, 200), (served.ours, 200)):
        replies = [await caller.get("/api/me") for _ in range(3)]
        assert [reply.status_code for reply in replies] == [status, status, 429]
        assert int(replies[2].headers["retry-after"]) > 0 and replies[2].json()["error"]["kind"] == "refused"
    assert (await served.nobody.get("/readyz")).status_code == 200


async def test_the_client_waits_for_a_place_among_its_members_streams_but_not_for_ever(served, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STREAMS", 1)
    api, pauses = client.Client(served.core.settings.url, served.token), []
    monkeypatch.setattr(client, "time", SimpleNamespace(sleep=pauses.append))
    async with following(served.ours), following(served.theirs):
        with pytest.raises(PlaitError, match="1 streams open"):
            await asyncio.to_thread(next, api.events())
        assert pauses == [5] * 6
        assert (await served.ours.get("/api/me")).status_code == 200
    monkeypatch.setattr(client, "time", SimpleNamespace(sleep=lambda _: threading.Event().wait(0.2)))
    assert await asyncio.to_thread(next, api.events())


@contextmanager
def dialled(url, token, request, more=""):
    with socket.socket() as line:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        line.settimeout(30)
        line.connect(("127.0.0.1", httpx2.URL(url).port))
        line.sendall(f"{request} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n{more}\r\n".encode())
        yield line


async def test_a_reader_that_stalls_holds_back_only_itself(served):
    operator, received = served.core.access.member(served.token), b""
    with dialled(served.core.settings.url, served.token, "GET /api/events/live"):
        async with following(served.ours) as chunks:
            for number in range(12):  # more than the sockets between them hold
                with served.core.state.transaction(Role.ADMIN) as transaction:
                    transaction.record("filler", operator, text="x" * (1 << 20), last=f"end-{number}")
                while f"end-{number}".encode() not in received:
                    received = received[-20:] + await anext(chunks)


async def test_streams_share_a_read_which_sees_expiry_and_revocation_at_once(served, monkeypatch):
    state, reads = served.core.state, []
    rechecks, reading = Rechecks(state), state.reading
    digests = [fingerprint(token.encode()) for token in (served.token, served.other)]
    holders = [served.core.access.holder(digest, "token") for digest in digests]
    monkeypatch.setattr(
        rechecks, "_state", SimpleNamespace(reading=lambda: reads.append(1) or reading(), clock=state.clock)
    )
    assert await asyncio.gather(*map(rechecks.holder, digests * 100)) == holders * 100
    assert len(reads) == 1
    rechecks._state.clock = lambda: state.clock() + timedelta(hours=2)
    assert await asyncio.gather(*map(rechecks.holder, digests)) == [holders[0], None]
    async with following(served.theirs) as chunks:
        await served.theirs.delete(f"/api/tokens/{served.secret.id}")
        with pytest.raises(httpx2.RemoteProtocolError):
            await anext(chunks)


def test_at_sigterm_it_turns_unready_finishes_requests_and_ends_streams(machine, gate):
    alpha, held = machine("alpha"), gate()
    alpha.env["PLAIT_DRAIN_SECONDS"] = "1"
    with alpha.serving() as process:
        alpha.project()
        work = alpha.start(agent("a", f"echo begun; {held}"))
        held.reached()
        url, token, body = alpha.api.url, alpha.home.sign_in.token, b'{"name": "late"}'
        events, transcript = (
            alpha.api.events(),
            alpha.api.stream(f"/api/agents/{work['agents'][0]['id']}/transcript", follow=True),
        )
        next(events), next(transcript)
        headers = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
        with dialled(url, token, "POST /api/tokens", headers) as line, dialled(url, token, "nonsense"):
            with httpx2.Client(base_url=url, trust_env=False) as web:
                metrics = web.get("/metrics", headers={"Authorization": f"Bearer {token}"}).text
                assert (
                    'plait_hosts{presence="online"} 1.0' in metrics and 'plait_works{status="running"} 1.0' in metrics
                )
                process.terminate()
                eventually(lambda: web.get("/readyz").status_code == 503)
            with pytest.raises(PlaitError, match="has shut down"):
                list(events)
            with pytest.raises(PlaitError, match="cut short"):
                list(transcript)
            line.sendall(body)
            assert line.recv(100).startswith(b"HTTP/1.1 201")
        output = process.communicate(timeout=30)[0].decode()
    assert process.returncode == 0 and "Traceback" not in output, output
    logged = [json.loads(line) for line in output.splitlines() if "Invalid HTTP" in line]
    assert [(line["level"], line["logger"]) for line in logged] == [("warning", "uvicorn.error")]
