"""The HTTP API and the hosts' listener, as another program sees them."""

import asyncio
import json
import re

import grpc
import httpx2
import pytest

from plait_host_agent.membership.enrolment import Enrolment
from plait_host_agent.membership.line import certify
from plait_proto.v1 import host_pb2 as pb
from plait_proto.v1.host_pb2_grpc import HostServiceStub
from plait_proto.wire import CLIENT_OPTIONS, Port
from tests.rig.machines import agent


@pytest.fixture
def api(alpha):
    up = alpha.json("up")
    with httpx2.Client(
        base_url=up["url"], headers={"Authorization": f"Bearer {up['token']}"}, trust_env=False, timeout=60
    ) as client:
        yield client


def routes(api):
    paths = api.get("/api/openapi.json").json()["paths"]
    return [(method, re.sub(r"\{\w+\}", "absent", path)) for path, methods in paths.items() for method in methods]


def events(response):
    return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


def test_every_route_needs_the_token_even_on_loopback(api):
    assert len(routes(api)) > 20
    for method, path in routes(api):
        for header in ("", "Bearer wrong", "Basic abc"):
            response = api.request(method, path, headers={"Authorization": header})
            assert (response.status_code, response.json()["error"]["kind"]) == (401, "unauthorized")


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"host": "\\ud800"}', b'{"\\ud800": 1}', b"[" * 100_000, b"\xff"])
def test_nonsense_gets_a_clear_error_from_every_route(api, body):
    for method, path in routes(api):
        if method != "get" and path not in ("/api/invitations", "/api/sign-in-links"):
            response = api.request(method, path, content=body, headers={"Content-Type": "application/json"})
            assert 400 <= response.status_code < 500, path
            assert response.json()["error"]["message"]


def test_a_body_past_the_limit_is_refused(api):
    assert "larger than 32 MiB" in api.post("/api/works", content=b" " * (33 << 20)).json()["error"]["message"]


def test_a_program_can_run_a_work_and_resume_its_events_from_a_cursor(alpha, api):
    body = {"project": alpha.json("link")["id"], "request": "x", "team": {"agents": [agent("a", "echo 1 > a")]}}
    created = [api.post("/api/works", json=body, headers={"Idempotency-Key": str(alpha.cwd)}) for _ in range(2)]
    id = created[0].json()["id"]
    assert (created[0].status_code, created[1].json()["id"]) == (201, id)

    with api.stream("GET", "/api/events/live", params={"work": id}) as response:
        seen = [next(events(response))]
    with api.stream(
        "GET", "/api/events/live", params={"work": id}, headers={"Last-Event-ID": str(seen[0]["cursor"])}
    ) as response:
        for event in events(response):
            seen.append(event)
            if event["kind"] == "work.combined":
                break

    assert seen == api.get("/api/events", params={"work": id}).json()
    assert seen[0]["kind"] == "work.created"
    assert "+1" in api.get(f"/api/works/{id}/diff").text
    assert api.delete(f"/api/works/{id}").json()["error"]["kind"] == "needs_person"


def test_the_hosts_listener_takes_no_call_without_a_certificate(alpha):
    host = Enrolment.load(alpha.home.host)

    direct = [*CLIENT_OPTIONS, ("grpc.enable_http_proxy", 0)]

    def download(*identity):
        credentials = grpc.ssl_channel_credentials(host.authority.encode(), *identity)
        with (
            grpc.secure_channel(f"127.0.0.1:{host.port + Port.HOSTS}", credentials, direct) as channel,
            pytest.raises(grpc.RpcError) as error,
        ):
            list(HostServiceStub(channel).Download(pb.DownloadRequest(work_id="absent", transfer_id="../plait.db")))
        return error.value.code()

    assert download() == grpc.StatusCode.UNAVAILABLE
    assert download(*asyncio.run(certify(host))) == grpc.StatusCode.NOT_FOUND
