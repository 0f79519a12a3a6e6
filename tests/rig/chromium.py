"""The real Chromium, signed in to a coordinator as a person would."""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.rig import tools

_AXE = Path(__file__).parents[2] / "web/ui/node_modules/axe-core/axe.min.js"
_ONLY_LOOPBACK = "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
expect.set_options(timeout=45_000)


@contextmanager
def chromium():
    """While it is open, this thread can run no event loop of its own."""
    if not (program := tools.system_program("chromium", "chromium")):
        raise tools.Unavailable("Chromium is not installed.")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": "/usr/bin:/bin"}
        with playwright.chromium.launch(executable_path=program, args=[_ONLY_LOOPBACK], env=env) as browser:
            yield browser


@contextmanager
def signed_in(browser, machine, member=None, **options):
    """A page on Attention. Fails if any script fails, the policy is broken, or anything is asked of another site."""
    link, problems = machine.api.post("/api/sign-in-links", {"member": member})["url"], []
    origin = "{}://{}".format(*urlsplit(link))
    options = {"viewport": {"width": 1440, "height": 900}, "base_url": origin, "locale": "en-GB", **options}
    with browser.new_context(**options) as context:
        context.set_default_timeout(45_000)
        context.on("weberror", lambda error: problems.append(error.error.stack))
        context.on("request", lambda request: request.url.startswith(origin) or problems.append(request.url))
        context.on("console", lambda said: "Content Security Policy" in said.text and problems.append(said.text))
        page = context.new_page()
        page.goto(link)
        press(page, "Sign in")
        page.get_by_role("navigation", name="Pages").wait_for()
        yield page
    assert problems == []


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def choose(page, within, of, name):
    """From the menu that holds the rest of something's actions."""
    press(within, f"More for {of}")
    page.get_by_role("menuitem", name=name).click()


def violations(page, **options):
    """All that axe finds serious or critical."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(_AXE.read_text())
    found = page.evaluate("async (how) => (await axe.run({resultTypes: ['violations'], ...how})).violations", options)
    grave = [each for each in found if each["impact"] in ("serious", "critical")]
    return [(each["id"], node["html"][:200], node["failureSummary"]) for each in grave for node in each["nodes"][:3]]
