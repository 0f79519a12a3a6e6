"""Hosts that sleep, are cut off, are revoked or come back as someone else, and a coordinator that is killed."""

import json
import signal
import time
from contextlib import closing

import psutil
import pytest

from plait_coordinator.settings import Settings
from plait_proto.wire import Port
from tests.rig.cluster import Replica, kill
from tests.rig.machines import SCRIPTED, agent, eventually, named, processes_in
from tests.rig.network import Network
from tests.rig.relay import Tunnel


@pytest.fixture
def far(machine):
    """Two hosts and the tunnel that the second comes through. A lease lasts a second."""
    alpha, beta = machine("alpha"), machine("beta", config=SCRIPTED + "[host]\nstall_seconds = 4\n")
    settings = Settings.load(alpha.home.coordinator)
    settings.lease_seconds = 1
    settings.save(alpha.home.coordinator)
    alpha("up", "--name", "alpha")
    with closing(Tunnel(settings.port)) as tunnel:
        beta("host", "join", alpha.json("host", "invite")["code"], "--via", tunnel.via, "--name", "beta")
        beta.clone(alpha.project())
        yield alpha, beta, tunnel


def cut_off(tunnel):
    tunnel.without = set(Port)
    tunnel.cut()


def kept_elsewhere(alpha, work, name, text):
    """Until the other keeper has a rolling checkpoint with this text in it."""

    def held():
        commit = named(alpha.work(work), name)["attempts"][-1]["checkpoint"]
        store = alpha.home.host.store(work["project"])
        return commit and any(ref.read_text().strip() == commit for ref in store.glob("refs/plait/*/*-rolling"))

    eventually(lambda: text in alpha("diff", work["id"], "--agent", name, expect=None).stdout and held())
    eventually(lambda: not list((alpha.home.coordinator / "packages").iterdir()))


def test_a_host_that_slept_past_its_lease_goes_on_and_its_sleep_is_no_silence_of_the_agent(far, gate):
    alpha, beta, tunnel = far
    talking = str(held := gate()).replace("sleep 0.02", "sleep 0.2; echo .")
    work = alpha.start(agent("a", f"echo 1 > a; {talking}", host="beta"), agent("b", "cp a b", ["a"]))
    held.reached()
    sleepers = [daemon := psutil.Process(beta.pid()), *daemon.children(recursive=True)]
    try:
        for process in sleepers:
            signal_if_there(process, signal.SIGSTOP)
        tunnel.cut()
        assert alpha.until(work, "a", status="lost")["reason"] == "beta is unreachable"
    finally:
        for process in sleepers:
            signal_if_there(process, signal.SIGCONT)
    alpha.until(work, "a", status="running")
    eventually(lambda: any(calls.read_text() for calls in beta.kept_awake))
    held.open()
    work = alpha.json("wait")
    assert (named(work, "a")["attempt"], alpha.files(work)["b"]) == (1, "1")
    assert "stalled" not in json.dumps(alpha.api.get("/api/events", work=work["id"]))


def signal_if_there(process, number):
    try:
        process.send_signal(number)
    except psutil.NoSuchProcess:
        return


def test_start_again_goes_on_from_the_rolling_checkpoint_and_late_results_change_nothing(far, gate, tmp_path):
    alpha, beta, tunnel = far
    late, stale, stopped = gate(), gate(), gate()
    script = "echo $PLAIT_ATTEMPT >> {0}; if [ $PLAIT_ATTEMPT = 1 ]; then {1}; echo late >> {0}; fi"
    work = alpha.start(
        agent("a", script.format("a", late), host="beta"),
        agent("b", script.format("b", stale), host="beta"),
        agent("c", script.format("c", stopped), host="beta"),
        agent("after-a", f"echo x >> {tmp_path}/starts", ["a"]),
        agent("after-c", "true", ["c"]),
    )
    for name in "abc":
        kept_elsewhere(alpha, work, name, "+1")
    cut_off(tunnel)
    alpha.until(work, "a", status="lost")
    assert "Its last rolling checkpoint is from" in alpha("status").stdout
    assert "+1" in alpha("diff", "--agent", "c").stdout
    alpha("start", "a", "--here")
    alpha("start", "b", "--here")
    alpha("stop", "c")
    before = alpha.json("wait", expect=1)
    late.open(), stopped.open()
    eventually(lambda: len(beta.copies(work)) == 1)

    tunnel.without = set()

    eventually(lambda: all(t["released"] for each in alpha.work(work)["agents"] for t in each["attempts"]))
    after = alpha.work(work)
    assert [(a["status"], a["attempt"]) for a in after["agents"]] == [
        (a["status"], a["attempt"]) for a in before["agents"]
    ]
    assert (processes_in(beta.home.host.root / "projects"), (tmp_path / "starts").read_text()) == ([], "x\n")
    assert alpha("diff", "--agent", "a").stdout.endswith("+1\n+2\n")
    alpha("recover", "a", tmp_path / "late", "--attempt", "1")
    assert (tmp_path / "late/a").read_text() == "1\nlate\n"


def test_a_result_from_an_outage_counts_once_through_a_restart_and_a_lost_acknowledgement(far, gate, tmp_path):
    alpha, beta, tunnel = far
    work = alpha.start(agent("a", f"echo x >> {tmp_path}/starts; {(held := gate())}; echo 1 > a", host="beta"))
    held.reached()
    hosts = alpha.json("hosts")
    cut_off(tunnel)
    alpha.until(work, "a", status="lost")
    held.open()
    eventually(lambda: not beta.copies(work))
    beta.kill()
    # The journal as it is before any acknowledgement.
    journal = {path: path.read_bytes() for path in beta.home.host.root.glob("journal.db*")}
    tunnel.without = set()
    beta("up")
    alpha.until(work, "a", status="finished")
    assert alpha.json("wait")["status"] == "combined"
    beta.kill()
    for path, content in journal.items():
        path.write_bytes(content)

    beta("up")

    assert alpha.run(agent("next", "true", host="beta"))["status"] == "combined"
    kinds = [event["kind"] for event in alpha.api.get("/api/events", work=work["id"])]
    assert (kinds.count("agent.finished"), (tmp_path / "starts").read_text()) == (1, "x\n")
    assert [(h["id"], h["fingerprint"]) for h in alpha.json("hosts")] == [(h["id"], h["fingerprint"]) for h in hosts]


def test_revoking_cuts_a_live_stream_and_a_new_key_under_the_same_name_needs_a_persons_word(pair, machine, gate):
    alpha, beta = pair
    work = alpha.start(agent("a", f"echo $PLAIT_ATTEMPT >> a; [ $PLAIT_ATTEMPT = 2 ] || {{ {gate()}; }}", host="beta"))
    kept_elsewhere(alpha, work, "a", "+1")

    beta("token", "create", "made there")

    alpha("host", "revoke", "beta", "--yes")

    assert "made there" not in alpha("token", "list").stdout
    assert named(alpha.work(work), "a")["reason"] == "beta was revoked"
    eventually(lambda: not processes_in(beta.home.host.root / "projects"))
    assert "revoked" in beta("up", expect=1).stderr

    new = machine("new")
    new("host", "join", alpha.json("host", "invite")["code"], "--name", "beta")
    new.clone(alpha.cwd)
    alpha("start", "a")
    assert "on alpha, run `plait host trust beta`" in named(alpha.json("wait", expect=3), "a")["reason"]
    assert alpha.json("attention")[0]["kind"] == "identity"
    assert "has CHANGED" in alpha("hosts").stdout
    asked = alpha("host", "trust", "beta", expect=3).stderr
    assert next(host["pinned"] for host in new.json("hosts") if host["name"] == "beta") in asked

    alpha("host", "trust", "beta", "--yes")

    assert alpha.files(alpha.json("wait"))["a"] == "1\n2"


def test_a_work_reaches_its_result_on_two_other_hosts_after_the_requesters_has_gone_off(machine, gate):
    server, laptop, beta, gamma = map(machine, ("server", "laptop", "beta", "gamma"))
    network = Network()
    address, *_ = map(network.attach, (server, laptop, beta, gamma))
    with closing(network), server.serving("--address", address):
        for each, member in (laptop, "ann"), (beta, "bob"), (gamma, "cat"):
            each.join(server, member, "editor")
        laptop.project({"app.txt": "one\n", "more": "more\n"})
        laptop("link")
        for each in beta, gamma:
            each.clone(laptop.cwd)
            each("consent", "give", "--member", "ann", "--yes")
        (laptop.cwd / "app.txt").write_text("only on the laptop\n")
        agents = [
            agent("a", f"{(held := gate())}; cp app.txt a", host="beta"),
            agent("b", "cp a b", ["a"], host="gamma"),
            agent("c", "cp a c", ["a"]),
        ]
        flags = ("--yes", "--detach", "--include-uncommitted")
        said = laptop("run", "x", "--team", laptop.team_file(agents), *flags).stderr
        assert "scripted on beta bills bob" in said
        assert "This machine can go off now: the work goes on with beta or gamma." in said

        laptop.kill()
        eventually(lambda: [h["presence"] for h in beta.json("hosts")] == ["online", "online", "offline"])
        network.unplug(laptop)
        held.open()

        work = gamma.json("wait")
        assert (work["result"]["combined"], named(work, "c")["host"] != "laptop") == (["a", "b", "c"], True)
        assert beta("diff").stdout.count("+only on the laptop") == 3
        for each in beta, gamma:
            each("down")


def test_a_coordinator_killed_at_each_change_for_longer_than_a_lease_loses_and_repeats_nothing(machine, gate, tmp_path):
    """Once for each kind of change: a work is accepted, an agent runs, it finishes, and the work is combined."""
    server, alpha, held = machine("server"), machine("alpha"), gate()
    settings = Settings.load(server.home.coordinator).model_copy(update={"lease_seconds": 0.1})
    settings.save(server.home.coordinator)

    def outage():
        kill(coordinator)
        time.sleep(settings.lease_seconds)
        assert coordinator.start()

    with closing(coordinator := Replica(server)):
        assert coordinator.start()
        alpha.join(server)
        alpha.project()
        note = f"echo $PLAIT_AGENT >> {tmp_path}/starts"
        agents = [agent("a", f"{note}; {held}; echo 1 > a"), agent("b", f"{note}; cp a b", ["a"])]
        body = {"project": alpha.json("link")["id"], "request": "x", "team": {"agents": agents}}
        work = alpha.api.post("/api/works", body)
        outage()
        alpha.until(work, "a", status="running")
        alpha.api.post(comments := f"/api/works/{work['id']}/comments", {"text": "kept"})
        outage()
        eventually(lambda: alpha.api.get("/api/hosts")[0]["presence"] == "online")
        held.open()
        alpha.until(work, "a", status="finished")
        outage()
        eventually(lambda: alpha.work(work)["status"] == "combined")
        outage()

        assert (tmp_path / "starts").read_text() == "a\nb\n"
        assert [comment["text"] for comment in alpha.api.get(comments)] == ["kept"]
        assert [each["attempt"] for each in alpha.work(work)["agents"][:2]] == [1, 1]
        kinds = [event["kind"] for event in alpha.api.get("/api/events")]
        # So short a lease can run out between joining and the host's first start.
        assert not {"agent.lost", "host.lost"} & set(kinds[kinds.index("host.online") :])
        assert alpha.files(work)["b"] == "1"
