"""Two replicas on real PostgreSQL and Redis. The agents are scripted."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest
import redis
from cryptography.fernet import Fernet

from plait_coordinator.cluster.post import Post
from plait_proto.errors import Kind, PlaitError
from tests.e2e.test_previews import project, started, visitor
from tests.rig import faults, tools
from tests.rig.cluster import cluster, kill
from tests.rig.database import Redis, running
from tests.rig.machines import agent, eventually, named


@pytest.fixture(autouse=True)
def servers():
    tools.postgres(), tools.redis()


def test_work_events_code_and_previews_cross_replicas_and_outlast_redis_and_the_database(machine, gate):
    with cluster(machine) as parts, redis.from_url(parts.redis.url) as admin, admin.pubsub() as overheard:
        one, two = (replica.machine for replica in parts.replicas)
        alpha, beta = (
            parts.host(name, f"127.0.0.1:{at.port}") for name, at in zip(["alpha", "beta"], parts.replicas, strict=True)
        )
        source = project(alpha)
        alpha("link"), beta.clone(source)
        overheard.psubscribe("*")
        first = agent("a", "seq 200000 > big; echo canary > page; echo canary", host="alpha")
        work = beta.run(first, agent("b", "cp page copy", ["a"], host="beta"))

        assert "+canary" in one("diff", work["id"]).stdout == two("diff", work["id"]).stdout
        preview = started(two, work, host="alpha")
        with visitor(ticket := two.api.post(f"/api/previews/{preview['id']}/tickets")) as browser:
            assert "canary" in browser.get(ticket["url"].replace("/?", "/page?")).text
        passed = list(iter(lambda: overheard.get_message(timeout=0.05), None))
        assert len(passed) > 10 and "canary" not in repr(passed) and admin.dbsize() == 0

        work = alpha.start(
            agent("a", f"echo early; {(hold := gate())}; echo 1 > a", host="alpha"),
            agent("b", "cp a b", ["a"], host="alpha"),
        )
        hold.reached()
        with closing(two.api.stream(f"/api/agents/{named(work, 'a')['id']}/transcript", follow=True)) as transcript:
            assert any(b"early" in chunk for chunk in transcript)
            kill(parts.redis)
            with pytest.raises(PlaitError, match="cut short"):
                list(transcript)
        kill(parts.postgres)
        with pytest.raises(PlaitError, match="cannot use its database") as refusal:
            one.work(work)
        assert refusal.value.kind is Kind.UNAVAILABLE
        hold.open()
        parts.postgres.start()

        two.until(work, "b", status="finished")
        parts.redis.start()
        assert [each["attempt"] for each in two.json("wait", work["id"], timeout=60)["agents"][:2]] == [1, 1]
        eventually(lambda: two("diff", work["id"], expect=None).returncode == 0)


async def test_a_replica_stops_even_while_it_is_writing_to_redis():
    with running(Redis, tools.redis()) as server:
        for steps in range(40):
            post = Post(server.url, SimpleNamespace(me="me", others={"me"}), Fernet.generate_key())
            posting, heard = asyncio.create_task(post.run()), asyncio.Event()
            post.takers["note"] = lambda *_, heard=heard: heard.set()
            while not heard.is_set():
                post.send("me", "note")
                await asyncio.sleep(0.01)
            for step in range(500):  # a write is under way at each step of the cancellation
                post.send("me", "note")
                await asyncio.sleep(0)
                if step == steps:
                    posting.cancel()
            assert (await asyncio.wait([posting], timeout=10))[0]


def test_nothing_is_lost_under_a_short_run_of_faults(machine, tmp_path):
    assert faults.run(machine, tmp_path, seed=3, faults=16, longest=1)["works"] >= 5
