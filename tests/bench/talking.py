"""From a message in a room to its agent's start, on a large repository and a small one."""

import time

from tests.bench.contenders import Plait
from tests.bench.field import Field
from tests.rig.repos import make_repo

_CLOCK = '[harnesses.clock]\ncommand = ["date", "+%s%N"]\n'


def main(report, options, source):
    with Field(report, [Plait, Plait]) as field:
        small = make_repo(field.folder / "small", {f"file{number}": "x\n" for number in range(10)})
        rooms = {}
        for name, plait, repository in zip((Plait.name, "ten files"), field, (source, small), strict=True):
            plait.clone(repository)
            plait.machine.configure(_CLOCK)
            plait.start()
            plait.link()
            rooms[name] = plait.machine.api, plait.machine.json("ask", "@clock")["id"]
        samples = {name: [] for name in rooms}
        for _ in range(options.runs):
            for name, room in rooms.items():
                field.rest()
                samples[name].append(_round(*room))
    report.add("Django, a talking round's start", samples, against="ten files", goal=1.5)


def _round(client, id):
    cursor, asked = client.get("/api/me")["cursor"], time.time_ns()
    client.post(f"/api/rooms/{id}/rounds", {"text": "@clock"})
    next(batch for batch in client.events(id, cursor) if any(event["kind"] == "agent.finished" for event in batch))
    (round,) = client.get(f"/api/works/{id}/rounds", limit=1)
    return (int(round["agents"][0]["report"]) - asked) / 1e6
