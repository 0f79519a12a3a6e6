"""Every page, light, dark and narrow. With SCREENSHOTS naming a folder, a picture of each goes there."""

import os
from pathlib import Path

from playwright.sync_api import expect

from tests.rig.chromium import PHONE, press, violations
from tests.rig.scene import scene

WIDE = {"width": 1440, "height": 900}
# Only colours differ in the dark.
LOOKS = {
    "dark": ("dark", WIDE, {"runOnly": ["color-contrast", "link-in-text-block"]}),
    "narrow": ("light", PHONE["viewport"], {"rules": {"color-contrast": {"enabled": False}}}),
    "light": ("light", WIDE, {}),
}
TOO_WIDE = "[document.documentElement, document.querySelector('main')].some(e => e.scrollWidth > e.clientWidth)"
LAST_TO_COME = {
    "attention": "Deny with a reason",
    "composer": "combines the writers",
    "work": "shared_limits.py",
    "conflict": "Take both",
    "review": "Too many requests",
}


def faults(page, name):
    found = []
    for look, (scheme, size, rules) in LOOKS.items():
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        expect(page.locator("h1")).to_be_visible()
        expect(page.locator(".loading")).to_have_count(0)
        found += [(name, look, *each) for each in violations(page, **rules) + [("too wide",)] * page.evaluate(TOO_WIDE)]
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{look}.png"))
    return found


def test_no_page_has_a_serious_fault_of_access_or_overflows(browse, machine, gate, claude):
    alpha, found = machine("alpha"), []
    with scene(alpha, machine("beta"), gate()) as paths:
        page = browse(alpha)
        for name, path in paths.items():
            page.evaluate("(path) => history.pushState(null, '', path)", path)
            page.get_by_text(LAST_TO_COME.get(name, "Plait")).first.wait_for()
            if name not in LAST_TO_COME:
                expect(page.locator("h1")).to_contain_text(name.title())
            found += faults(page, name)
        press(page, "Show a QR code")
        page.get_by_role("img", name="QR code").wait_for()
        found += faults(page, "dialog")
        press(page, "Close")
        page.keyboard.press("Control+k")
        page.get_by_text("Record who reads orders").wait_for()
        found += faults(page, "palette")
    assert found == []


def test_the_first_run_page_follows_each_step_to_a_first_work(browse, machine):
    alpha = machine("alpha")
    assert "/sign-in#" in alpha("up", "--name", "alpha").stderr
    page = browse(alpha)
    expect(page.get_by_text("plait link")).to_be_visible()
    assert faults(page, "first-run") == []

    alpha.project(name="shop")
    alpha("link")

    expect(page.get_by_text("plait link")).to_have_count(0)
    page.get_by_role("link", name="Write a request").click()
    expect(page.get_by_label("In the project")).to_contain_text("shop")
