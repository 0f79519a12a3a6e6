"""Works that go on while replicas, hosts, Redis and PostgreSQL are killed, frozen and cut off. Agents are scripted.

The seed fixes which faults come, in which order, and how long they last; not what the system is doing just then.
"""

import itertools
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psutil
import psycopg
import redis

from plait_proto.errors import Kind, PlaitError
from tests.rig.cluster import cluster, kill
from tests.rig.machines import agent, eventually

PATIENCE = 300
NAMES = "alpha", "beta", "gamma"


def insisting(call):
    """As a careful client: again, for as long as it is told that something is away."""

    def tried():
        try:
            return [call()]
        except PlaitError as error:
            if error.kind is not Kind.UNAVAILABLE:
                raise
            time.sleep(0.2)

    return eventually(tried, PATIENCE)[0]


class Load:
    def __init__(self, api, project, starts):
        self._api, self._project, self._starts = api, project, starts
        self.works, self.comments, self.restarts, self.expected = {}, {}, Counter(), None

    def one(self, tag, chance):
        """Two writers and one that builds on both. Its result must be the first, fault-free one's."""
        note = f"echo {tag} $PLAIT_AGENT $PLAIT_ATTEMPT >> '{self._starts}'; sleep {chance.random():.2f}; "
        scripts = {"a": f"echo a > {tag}-a", "b": f"echo b > {tag}-b", "c": f"cat {tag}-a {tag}-b > {tag}-c"}
        agents = [agent(name, note + script, "ab" * (name == "c")) for name, script in scripts.items()]
        for each in chance.sample(agents, 2):
            each["host"] = chance.choice(NAMES)
        body = {"project": self._project, "request": tag, "team": {"agents": agents}}
        id = self.works[tag] = insisting(lambda: self._api.call("POST", "/api/works", body, {"Idempotency-Key": tag}))[
            "id"
        ]
        self.comments[id] = insisting(lambda: self._api.post(f"/api/works/{id}/comments", {"text": tag}))["number"]
        try:
            eventually(lambda: self._combined(id), PATIENCE)
        except AssertionError:
            raise AssertionError(f"stuck: {self._api.get(f'/api/works/{id}')}") from None
        diff = insisting(lambda: b"".join(self._api.stream(f"/api/works/{id}/diff"))).replace(tag.encode(), b"")
        self.expected = self.expected or diff
        assert diff == self.expected, id
        # So that it is no longer compared with the works after it.
        commit = insisting(lambda: self._api.get(f"/api/works/{id}"))["result"]["commit"]
        insisting(lambda: self._api.post(f"/api/works/{id}/applied", {"commit": commit}))

    def _combined(self, id):
        time.sleep(0.4)
        work = insisting(lambda: self._api.get(f"/api/works/{id}"))
        # What Plait leaves to a person: an agent whose host died under it.
        for each in work["agents"]:
            if each["status"] in ("failed", "lost", "stopped"):
                with suppress(PlaitError):
                    self._api.post(f"/api/agents/{each['id']}/start")
                    self.restarts[each["status"], each["reason"]] += 1
        return work["status"] == "combined"


@contextmanager
def frozen(process, family=False):
    process.suspend()
    everyone = [process, *(process.children() if family else [])]
    try:
        for each in everyone[1:]:
            with suppress(psutil.NoSuchProcess):
                each.suspend()
        yield
    finally:
        for each in everyone:
            with suppress(psutil.NoSuchProcess):
                each.resume()


def strike(parts, hosts, target, fault, seconds):
    name, number = target
    server = (
        parts.replicas[number] if name == "replica" else {"postgres": parts.postgres, "redis": parts.redis}.get(name)
    )
    if fault == "freeze":
        with frozen(server.process if server else psutil.Process(hosts[number].pid()), family=name == "postgres"):
            time.sleep(seconds)
    elif fault == "kill" and server:
        kill(server)
        time.sleep(seconds)
        eventually(lambda: server.start() is not False or server.process.wait() is None, PATIENCE)
    elif fault == "kill":
        hosts[number].kill()
        time.sleep(seconds)
        eventually(lambda: hosts[number]("up", expect=None).returncode == 0, PATIENCE)
    elif name == "postgres":
        with psycopg.connect(server.url, autocommit=True) as admin:
            others = "pid <> pg_backend_pid() AND datname = 'postgres'"
            admin.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
    elif name == "redis":
        with redis.from_url(server.url) as admin:
            admin.client_kill_filter(_type="pubsub"), admin.client_kill_filter(_type="normal")
    else:
        parts.balancer.cut(share=0.5)


def run(machine, folder, seed, faults, pace=0.5, longest=20):
    """Gives counts of what was done. Up to two faults are under way at once, and one in fifty lasts `longest`."""
    chance, over, seen = random.Random(seed), threading.Event(), []
    with cluster(machine) as parts, ThreadPoolExecutor(8) as pool:
        hosts, api = [parts.host(name) for name in NAMES], parts.api
        source = hosts[0].project()
        project = hosts[0].json("link")["id"]
        for host in hosts[1:]:
            host.clone(source)
        load = Load(api, project, starts := folder / "starts")
        load.one("work0x", chance)

        def keep_working(chance, numbers):
            while not over.is_set():
                load.one(f"work{next(numbers)}x", chance)

        def follow():
            while not (seen and seen[-1]["kind"] == "persona.saved"):
                with suppress(PlaitError), closing(api.events(after=seen[-1]["cursor"] if seen else 0)) as batches:
                    for batch in batches:
                        seen.extend(batch)
                        if any(event["kind"] == "persona.saved" for event in batch):
                            return
                time.sleep(0.1)

        targets = [("postgres", 0), ("redis", 0), ("replica", 0), ("replica", 1), *(("host", n) for n in range(3))]
        plan = [
            (
                chance.choice(targets),
                chance.choice(["kill", "freeze", "cut"]),
                longest if chance.random() < 0.02 else chance.random(),
            )
            for _ in range(faults)
        ]
        locks, todo, numbers = {target: threading.Lock() for target in targets}, iter(plan), itertools.count(1)

        def keep_striking():
            for target, fault, seconds in todo:
                if not over.is_set():
                    with locks[target]:
                        strike(parts, hosts, target, fault, seconds)
                    time.sleep(pace)

        following = pool.submit(follow)
        working = [pool.submit(keep_working, random.Random(chance.random()), numbers) for _ in range(4)]
        for each in working:
            each.add_done_callback(lambda _: over.set())
        try:
            for striking in [pool.submit(keep_striking) for _ in range(2)]:
                striking.result()
            over.set()
            for each in working:
                each.result()
        finally:
            over.set()
            insisting(lambda: api.post("/api/personas", {"name": "last"}))
        following.result(PATIENCE)
        _judge(api, load, starts, seen)
    return {
        "works": len(load.works),
        "events": len(seen),
        "faults": Counter((t[0], f) for t, f, _ in plan),
        "started again": load.restarts,
    }


def _judge(api, load, starts, seen):
    assert [event["cursor"] for event in seen] == list(range(1, len(seen) + 1)), "a live event was lost or repeated"
    created = [event["work"] for event in seen if event["kind"] == "work.created"]
    assert sorted(created) == sorted(load.works.values()), "a work was lost, or made twice"
    assert max(Counter(starts.read_text().splitlines()).values()) == 1, "an attempt ran twice"
    finished = {(each["data"]["id"], each["data"]["attempt"]) for each in seen if each["kind"] == "agent.finished"}
    for id, number in load.comments.items():
        assert number in [comment["number"] for comment in api.get(f"/api/works/{id}/comments")], "a command was lost"
        for each in api.get(f"/api/works/{id}")["agents"][:3]:
            counted = [attempt["number"] for attempt in each["attempts"] if attempt["status"] == "finished"]
            told = sorted(attempt for agent, attempt in finished if agent == each["id"])
            assert counted == told == [each["attempt"]], f"a finished change was lost, or counted twice: {each}"
