"""How machines reach a coordinator, and stay connected."""

import shutil
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from plait.daemons import Daemon
from plait_coordinator.settings import Settings, _free_ports
from plait_host_agent.membership.enrolment import Dialled
from plait_proto.wire import LEAST_PROTOCOL, PROTOCOL, JoinCode, Port
from tests.rig import clocks
from tests.rig.machines import agent, eventually, named, processes_in
from tests.rig.relay import Proxy, Tunnel
from tests.rig.repos import git

second_address = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has 127.0.0.2 by default")


@pytest.fixture
def opened():
    with ExitStack() as stack:
        yield lambda relay: stack.enter_context(closing(relay))


@pytest.fixture
def clock():
    clocks.library()
    return clocks.Clock


def port(machine):
    return Settings.saved(machine.home.coordinator).port


def invitation(machine):
    return machine.json("host", "invite")["code"]


def host(machine, name):
    return next(each for each in machine.api.get("/api/hosts") if each["name"] == name)


def logged(machine, text):
    return Daemon(machine.home, "host").log.read_text().count(text)


def connection_fault(machine):
    (found,) = (each for each in machine.json("doctor", expect=1) if each["check"] == "connection")
    assert found["state"] == "fault"
    return found["detail"]


def hosts_that_were(machine, presence):
    return [each["data"]["host"] for each in machine.api.get("/api/events") if each["kind"] == f"host.{presence}"]


@second_address
def test_running_agents_and_a_second_home_go_on_when_the_coordinator_gets_an_address_and_other_ports(pair, gate):
    alpha, beta = pair
    held = gate()
    work = alpha.start(agent("a", f"{held}; touch a", host="alpha"), agent("b", f"{held}; touch b", host="beta"))
    alpha.until(work, "b", status="running")
    old, following = port(alpha), beta.api

    told = alpha("up", "--address", "127.0.0.2").stderr
    assert f"{old} (API), {old + 1} (hosts) and {old + 2} (enrolment)" in told and "--via" not in told
    assert following.get(f"/api/works/{work['id']}") and following.url.startswith("https:")
    assert beta.json("status", work["id"])["id"] == work["id"]
    assert beta.json("up")["url"] == f"https://127.0.0.1:{old}"

    new = _free_ports()
    assert f"plait up --via 127.0.0.2:{new}" in alpha.json("up", "--port", new)["advice"][-1]
    assert "plait up --via" in beta("up", expect=1).stderr
    assert beta.json("up", "--via", f"127.0.0.2:{new}")["url"] == f"https://127.0.0.2:{new}"
    held.open()
    done = beta.json("wait", work["id"])
    assert (done["result"]["files"], named(done, "a")["attempt"], named(done, "b")["attempt"]) == (2, 1, 1)


def test_a_failed_join_names_its_step_and_leaves_the_code_good(shared, machine, opened):
    alpha, gamma = shared[0], machine("gamma")
    code, tunnel = invitation(alpha), opened(Tunnel(port(alpha)))

    def failure(code, via=tunnel.via, expect=1):
        return gamma("host", "join", code, "--via", via, "--name", "stepper", expect=expect).stderr

    assert "reading the code. This join code is mistyped or cut short" in failure(code[:-9], expect=2)
    assert "--via takes NAME or NAME:PORT" in failure(code, "https://x:1", expect=2)
    # No resolver is asked about a label of this length.
    assert "resolving the name" in failure(code, "x" * 64)
    for missing, step in (Port.ENROLMENT, "the enrolment port"), (Port.HOSTS, "the hosts' port"), (Port.API, "the API"):
        tunnel.without = {missing}
        said = failure(code)
        assert f"reaching {step}" in said and f"port {tunnel.port + missing} is open" in said
    tunnel.without = {Port.ENROLMENT}
    elsewhere = replace(JoinCode.parse(code), port=tunnel.port + Port.ENROLMENT)
    assert "holds a loopback address" in gamma("host", "join", elsewhere, expect=1).stderr
    tunnel.without = set()
    assert "checking the fingerprint" in failure(replace(JoinCode.parse(code), authority="0" * 64))
    assert "presenting the code" in failure(replace(JoinCode.parse(code), secret="wrong"), expect=2)
    assert gamma.home.sign_in is None
    gamma("host", "join", code, "--via", tunnel.via, "--name", "stepper")
    assert "belongs to that coordinator already" in failure(invitation(alpha))
    alpha("host", "revoke", "stepper", "--yes")


def test_a_tunnel_that_goes_silent_is_redialled_and_a_host_in_a_long_clone_is_not_lost(machine, opened, gate, clock):
    alpha, beta, cloning = machine("alpha"), machine("beta"), gate()
    coordinators = clock(alpha)
    alpha("up", "--name", "alpha", "--address", "127.0.0.2")
    tunnel = opened(Tunnel(port(alpha)))
    beta("host", "join", invitation(alpha), "--via", tunnel.via, "--name", "beta")
    (wrapper := beta.folder / "bin/git").unlink()
    slow = f'case "$*" in *read-tree*|*checkout*) {cloning};; esac'
    wrapper.write_text(f'#!/bin/sh\n{slow}\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    beta.clone(alpha.project())
    work = beta.start(agent("a", "touch a", host="beta"))
    cloning.reached()

    tunnel.drop()
    eventually(lambda: logged(beta, '"connected to') == 2, seconds=60)
    # Five minutes pass. That the other host is lost shows that the leases were looked at since.
    alpha.kill()
    eventually(lambda: host(alpha, "alpha")["presence"] == "offline")
    coordinators.set(hours=5 / 60)
    eventually(lambda: host(alpha, "alpha")["presence"] == "lost")
    assert named(beta.work(work), "a")["status"] == "starting"
    cloning.open()
    assert beta.json("wait", work["id"])["result"]["files"] == 1
    assert hosts_that_were(alpha, "lost") == ["alpha"]


def test_a_package_gets_through_a_tunnel_that_is_cut_under_it(alpha, machine, opened):
    gamma, tunnel = machine("gamma"), opened(Tunnel(port(alpha)))
    gamma("host", "join", invitation(alpha), "--via", tunnel.via, "--name", "tunnelled")
    alpha("link")
    gamma.clone(alpha.cwd)
    work = alpha.start(
        agent("a", "head -c 20000000 /dev/urandom > big", host="tunnelled"), agent("b", "ls big", ["a"], host="alpha")
    )
    eventually(lambda: tunnel.carried > 1_000_000)
    tunnel.cut()
    assert alpha.json("wait", work["id"])["result"]["files"] == 1
    assert not logged(gamma, "did not get through")
    alpha("host", "revoke", "tunnelled", "--yes")


def test_a_host_whose_clock_is_off_and_jumps_works_and_comes_back_after_months(machine, gate, clock):
    alpha, beta, held = machine("alpha"), machine("beta"), gate()
    coordinators, hosts = clock(alpha), clock(beta)
    alpha("up", "--name", "alpha", "--address", "127.0.0.2")
    hosts.set(hours=-2)
    beta.join(alpha)
    beta.clone(alpha.project())
    alpha("link")
    began = datetime.now(UTC)
    work = beta.start(agent("a", f"{held}; touch a", host="beta"), agent("b", "cp a b", ["a"], host="alpha"))
    held.reached()
    alpha.until(work, "a", status="running")
    hosts.set(hours=2)
    assert named(beta.json("status", work["id"]), "a")["status"] == "running"
    hosts.set(hours=-24 * 400)
    held.open()
    assert beta.json("wait", work["id"])["result"]["files"] == 2
    times = [datetime.fromisoformat(each["at"]) for each in alpha.api.get("/api/events", work=work["id"])]
    assert began <= times[0] and times == sorted(times) and times[-1] <= datetime.now(UTC)

    beta("down")
    for each in (coordinators, hosts):
        each.set(hours=timedelta(days=20 * 365) / timedelta(hours=1))
    beta("up")
    assert host(alpha, "beta")["presence"] == "online"


def test_a_proxy_carries_all_but_loopback_and_one_that_shows_its_own_certificate_is_named(shared, machine, opened):
    alpha, beta, proxy = machine("alpha"), machine("beta"), opened(Proxy())
    alpha.env |= {"https_proxy": proxy.url, "http_proxy": proxy.url}
    alpha("up", "--name", "alpha", "--address", Proxy.NAME)
    code = invitation(alpha)
    assert proxy.asked == []

    beta.env |= {"HTTPS_PROXY": proxy.url, "NO_PROXY": "other.test"}
    # A server with an authority of its own, as a proxy that inspects TLS is.
    inspector = proxy.divert = port(shared[0]) + Port.ENROLMENT
    assert "A proxy that inspects TLS" in beta("host", "join", code, expect=1).stderr
    proxy.divert = None
    beta("host", "join", code, "--name", "beta")
    proxy.asked.clear()
    beta.clone(alpha.project())
    work = beta.run(agent("a", 'echo "$HTTPS_PROXY $NO_PROXY" > seen', host="beta"))
    assert set(proxy.asked) == {f"{Proxy.NAME}:{port(alpha) + each}" for each in Port}
    assert beta.files(work)["seen"].split() == [proxy.url, "other.test"]

    proxy.divert = inspector
    proxy.cut()
    eventually(lambda: "is not from this coordinator's authority" in Dialled.load(beta.home.host).message)
    fault = connection_fault(beta)
    assert "is not from this coordinator's authority" in fault and "through the proxy 127.0.0.1" in fault
    assert not logged(beta, "p%40ss") and "p%40ss" not in fault


def test_a_host_of_another_version_is_told_which_side_to_upgrade_and_is_never_online(machine):
    alpha, gamma = machine("alpha"), machine("gamma")
    alpha("up", "--name", "alpha")
    gamma("host", "join", invitation(alpha), "--name", "dated")
    for protocol, said in (LEAST_PROTOCOL - 1, "Upgrade Plait on the host"), (PROTOCOL + 1, "on the coordinator's"):
        clocks.at_start(gamma, f"import plait_proto.wire; plait_proto.wire.PROTOCOL = {protocol}")
        assert said in gamma("up", expect=1).stderr and said in connection_fault(gamma)
        assert said in host(alpha, "dated")["offer"]["problem"] and logged(gamma, said) == 1
        gamma("down")
    assert hosts_that_were(alpha, "online") == ["alpha"]
    clocks.at_start(gamma, "")
    gamma("up")
    assert host(alpha, "dated")["offer"]["problem"] == ""


def test_a_revoked_host_ends_its_agents_says_so_and_can_join_again(pair, gate):
    alpha, beta = pair
    held = gate()
    work = alpha.start(agent("a", f"echo draft > unfinished; {held}", host="beta"))
    held.reached()
    alpha("host", "revoke", "beta", "--yes")
    eventually(lambda: Dialled.load(beta.home.host).refused)
    eventually(lambda: not processes_in(beta.home.host.root / "projects"))
    (store,) = beta.home.host.root.glob("projects/*/store")
    checkpoints = partial(git, store, "log", "--all", "--format=%H", "--", "unfinished")
    eventually(checkpoints)
    for said in (beta("up", expect=1).stderr, connection_fault(beta)):
        assert "was revoked" in said and "plait host join" in said
    assert logged(beta, "was revoked") == 1

    beta("host", "join", invitation(alpha), "--name", "beta", "--yes")
    beta("up")
    assert host(alpha, "beta")["presence"] == "online"

    alpha("host", "revoke", "alpha", "--yes")
    alpha("down")
    alpha("host", "join", invitation(alpha), "--name", "alpha", "--yes")
    assert alpha.json("up")["host"] == "alpha" and not alpha.home.joined
    assert alpha.work(work)


def test_checking_a_home_that_only_serves_does_not_make_it_a_host(machine):
    with (server := machine("server")).serving():
        assert [each["state"] for each in server.json("doctor")][:2] == ["ok", "note"]
        assert server.json("hosts") == []
