import json
import subprocess
import sys
from pathlib import Path

ENROL = Path(__file__).parents[2] / "deploy/enrol.py"


def enrol(machine, secret, source, *consent):
    command = [sys.executable, ENROL, "--sign-in", secret, "--clone", source, "--into", "checkout", *consent]
    return subprocess.run(command, env=machine.env, cwd=machine.folder, capture_output=True, text=True)


def test_a_headless_host_enrols_and_at_a_restart_follows_its_consent_with_no_secret(machine):
    server, pooled = machine("server"), machine("pooled")
    with server.serving():
        bob = server.api.post("/api/members", {"name": "bob", "role": "editor"})
        done = enrol(pooled, server.home.sign_in_file, pooled.project(), "--everyone", "--unconfined")
        assert done.returncode == 0, done.stderr
        [first] = server.api.get("/api/hosts")
        assert first["offer"]["consent"]["unconfined"] and not first["draining"]
        assert len(server.api.get("/api/projects")[0]["hosts"]) == 1

        server.api.call("PUT", f"/api/hosts/{first['id']}/draining")
        done = enrol(pooled, "gone", "gone", "--member", "bob")
        assert done.returncode == 0, done.stderr
        [second] = server.api.get("/api/hosts")
        consent = second["offer"]["consent"]
        assert second["id"] == first["id"] and second["draining"]
        assert [grant["member"] for grant in consent["grants"]] == [bob["id"]] and not consent["unconfined"]


def test_the_token_is_not_sent_without_tls(machine):
    pooled = machine("pooled")
    secret = pooled.folder / "secret.json"
    secret.write_text(json.dumps({"url": "http://plait.invalid:7400", "token": "dummy", "authority": None}))
    done = enrol(pooled, secret, pooled.project(), "--everyone")
    assert done.returncode == 1 and "without TLS" in done.stderr
