"""The dashboard under hostile text, floods, lost connections and a reverse proxy. The agents are scripted."""

import itertools
import json
import re
import shlex
import socket
from contextlib import closing
from urllib.parse import urlsplit

from playwright.sync_api import expect

from plait_coordinator.authority import Authority
from tests.rig import coding_tools
from tests.rig.chromium import press
from tests.rig.machines import agent
from tests.rig.model import ScriptedModel, Text, bash
from tests.rig.relay import TlsProxy

HOSTILE = (
    '<img src=x onerror="window.owned=1"><script>window.owned=1</script> [link](javascript:window.owned=1)'
    " ![picture](http://remote.invalid/a.png) \x1b]0;title\x07"
)


def test_what_people_and_agents_write_stays_text(browse, machine, claude):
    tool, alpha = coding_tools.load("claude"), machine("alpha")
    save = bash(f"printf %s {json.dumps(HOSTILE)} > {shlex.quote('<img src=y>.html')}")
    with ScriptedModel(tool.dialect, lambda _: [save, Text(f"# **Bold**\n\nSaid {HOSTILE}")]) as model:
        alpha.use((tool, model))
        alpha.project()
        work = alpha.run(agent("a", "x", harness="claude"), request=HOSTILE.partition("\x1b")[0])
    page = browse(alpha)

    for path in "/works", "/agents", f"/works/{work['id']}/review", f"/works/{work['id']}":
        answer = page.goto(path)
        expect(page.locator("main")).to_contain_text("<script>window.owned=1</script>")
        if work["id"] in path:
            expect(page.locator("main")).to_contain_text("<img src=y>.html")
        assert "unsafe" not in answer.headers["content-security-policy"]
        assert page.evaluate("window.owned") is None
    expect(page.locator(".markdown strong").last).to_have_text("Bold")
    expect(page.locator(".markdown")).to_contain_text("[image picture http://remote.invalid/a.png]")
    expect(page.locator("main").locator("img, script, a[href^=javascript]")).to_have_count(0)


def test_a_page_that_is_signed_out_says_so_and_gets_no_more(browse, alpha):
    page = browse(alpha)
    for secret in alpha.api.get("/api/tokens"):
        if secret["purpose"] == "session":
            alpha.api.call("DELETE", f"/api/tokens/{secret['id']}")

    expect(page.get_by_role("alert")).to_contain_text("You are signed out")
    page.reload()
    expect(page).to_have_url(re.compile("/sign-in$"))


def test_under_a_flood_behind_a_tls_proxy_stop_answers_and_a_cut_leaves_no_gap(browse, machine, gate, tmp_path):
    alpha, first, last = machine("alpha"), gate(), gate()
    alpha("up"), alpha.project()
    flood = f"seq 1 50000; {first}; seq 50001 100000; {last}"
    work = alpha.start(*(agent(f"a{number}", flood) for number in range(8)))
    (certificate := tmp_path / "proxy.pem").write_bytes(Authority().for_server("plait.localhost"))
    own = urlsplit(alpha.api.url)
    with (
        closing(TlsProxy(own.port, certificate)) as proxy,
        socket.create_connection((own.hostname, own.port)) as stalled,
    ):
        alpha("public-url", f"https://plait.localhost:{proxy.port}")
        url = f"/api/agents/{work['agents'][1]['id']}/transcript?follow=true"
        headers = f"Host: {own.netloc}\r\nAuthorization: Bearer {alpha.home.sign_in.token}"
        stalled.sendall(f"GET {url} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        page = browse(alpha, ignore_https_errors=True)
        page.goto(f"/works/{work['id']}")
        transcript = page.get_by_role("region", name="Transcript")
        expect(transcript).to_contain_text("50000")
        page.get_by_label("Guidance for a0").fill("Half typed")

        proxy.down()
        expect(page.get_by_role("alert")).to_contain_text("out of date")
        first.open()
        proxy.up()

        expect(page.get_by_role("alert")).to_have_count(0)
        expect(transcript).to_contain_text("100000")
        expect(page.get_by_label("Guidance for a0")).to_have_value("Half typed")
        press(page, "Stop")
        expect(page.get_by_role("navigation", name="The work's agents")).to_contain_text("stopped")
        transcript.evaluate("rows => rows.scrollTo(0, 0)")
        press(page, "Show all that came before")
        expect(transcript).to_contain_text("100000")
        for place, line in (0, "1"), (0.5, "50000"):
            transcript.evaluate(
                "(rows, place) => rows.scrollTo(0, place * (rows.scrollHeight - rows.clientHeight))", place
            )
            expect(transcript).to_contain_text(re.compile(rf"(^|\n){line}\n"), use_inner_text=True)
            shown = [int(each) for each in transcript.inner_text().split()]
            assert all(after == before + 1 for before, after in itertools.pairwise(shown))


def test_a_request_that_is_told_to_slow_down_is_repeated(browse, machine):
    (alpha := machine("alpha"))("up", "--name", "alpha")
    page = browse(alpha)
    page.route("**/api/invitations", lambda route: route.fulfill(status=429, headers={"Retry-After": "1"}), times=1)
    page.goto("/hosts")
    press(page, "Add a machine")
    expect(page.locator("body")).to_contain_text("plait host join")
