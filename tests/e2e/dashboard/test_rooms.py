"""Rooms and rivals in Chromium. The agents are scripted: shell commands, or real tools on a scripted model."""

import json
import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.e2e.dashboard.test_looks import faults
from tests.e2e.test_rooms import CONFIG
from tests.rig.chromium import choose, press
from tests.rig.machines import SCRIPTED
from tests.rig.model import Held, Text, Think, bash

# What a page can reach from inside its frame.
REACH = """async () => {
    const tries = [() => parent.document.title, () => document.cookie, () => localStorage, () => fetch("/api/me")];
    return (await Promise.allSettled(tries.map(async (each) => each()))).map(({status}) => status);
}"""


@pytest.fixture
def alpha(alpha):
    ranking = json.dumps(["sh", "-c", """cat >/dev/null; echo '{"order": ["B", "A"], "reasons": "Shorter."}'"""])
    alpha.configure(f"{CONFIG}[harnesses.judge]\ncommand = {ranking}\n")
    yield alpha
    alpha.configure(SCRIPTED)


def open_room(page, name, project="None: begin with no files"):
    page.get_by_role("link", name="Rooms").click()
    press(page, "New room…")
    page.get_by_label("Name").fill(name)
    page.get_by_label("In the project").select_option(project)
    press(page, "Create")
    expect(page.locator("dialog [role=alert], .rounds .empty")).to_contain_text("Nothing has been said yet")


def say(page, text, *switches):
    expect(page.get_by_role("dialog")).to_have_count(0)  # behind one, the box takes no text
    page.get_by_label("Message").fill(text)
    for name in switches:
        page.get_by_role("checkbox", name=name).check()
    press(page, "Send")
    expect(page.get_by_label("Message")).to_be_empty()


def answer(page, round, name):
    return page.get_by_role("region", name=f"Round {round}").get_by_role("article", name=f"Answer of {name}")


def test_real_tools_propose_through_a_reload_then_criticise_sum_up_and_relay_one_page(browser, browse, equip):
    held = {name: Held(Text(f"Idea of **{name}**, who heard 0.")) for name in ("claude", "codex")}

    def script(prompt):
        name, message = re.search(r"You are (\w+), one", prompt)[1], prompt.rpartition("# The message to answer")[2]
        if "Propose" in message:
            return [Think("Look first."), bash(f"echo {name}-looks"), held[name]]
        if "Improve" in message:
            line = f"<script>document.write('<p>{name} after $(cat index.html 2>/dev/null | wc -l)</p>')</script>"
            return [bash(f'echo "{line}" >> index.html'), Text("Done.")]
        return [Text(f"Idea of **{name}**, who heard {len(re.findall('Idea of', prompt))}.")]

    alpha, _ = equip("claude", "codex", script=script)
    alpha.home.config.write_text(alpha.home.config.read_text().replace(SCRIPTED, ""))
    alpha("up", "--name", "alpha")
    page = browse(alpha)
    open_room(page, "ideas")

    say(page, "@all Propose.")
    for reload in True, False:
        for name in held:
            expect(answer(page, 1, name).get_by_role("region", name="Transcript")).to_contain_text(f"{name}-looks")
        if reload:
            page.reload()
    for each in held.values():
        each.release()
    for name in held:
        expect(answer(page, 1, name)).to_contain_text(re.compile(f"Retry.*Idea of {name}, who heard 0"))

    page.get_by_label("Message").press_sequentially("@cod\nCriticise.")
    page.keyboard.press("Control+Enter")
    expect(answer(page, 2, "codex")).to_contain_text(re.compile("Retry.*Idea of codex, who heard 2"))
    choose(page, page, "this room", "Add a participant")
    page.get_by_label("Name").fill("editor")
    page.get_by_label("Harness").select_option("claude")
    press(page, "Add")
    say(page, "@editor Sum up.")
    expect(answer(page, 3, "editor")).to_contain_text(re.compile("Retry.*Idea of editor, who heard 3"))
    for version, name in enumerate(("claude", "codex", "editor"), 1):
        say(page, f"@{name} Improve the page.", "Edit files")
        page.get_by_text(f"The files are now version {version}").wait_for()

    written = ["claude after 0", "codex after 1", "editor after 2"]
    expect(page.frame_locator("iframe").locator("p")).to_have_text(written)
    assert faults(page, "room") == []
    # In a context of its own, as the fixture's fails at whatever a policy has to block.
    with browser.new_context(storage_state=page.context.storage_state()) as context:
        other = context.new_page()
        other.goto(page.url)
        assert other.frame_locator("iframe").locator("p").last.evaluate(REACH) == ["rejected"] * 4


def test_rivals_are_judged_and_chosen_and_a_conflict_leaves_the_room_its_version(browse, alpha):
    project, page = alpha.json("link")["id"], browse(alpha)
    open_room(page, "copy", project)
    room = page.url.rpartition("/")[2]

    task = "echo by $PLAIT_AGENT > app.txt; mkdir 'z b'; touch 'z b/c'; echo I am $PLAIT_AGENT"
    say(page, f"@ann @bob\n```\n{task}\n```", "Edit files", "Rivals")
    press(page, "Judge…")
    page.get_by_label("Harness").select_option("judge")
    press(page, "Judge")
    first = page.get_by_role("list", name="Ranking").get_by_role("listitem").first
    first.wait_for()
    expect(first).to_have_text(
        f"{alpha.api.get(f'/api/works/{room}')['contests'][0]['letters']['B']} which it knew as B"
    )
    expect(answer(page, 1, "ann")).to_contain_text(re.compile("Costunknown.*I am ann"))
    page.goto(f"/works/{room}/rivals")
    press(page, "diffs")
    expect(page.get_by_role("region", name="Diff of bob")).to_contain_text("+by bob")
    expect(page.get_by_role("region", name="Diff of bob").get_by_role("heading")).to_have_text(["app.txt", "z b/c"])
    assert faults(page, "rivals") == []
    press(page.get_by_role("article", name="Answer of bob"), "Use this one")
    page.goto(f"/rooms/{room}")
    expect(page.get_by_role("region", name="app.txt")).to_contain_text("by bob")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.path().read_text() == "by bob\n"

    mate = browse(alpha, alpha.api.post("/api/members", {"name": f"m{uuid.uuid4().hex[:6]}", "role": "editor"})["name"])
    mate.goto(f"/rooms/{room}")
    mate.get_by_label("Message").fill("@all\n```\necho $PLAIT_AGENT again > app.txt\n```")
    mate.get_by_label("Edit files").check()
    press(mate, "Suggest")
    press(page, "Send to the agents")
    page.get_by_text("Take both").wait_for()
    assert faults(page, "room-conflict") == []
    press(page, "Keep the room's version")
    page.get_by_text("Restored the files of version 1.").wait_for()
    page.get_by_label("Version", exact=True).select_option("0")
    press(page, "Restore")
    press(page, "compare")
    expect(page.get_by_role("region", name="Diff")).to_contain_text(re.compile(r"-by bob.*\+one"))

    choose(page, answer(page, 1, "bob"), "bob", "Drop this answer")
    expect(answer(mate, 1, "bob")).to_have_class(re.compile("dropped"))
    say(page, "@ann\n```\necho try $PLAIT_ATTEMPT\n```")
    press(answer(page, 5, "ann"), "Retry")
    expect(answer(page, 5, "ann")).to_contain_text(re.compile("Retry.*try 2"))
    page.get_by_label("Attempt of ann").select_option("1")
    press(page, "Make this one count")
    expect(answer(page, 5, "ann")).to_contain_text(re.compile("Attempt 1: counts.*try 1"))
