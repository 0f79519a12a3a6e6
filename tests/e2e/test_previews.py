"""A real dev server on one host, visited through the coordinator."""

import json
import ssl
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from httpx2.websockets import WebSocketDisconnect, WebSocketUpgradeError

from tests.rig.machines import SCRIPTED, agent, eventually, processes_in

SERVER = f"{sys.executable} {Path(__file__).parents[1] / 'rig/dev_server.py'}"
NAVIGATES = {"Sec-Fetch-Mode": "navigate", "Sec-Fetch-Site": "cross-site"}


class Resolving(httpx2.HTTPTransport):
    """Any name is this machine's, as those under .localhost are to a browser."""

    def handle_request(self, request):
        url, more = request.url.copy_with(host="127.0.0.1"), {**request.extensions, "sni_hostname": request.url.host}
        return super().handle_request(
            httpx2.Request(request.method, url, headers=request.headers, stream=request.stream, extensions=more)
        )


def visitor(ticket, verify=False):
    return httpx2.Client(base_url=ticket["origin"], transport=Resolving(verify=verify), timeout=60)


def project(machine, preview=f"{SERVER} 127.0.0.1", setup="echo ready > made-by-setup"):
    return machine.project(
        {"page": "base", "plait.toml": f"setup = {json.dumps(setup)}\npreview = {json.dumps(preview)}"}
    )


def started(machine, work, **options):
    found = machine.api.post(f"/api/works/{work['id']}/previews", options)
    return machine.api.get(f"/api/previews/{found['id']}", wait=True)


def ended(machine, preview):
    path = f"/api/previews/{preview['id']}"
    return eventually(lambda: (now := machine.api.get(path))["state"] in ("failed", "stopped") and now["reason"])


@pytest.fixture(scope="module")
def team(make_machine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("previews")
    with closing(make_machine(folder / "ann")) as ann, closing(make_machine(folder / "bob")) as bob:
        ann("up", "--name", "ann")
        bob.join(ann, "bob", "editor")
        yield ann, bob


@pytest.fixture(scope="module")
def shown(team):
    """Ann's result, in a preview that Bob has started on his host."""
    ann, bob = team
    project(ann)
    work = ann.run(agent("a", "printf canary-page > page"))
    bob.clone(ann.cwd)
    return bob.json("preview", work["id"], "--host", "bob")


@pytest.fixture
def browser(shown):
    with visitor(shown) as client:
        sent_on = client.get(shown["url"] + "&x=%2f", headers=NAVIGATES)
        assert (sent_on.status_code, sent_on.headers["location"]) == (303, f"{shown['origin']}/?x=%2f")
        yield client


def test_the_result_runs_in_a_set_up_copy_and_a_teammate_finds_it(team, shown):
    ann = team[0]
    url = ann("preview", shown["work"]).stdout.strip()
    with visitor(shown) as script:
        assert script.get(url).text == "canary-page"
        assert script.get("/made-by-setup").text == "ready\n"
    assert urlsplit(url).hostname == f"{shown['id']}.localhost"
    (listed,) = ann.api.get("/api/previews", work=shown["work"])
    assert (listed["host"], listed["starter"]["name"], listed["state"]) == ("bob", "bob", "running")
    assert "canary-log" in ann("preview", shown["work"], "--logs").stdout
    assert not [
        file for file in ann.home.coordinator.rglob("*") if file.is_file() and b"canary-log" in file.read_bytes()
    ]


def test_the_server_sees_a_local_browser_and_none_of_plaits_secrets(team, shown, browser):
    moved = browser.get("/log_in")
    assert moved.headers["location"] == f"{shown['origin']}/page"
    assert "forged" not in moved.headers["set-cookie"] and "domain" not in moved.headers["set-cookie"].lower()
    own = {"Origin": shown["origin"], "Authorization": "Bearer the-app's"}
    heard = browser.post("/heard", content=iter([bytes(1 << 20)] * 9), headers=own).json()
    assert heard["origin"] == f"http://{heard['host']}" and heard["host"].startswith("localhost:")
    assert (heard["cookie"], heard["authorization"], heard["size"]) == ("theirs=1", "Bearer the-app's", 9 << 20)
    with visitor(shown) as script:
        heard = script.get("/heard", headers={"Authorization": f"Bearer {team[0].home.sign_in.token}"}).json()
        assert "authorization" not in heard
        assert script.get(shown["url"].replace("/?", "/heard?a=1&")).json()["query"] == "a=1"


def test_a_ticket_opens_one_preview_and_its_cookie_serves_only_that_previews_pages(team, shown, browser):
    for foreign in ({"Origin": "http://other.localhost"}, {"Sec-Fetch-Site": "same-site"}):
        assert browser.get("/page", headers=foreign).status_code == 403
    with visitor(shown) as stranger:
        assert stranger.get("/api/openapi.json").status_code == 401
        assert stranger.get(shown["url"][:-9]).status_code == 401
        assert stranger.get(shown["url"].replace("-result.", "-abcdef.")).status_code == 401
        assert stranger.get(f"/?plait_ticket={browser.cookies['plait-preview']}").status_code == 401
    assert browser.get(f"{team[0].api.url}/api/me", headers={"Origin": shown["origin"]}).status_code == 403


def test_websockets_and_events_stream_and_a_slow_reader_holds_only_its_own_stream_back(shown, browser):
    own = {"Origin": shown["origin"]}
    with browser.websocket("/echo", subprotocols=["a", "b"], headers=own, max_message_size_bytes=1 << 20) as socket:
        assert (socket.subprotocol, socket.receive_text(60)[:17]) == ("b", "http://localhost:")
        socket.send_bytes(large := bytes(range(256)) * 4096)
        assert socket.receive_bytes(60) == large
        socket.send_bytes(b"")
        with pytest.raises(WebSocketDisconnect) as closed:
            socket.receive(60)
        assert closed.value.code == 4321
    with pytest.raises(WebSocketUpgradeError), browser.websocket("/nowhere"):
        pass
    with browser.stream("GET", "/events") as events:
        assert next(events.iter_lines()) == "data: first"
    with browser.stream("GET", "/flood"):
        counts = [-1]
        eventually(lambda: counts.append(browser.get("/heard").json()["sent"]) or len(set(counts[-20:])) == 1)
        assert counts[-1] < 64


def test_access_and_open_streams_end_with_the_right_or_the_token(team, shown):
    ann, path = team[0].api, f"/api/previews/{shown['id']}/tickets"
    ann.post("/api/members", {"name": "cat", "role": "viewer"})
    link = ann.post("/api/sign-in-links", {"member": "cat"})["url"]
    sight = "/api/members/cat/code/" + ann.get(f"/api/works/{shown['work']}")["project"]
    with (
        httpx2.Client(base_url=ann.url, headers={"Origin": ann.url}, trust_env=False) as dashboard,
        visitor(shown) as cat,
    ):
        dashboard.post("/sign-in", data={"secret": link.partition("#")[2]})
        assert dashboard.post(path).status_code == 403
        ann.call("PUT", sight)
        framed = cat.get(dashboard.post(path).json()["url"])
        assert framed.text == "canary-page"
        assert framed.headers["content-security-policy"] == f"frame-ancestors 'self' {ann.url}"
        with cat.stream("GET", "/events") as events, pytest.raises(httpx2.RemoteProtocolError):
            ann.call("DELETE", sight)
            events.read()
        assert cat.get("/page").status_code == 403
        ann.call("PUT", sight)
        assert cat.get("/page").status_code == 200
        dashboard.post("/sign-in/out")
        assert cat.get("/page").status_code == 401


def test_a_running_agents_preview_follows_its_edits_until_consent_goes(team, gate):
    ann, bob = team
    bob.clone(project(ann))
    bob.api.post(f"/api/hosts/{bob.id}/consent", {"agree": True, "everyone": True})
    script = f"printf one > page; {(held := gate())}; printf two > page; {gate()}"
    work = ann.start(agent("a", script, host="bob"))
    held.reached()
    eventually(lambda: ann("diff", "--agent", "a", expect=None).stdout)
    preview = ann.json("preview", "--agent", "a")
    with visitor(preview) as browser:
        assert (preview["host"], browser.get(preview["url"]).text) == ("bob", "one")
        held.open()
        eventually(lambda: browser.get("/page").text == "two")
        bob.api.post(f"/api/hosts/{bob.id}/consent", {"agree": False, "work": work["id"]})
        assert ended(ann, preview) == "its host's owner has not agreed to run it"
        assert "has ended" in browser.get("/page").text
    assert "cannot run" in ann("preview", "--agent", "a", "--host", "bob", expect=1).stderr


@pytest.mark.parametrize(
    ("commands", "reason"),
    [
        ({"preview": "echo broken; exit 3"}, "its server exited with status 3"),
        ({"preview": "echo broken; sleep 600"}, "its server did not listen on $PORT within 0.5 seconds"),
        ({"setup": "test -e new || exit 0; echo broken; exit 4"}, "its setup exited with status 4"),
    ],
)
def test_a_preview_that_fails_gives_its_log(team, commands, reason):
    (ann := team[0]).configure(f"{SCRIPTED}[host]\npreview_start_seconds = 0.5")
    project(ann, **commands)
    ann.run(agent("a", "touch new"))
    said = ann("preview", expect=1).stderr
    assert "\nbroken\n" in said and reason in said


def test_a_preview_takes_a_new_result_ends_when_idle_stopped_or_discarded_and_counts_against_a_limit(team):
    (ann := team[0]).configure(f"{SCRIPTED}[host]\npreview_idle_minutes = 0.002")
    project(ann)
    work = ann.run(agent("a", "touch new"))
    assert ended(ann, started(ann, work)) == "nobody used it for 0.002 minutes"
    ann.configure(f"{SCRIPTED}[host]\nmax_previews = 1")
    assert started(ann, work)["state"] == "running"
    assert "at most 1 preview" in ann("preview", "--agent", "a", expect=1).stderr
    ann("add", "--name", "b", "--brief", "touch newer", "--harness", "scripted")
    ann("wait")
    assert started(ann, work)["commit"] == ann.work(work)["result"]["commit"] != work["result"]["commit"]
    assert ann.json("preview", "--stop")["state"] == "stopped"
    assert started(ann, work, agent="a")["state"] == "running"
    ann("discard", "--yes")
    eventually(lambda: not ann.json("previews"))
    assert not processes_in(ann.home.host.root / "projects")


def test_without_a_preview_command_it_says_how_to_add_one(team):
    (ann := team[0]).project()
    ann.run(agent("a", "touch new"))
    assert 'preview = "npm run dev' in ann("preview", expect=1).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has 127.0.0.2 by default")
def test_off_loopback_a_members_own_host_forwards_it_unless_previews_have_a_domain(team, shown):
    """The last to use the team, since it moves the coordinator."""
    ann, bob = team
    assert "not a domain" in ann("preview-domain", "https://previews.test/", expect=2).stderr
    ann("preview-domain", f"*.previews.test:{urlsplit(ann.api.url).port}")
    ann("up", "--address", "127.0.0.2")
    eventually(lambda: ann.api.get("/api/previews", work=shown["work"]))
    named = bob.json("preview", shown["work"])
    with visitor(named, ssl.create_default_context(cadata=ann.home.sign_in.authority)) as browser:
        assert browser.get(named["url"]).headers["set-cookie"].startswith("__Host-")
        assert browser.get("/page").text == "canary-page"
    ann("preview-domain", "--remove")
    forwarded = bob.json("preview", shown["work"])
    with visitor(forwarded) as browser:
        assert (forwarded["through"], browser.get(forwarded["url"]).text) == ("bob", "canary-page")
        with browser.websocket("/echo", subprotocols=["a"], headers={"Origin": forwarded["origin"]}) as socket:
            assert socket.receive_text(60)
            bob("down")
    assert not processes_in(bob.home.host.root / "projects")
