"""Links, sessions and OpenID Connect, and the requests that a cookie does not authorise."""

import asyncio
import html
import itertools
import re
import socket
import ssl
import stat
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import psutil
import pytest

from plait.client import Client
from plait_coordinator.coordinator import Coordinator
from plait_coordinator.settings import Settings
from plait_coordinator.team.browsers import FRESH_SECONDS
from plait_coordinator.team.sign_in import LINK_LIFE, SESSION_LIFE
from plait_host_agent.membership import joining
from plait_proto.errors import PlaitError
from plait_proto.wire import JoinCode, Port
from tests.rig import browsing, tools
from tests.rig.browsing import CLIENT_ID, CLIENT_SECRET, Browser
from tests.rig.machines import agent

_numbers = itertools.count()


@pytest.fixture(scope="module")
def alpha(make_machine, tmp_path_factory):
    with closing(make_machine(tmp_path_factory.mktemp("sign-in") / "alpha")) as alpha:
        alpha("up", "--name", "alpha")
        yield alpha


@pytest.fixture
def browse(alpha):
    with ExitStack() as stack:
        yield lambda url=alpha.api.url, **options: stack.enter_context(Browser(url, **options))


@pytest.fixture
def browser(browse):
    return browse()


@pytest.fixture
def name(alpha):
    """A new viewer's, whose address is NAME@example.com."""
    name = f"ada{next(_numbers)}"
    alpha.api.post("/api/members", {"name": name, "role": "viewer", "email": f"{name}@example.com"})
    return name


@pytest.fixture
def signed_in(alpha, browser, name):
    browser.use(link(alpha, name))
    return browser


@pytest.fixture(scope="module")
def issuer(alpha):
    tools.node(), tools.oidc_provider()
    with browsing.provider(alpha.folder, alpha.json("sso", "show")["redirect_uri"]) as issuer:
        set_provider(alpha, issuer)
        yield issuer


def set_provider(alpha, issuer, secret=CLIENT_SECRET):
    return alpha("sso", "set", issuer, "--client-id", CLIENT_ID, input=secret)


def link(alpha, name=None):
    return alpha.api.post("/api/sign-in-links", {"member": name})["url"]


def secrets(alpha, name, purpose):
    return [each for each in alpha.api.get("/api/tokens", member=name) if each["purpose"] == purpose]


def stored(alpha):
    files = [path for path in alpha.home.coordinator.rglob("*") if path.is_file()]
    return b"".join(path.read_bytes() for path in files).decode(errors="replace")


def routes(browser):
    paths = browser.get("/api/openapi.json").json()["paths"]
    return [(method, re.sub(r"\{\w+\}", "absent", path)) for path, methods in paths.items() for method in methods]


def test_a_link_survives_being_fetched_and_signs_one_browser_in(alpha, browse, name):
    url = alpha("sign-in", "--member", name).stdout.strip()
    scanner, browser, late = browse(), browse(), browse()
    assert (scanner.get(url).status_code, scanner.who()) == (200, None)

    page = browser.use(url)

    assert (page.url.path, f"signed in as <b>{name}</b>, viewer" in browser.get("/sign-in").text) == ("/", True)
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert (browser.who(), browser.get("/api/works").status_code) == (name, 200)
    assert ("was used already" in late.use(url).text, late.who()) == (True, None)
    (cookie,) = browser.cookies.jar
    assert (cookie.has_nonstandard_attr("HttpOnly"), cookie.get_nonstandard_attr("SameSite")) == (True, "strict")
    assert not urlsplit(url).query
    assert not any(secret in stored(alpha) for secret in (urlsplit(url).fragment, cookie.value))


@pytest.mark.parametrize("body", [b"", b"secret=wrong", b"secret=%ff%00", b"\xff"])
def test_an_unknown_link_is_refused_in_words(browser, body):
    page = browser.post("/sign-in", content=body, headers={"Origin": browser.origin})
    assert (page.status_code, "This link is not known here." in page.text) == (401, True)


def test_a_stranger_cannot_send_the_page_a_large_body(browser):
    assert browser.submit("/sign-in", secret="x" * 5000).status_code == 413


def test_links_and_sessions_expire(tmp_path):
    coordinator, now = Coordinator(tmp_path, Settings(port=1)), datetime.now(UTC)
    with closing(coordinator.state.database):
        coordinator.state.clock = lambda: now
        desk = coordinator.desk(coordinator.access.member(coordinator.access.new_token()))
        session, unused = coordinator.sign_in.by_link(desk.sign_in.link(None)[1]), desk.sign_in.link(None)[1]
        now += LINK_LIFE
        with pytest.raises(PlaitError, match="This link has expired"):
            coordinator.sign_in.by_link(unused)
        assert coordinator.access.member(session, "session")
        now += SESSION_LIFE
        assert not coordinator.access.member(session, "session")


def test_a_secret_serves_only_its_own_purpose(alpha, signed_in, browse, name):
    (cookie,) = signed_in.cookies.jar
    unused = urlsplit(link(alpha, name)).fragment
    for secret in (cookie.value, unused):
        assert browse(headers={"Authorization": f"Bearer {secret}"}).who() is None
    for secret in (alpha.home.sign_in.token, unused):
        assert browse(cookies={cookie.name: secret}).who() is None


@pytest.mark.parametrize("how", ["sign-out", "revoking", "removal", "a new sign-in"])
def test_a_session_ends_on_the_server(alpha, signed_in, browse, name, how):
    copy = browse(cookies=dict(signed_in.cookies))
    assert copy.who() == name
    match how:
        case "sign-out":
            assert "To sign in" in signed_in.submit("/sign-in/out").text
            assert not signed_in.cookies
        case "revoking":
            alpha.api.call("DELETE", f"/api/tokens/{secrets(alpha, name, 'session')[0]['id']}")
        case "removal":
            alpha.api.call("DELETE", f"/api/members/{name}")
        case "a new sign-in":
            signed_in.use(link(alpha))
    assert copy.who() is None


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example", "Origin": "http://127.0.0.1.other.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused_everywhere(alpha, signed_in, headers):
    cookie = {"Cookie": "; ".join(map("=".join, signed_in.cookies.items()))}
    pages = [("get", "/sign-in"), ("post", "/sign-in"), ("post", "/sign-in/out"), ("get", "/sign-in/sso")]
    for method, path in (*routes(signed_in), *pages):
        for proof in (cookie, {"Authorization": f"Bearer {alpha.home.sign_in.token}"}):
            assert signed_in.request(method, path, headers=headers | proof).status_code == 403, path


@pytest.mark.parametrize("source", ["cross-site", "same-site", ""])
def test_a_cookie_counts_only_when_the_browser_says_that_an_own_page_asked(signed_in, name, source):
    headers = {"Sec-Fetch-Site": source}
    for method, path in (*routes(signed_in), ("post", "/sign-in"), ("post", "/sign-in/out")):
        assert signed_in.request(method, path, headers=headers).status_code == 403, path
    page = signed_in.get("/sign-in", headers=headers)
    assert (page.status_code, name in page.text, signed_in.who()) == (200, False, name)


def test_a_change_by_cookie_needs_the_own_origin(signed_in):
    assert signed_in.post("/api/sign-in-links").status_code == 403
    assert signed_in.post("/api/sign-in-links", headers={"Origin": signed_in.origin}).status_code == 201


def test_by_default_the_coordinator_listens_on_loopback_only(alpha):
    sockets = psutil.Process(alpha.pid("coordinator")).net_connections()
    listening = {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == psutil.CONN_LISTEN}
    assert listening == {"127.0.0.1"}


def test_a_token_works_at_a_tunnels_port(alpha, browse):
    assert browse(headers={"Host": "localhost:1", "Authorization": f"Bearer {alpha.home.sign_in.token}"}).who()


def test_over_tls_the_cookie_is_secure_and_its_own_and_only_a_token_may_use_another_name(signed_in, machine, browse):
    beta = machine("beta")
    with beta.serving("--address", "127.0.0.2"):
        sign_in = beta.home.sign_in
        trust = ssl.create_default_context(cadata=sign_in.authority)
        url = link(beta)
        assert url.startswith("https://127.0.0.2:")
        browser = browse(sign_in.url, verify=trust)
        browser.use(url)
        (cookie,), (other,) = browser.cookies.jar, signed_in.cookies.jar
        assert (bool(browser.who()), cookie.secure) == (True, True)
        assert cookie.name.startswith("__Host-") and not cookie.name.endswith(other.name)

        tunnel, token = {"Host": "tunnel.example:9"}, {"Authorization": f"Bearer {sign_in.token}"}
        assert browser.get("/api/me", headers=tunnel | token).status_code == 200
        for more in ({"Cookie": f"{cookie.name}={cookie.value}"}, token | {"Origin": "https://tunnel.example:9"}):
            assert browser.get("/api/me", headers=tunnel | more).status_code == 403


def test_behind_a_proxy_the_public_url_is_served_with_the_checks_still_on(alpha, browse, name, request):
    public = "https://plait.example.com"
    proxy = browse(headers={"Host": "plait.example.com"})
    assert "plait public-url" in proxy.get("/sign-in").text
    request.addfinalizer(lambda: alpha("public-url", "--remove"))
    assert alpha.json("public-url", "HTTPS://Plait.example.com:443/") == {"public_url": public}

    url = link(alpha, name)
    assert url.startswith(f"{public}/sign-in#")
    form = {"secret": urlsplit(url).fragment}
    answer = proxy.post("/sign-in", data=form, headers={"Origin": public}, follow_redirects=False)

    assert (answer.headers["location"], "Secure" in answer.headers["set-cookie"]) == ("/", True)
    proxy.headers["Cookie"] = answer.headers["set-cookie"].partition(";")[0]
    assert proxy.who() == name
    with proxy.stream("GET", "/api/events/live") as live:
        assert next(live.iter_lines())
    for origin in ("http://plait.example.com", f"{public}:8443", alpha.api.url):
        assert proxy.get("/api/me", headers={"Origin": origin}).status_code == 403


async def test_what_one_replica_is_told_holds_for_the_others(tmp_path):
    settings = Settings(port=1, database=f"sqlite:///{tmp_path}/shared")
    one, two = (Coordinator(tmp_path / name, settings) for name in ("one", "two"))
    with closing(one.state.database), closing(two.state.database):
        await two.browsers.refresh()
        one.browsers.change(preview_domain="previews.example.net")
        told = one.browsers.change(public_url="https://plait.example.com")
        await asyncio.sleep(FRESH_SECONDS * 1.1)
        await two.browsers.refresh()
        assert (two.browsers.known, told.preview_domain, two.site()) == (told, "previews.example.net", told.public_url)
        assert one.certificate() == two.certificate()


@pytest.mark.parametrize("url", ["", "http://example.com", "https://example.com/plait", "https://a:b", "https://u:p@a"])
def test_an_unfit_public_url_is_refused(alpha, url):
    alpha("public-url", url, expect=2)


@pytest.mark.parametrize("proof", ["token", "session"])
@pytest.mark.parametrize("loss", ["revoked", "may not see code"])
def test_streams_end_before_they_give_anything_to_one_who_lost_the_right(alpha, signed_in, name, gate, proof, loss):
    alpha.project()
    first, last = gate(), gate()
    work = alpha.start(agent("a", f"echo before; {first}; echo after; {last}"))
    sight, follower = f"/api/members/{name}/code/{work['project']}", signed_in
    alpha.api.call("PUT", sight)
    if proof == "token":
        token = follower.post("/api/tokens", json={"name": "x"}, headers={"Origin": follower.origin}).json()["token"]
        follower.headers["Authorization"] = f"Bearer {token}"
    first.reached()
    with (
        follower.stream("GET", f"/api/agents/{work['agents'][0]['id']}/transcript?follow=true") as transcript,
        follower.stream("GET", f"/api/events/live?work={work['id']}") as events,
    ):
        said, happened = transcript.iter_lines(), events.iter_lines()
        assert any("before\\n" in line for line in said) and any("work.created" in line for line in happened)

        alpha.api.call("DELETE", f"/api/tokens/{secrets(alpha, name, proof)[0]['id']}" if loss == "revoked" else sight)
        first.open()
        alpha.api.post(f"/api/works/{work['id']}/comments", {"text": "x"})

        for lines, news in ((said, "after\\n"), (happened, "comment.added")):
            with pytest.raises(httpx2.RemoteProtocolError):
                assert not any(news in line for line in lines)


def test_a_member_signs_in_at_the_provider_by_a_verified_address(alpha, issuer, browser, name):
    assert "/sign-in/sso" in browser.get("/sign-in").text
    back = browser.at_provider(f"one {name.upper()}@example.com")

    assert browser.get(back, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200

    assert browser.who() == name
    assert [each["name"] for each in secrets(alpha, name, "account")] == [f"one at {issuer}"]
    assert "has expired" in browser.get(back).text


@pytest.mark.parametrize(
    ("account", "words"),
    [
        ("one {}@example.com unverified", "has not verified"),
        ("one", "has not verified"),
        ("one <i>{}@example.com", "No member has the address &lt;i&gt;"),
    ],
)
def test_any_other_account_is_refused(issuer, browser, name, account, words):
    page = browser.get(browser.at_provider(account.format(name)))
    assert (page.status_code, words in page.text, browser.who()) == (403, True, None)


def test_an_address_stays_with_its_first_account_until_that_is_revoked(alpha, issuer, browse, name):
    def attempt(subject):
        page = (browser := browse()).get(browser.at_provider(f"{subject} {name}@example.com"))
        return browser.who() or page.text

    assert attempt("one") == attempt("one") == name
    alpha("token", "revoke", re.search(r"Another account .* revoke (\w+)", attempt("two"))[1])
    assert attempt("two") == name
    alpha.api.call("DELETE", f"/api/members/{name}")
    assert "No member has the address" in attempt("two")


def test_an_address_in_two_teams_chooses_between_them(alpha, issuer, browser, name):
    code = JoinCode.parse(alpha.api.post("/api/teams", {"name": "other", "admin": "olga"})["code"])
    found = joining.find(code.address, code.port - Port.ENROLMENT, code.authority)
    olga = Client(found.url, joining.enrol(found, code.secret, "theirs")[1])
    olga.post("/api/members", {"name": "twin", "role": "viewer", "email": f"{name}@example.com"})
    account = f"one {name}@example.com"

    choices = re.findall(r'<li><a href="(.*?)"', browser.get(browser.at_provider(account)).text)

    assert browser.who() is None
    assert {browser.get(browser.at_provider(account, choice)) and browser.who() for choice in choices} == {name, "twin"}


@pytest.mark.parametrize("wrong", ["state", "nonce", "code_verifier"])
def test_the_providers_answer_counts_only_for_the_sign_in_that_asked(issuer, browse, name, wrong):
    back = (browser := browse()).at_provider(f"one {name}@example.com")
    assert "began in another browser" in browse().get(back).text
    cookie = next(each for each in browser.cookies.jar if "flow" in each.name)
    cookie.value = urlencode(dict(parse_qsl(cookie.value.strip('"'))) | {wrong: "x" * 48})
    assert (browser.get(back).is_error, browser.who()) == (True, None)


def test_a_refusal_at_the_provider_is_shown(issuer, browser):
    cancel = re.search(r'href="([^"]*/abort)"', browser.get("/sign-in/sso").text)[1]
    assert "did not sign you in: access_denied" in browser.get(cancel).text


def test_a_provider_that_is_set_up_wrongly_says_how_and_its_secret_stays_private(alpha, issuer, browse, name, request):
    request.addfinalizer(lambda: set_provider(alpha, issuer))
    said = set_provider(alpha, issuer, "wrong-secret")
    page = (browser := browse()).get(browser.at_provider(f"one {name}@example.com"))
    assert "invalid_client" in page.text
    assert "wrong-secret" not in f"{said.stdout}{said.stderr}{alpha.json('sso', 'show')}{page.text}"
    files = [path for path in alpha.home.coordinator.rglob("*") if path.is_file()]
    holders = [path for path in files if b"wrong-secret" in path.read_bytes()]
    assert {(path.name.partition("-")[0], stat.S_IMODE(path.stat().st_mode)) for path in holders} == {
        ("plait.db", 0o600)
    }

    set_provider(alpha, f"{issuer}/")
    assert f"it calls itself {issuer}" in html.unescape(browser.get("/sign-in/sso").text)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        set_provider(alpha, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert browser.get("/sign-in/sso").status_code == 503
    alpha("sso", "remove")
    assert "has no OpenID Connect provider" in browser.get("/sign-in/sso").text
