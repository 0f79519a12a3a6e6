import sqlite3
from contextlib import closing

from tests.rig.machines import agent, named
from tests.rig.repos import git


def test_a_laptop_follows_its_backup_to_postgresql_and_keeps_what_is_newer(machine, gate, postgres_url, tmp_path):
    laptop, server, held = machine("laptop"), machine("server"), gate()
    checkout = laptop.project()
    work = laptop.start(agent("a", f"{held}; od -An -N8 -tx8 /dev/urandom > a.txt"))
    held.reached()
    laptop("backup", file := tmp_path / "team.backup")
    held.open()
    first = laptop.until(work, "a", status="finished")["attempts"][0]
    laptop.api.post(f"/api/agents/{named(work, 'a')['id']}/start", {"fresh": True})
    second = laptop.until(work, "a", status="finished", attempt=2)["attempts"][1]
    laptop("down")

    restored = server.json("restore", file, "--database", postgres_url)
    with server.serving("--public-url", "https://Plait.example.com/"):
        assert server.json("public-url") == {"public_url": "https://plait.example.com"}
        laptop("up", "--via", f"127.0.0.1:{restored['port']}")
        assert laptop.until(work, "a", status="finished")["attempts"][0]["checkpoint"] == first["checkpoint"]
        laptop.api.post(f"/api/agents/{named(work, 'a')['id']}/start", {"fresh": True})
        again = laptop.until(work, "a", status="finished", attempt=2)["attempts"][1]
        laptop("down")

    store = laptop.home.host.store(work["project"])
    for attempt in (first, second, again):
        git(checkout, "fetch", "-q", store, f"refs/plait/{work['id']}/{attempt['id']}")
        assert git(checkout, "rev-parse", "FETCH_HEAD").strip() == attempt["checkpoint"]


def test_a_database_that_fails_while_the_coordinator_starts_is_named(machine):
    with (server := machine("server")).serving():
        pass
    with closing(sqlite3.connect(server.home.coordinator / "plait.db")) as database:
        database.execute("DROP TABLE secrets")
    assert "no such table: secrets" in server("serve", expect=1).stderr
