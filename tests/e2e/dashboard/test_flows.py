"""What a team does in the dashboard, in Chromium against real hosts. The agents are scripted."""

import re
import uuid

import pytest
from playwright.sync_api import expect

from tests.rig.chromium import PHONE, choose, press
from tests.rig.gitea import gitea  # noqa: F401
from tests.rig.machines import agent, eventually, named
from tests.rig.repos import commit, git

LINES = "".join(f"{number}\n" for number in range(1, 41))
PASTE = """(field) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File(["from the clipboard"], "shot.txt"));
    field.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
}"""


@pytest.fixture
def member(alpha):
    return lambda role: alpha.api.post("/api/members", {"name": f"m{uuid.uuid4().hex[:6]}", "role": role})["name"]


def test_from_the_composer_to_a_pull_request_published_on_a_phone(browse, alpha, beta, gitea):  # noqa: F811
    hosted = gitea.project()
    hosted.adopt(alpha.cwd)
    hosted.sign_in(alpha.folder)
    for key, value in ("name", "Ann"), ("email", "ann@example.invalid"):
        git(alpha.cwd, "config", f"user.{key}", value)
    project, page = alpha.json("link")["id"], browse(alpha)
    page.goto(f"/new?project={project}")
    page.get_by_label("Request", exact=True).fill("Add two files")
    page.get_by_label("Request", exact=True).evaluate(PASTE)
    page.get_by_text("shot.txt", exact=True).wait_for()
    press(page, "Run as Several Agents…")
    press(page, "Remove review")
    for typed in "test", "", "api":  # through the other's name, which must not take over what waits for it
        page.get_by_label("Name", exact=True).first.fill(typed)
    for name, brief in ("api", "grep -c shot.txt > api.txt"), ("test", "cp api.txt test.txt"):
        page.get_by_role("group", name=f"Agent {name}").get_by_label("Brief").fill(brief)
    page.get_by_role("group", name="Agent test").get_by_label("Host").select_option("beta")
    page.reload()
    expect(page.get_by_role("img", name="test waits for api, integration waits for test")).to_be_visible()
    assert alpha.api.get("/api/works", project=project) == []

    press(page, "Create Work and Agents")

    page.get_by_role("link", name="Integration and review").wait_for()
    page.get_by_role("link", name="Attention").click()
    page.get_by_role("navigation", name="Results to review").get_by_role("link", name="Add two files").click()
    expect(page.get_by_role("region", name="Diff")).to_contain_text("test.txt")
    press(page, "Approve")
    phone = browse(alpha, **PHONE)
    phone.goto(f"/?project={project}")
    press(phone, "Accept")
    press(phone, "Publish…")
    expect(phone.get_by_role("dialog")).to_contain_text(f"as {hosted.owner.name}")
    assert hosted.branches() == ["main"]
    press(phone, "Publish")
    link = page.get_by_role("link", name="Pull request")
    link.wait_for()
    (pull,) = hosted.api("GET", "/pulls")
    assert (link.get_attribute("href"), pull["title"]) == (pull["html_url"], "Add two files")
    assert int(git(hosted.folder, "show", f"{pull['head']['ref']}:test.txt")) > 0
    expect(phone.get_by_text("Nothing needs you")).to_be_visible()


def test_a_conflict_is_resolved_in_the_page_and_a_reload_loses_no_edit(browse, alpha, beta):
    commit(alpha.cwd, {"win.txt": "one\r\ntwo\r\n", "gone.txt": "old\n"})
    first = agent("a", r"printf 'one\r\nA\r\n' > win.txt; rm gone.txt")
    work = alpha.run(first, agent("b", r"printf 'one\r\nB\r\n' > win.txt; echo new > gone.txt", host="beta"), expect=3)
    page = browse(alpha)
    page.goto(f"/?project={work['project']}")
    page.get_by_role("link", name="See both sides").click()
    press(page, "All from a")
    page.get_by_label("File", exact=True).select_option("win.txt")
    expect(page.get_by_role("figure")).to_have_text(["So far: aA", "bB"])
    press(page, "Edited")
    expect(page.get_by_role("button", name="Resolve by hand and go on")).to_be_disabled()
    press(page, "Take both")
    editor = page.get_by_label("The whole file")
    editor.fill(editor.input_value() + "mine\n")
    press(page, "All from b")
    press(page, "Edited")
    page.reload()

    press(page, "Resolve by hand and go on")

    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_visible()
    alpha("apply")
    assert ((alpha.cwd / "win.txt").read_bytes(), (alpha.cwd / "gone.txt").exists()) == (
        b"one\r\nA\r\nB\r\nmine\r\n",
        False,
    )


def test_a_commenters_guidance_reaches_the_agent_once_the_driver_accepts_it(browse, alpha, member):
    work = alpha.run(agent("a", "echo secret-line > secret-path; grep -o 'Use tabs' > heard || true"))
    commenter, driver = browse(alpha, name := member("commenter")), browse(alpha)
    driver.goto(f"/?project={work['project']}")
    commenter.goto(f"/works/{work['id']}")
    expect(commenter.get_by_role("region", name="Agent a").get_by_text("changed 2 files")).to_be_visible()
    commenter.get_by_role("button", name="Start Again").click(force=True)
    expect(commenter.locator(".toast")).to_contain_text("needs the role editor")
    commenter.get_by_label("Guidance for a").fill("Use tabs")
    commenter.reload()
    commenter.get_by_label("Guidance for a").wait_for()
    commenter.keyboard.press("g")
    press(commenter.get_by_role("dialog"), "Propose")
    expect(commenter.get_by_role("dialog")).to_have_count(0)
    expect(commenter.get_by_label("Guidance for a")).to_be_empty()
    expect(driver.get_by_text(f"{name} proposes: Use tabs", exact=False)).to_be_visible()
    expect(driver).to_have_title(re.compile(r"\(\d+\) Plait"))
    driver.get_by_role("button", name="Accept", exact=True).wait_for()
    assert named(alpha.work(work), "a")["attempt"] == 1

    driver.keyboard.press("j")
    driver.locator("article[aria-current=true]").wait_for()
    driver.keyboard.press("a")

    expect(commenter.get_by_text("applied")).to_be_visible()
    assert alpha.files(alpha.json("wait"))["heard"].startswith("Use tabs")
    assert "secret-line" not in commenter.content()


def test_read_marks_outlast_a_new_attempt_and_line_comments_reach_their_writer(browse, alpha):
    commit(alpha.cwd, {"long.txt": LINES, "old.py": LINES})
    script = (
        "sed -i 's/^38$/end/' long.txt; if grep -q Rena[m]e; then sed -i '1i top' long.txt; else mv old.py new.py; fi"
    )
    work = alpha.run(agent("a", script), agent("b", "echo 'x = 1' > b.py"))
    page = browse(alpha)
    page.goto(f"/works/{work['id']}/review")
    diff = page.get_by_role("region", name="Diff")
    expect(diff.locator(".diff-hunk .tag")).to_have_text(["b", "a"])
    expect(diff).to_contain_text("old.py → new.py")
    press(page, "split")
    expect(diff.locator(".diff-lines", has_text="end").locator("code")).to_have_text(["38", "end"])
    diff.locator(".added", has_text="end").get_by_role("button").click()
    page.get_by_role("dialog").get_by_label("Comment").fill("Rename it")
    press(page, "Add comment")
    expect(diff).to_contain_text("not yet sent to a")
    page.keyboard.press("r")
    expect(page.get_by_text("3 files, 1 read")).to_be_visible()
    diff.locator(".diff-file", has_text="long.txt").get_by_label("Read").click()
    expect(page.get_by_text("3 files, 2 read")).to_be_visible()

    press(page, "Send 1 comment")

    expect(diff.locator(".added")).to_have_text(["1+top"])
    page.reload()
    expect(diff.locator(".added")).to_have_text(["1+top"])
    expect(page.get_by_text("3 files, 1 read")).to_be_visible()


def test_an_agent_is_steered_from_its_row_and_filters_live_in_the_url(browse, alpha, beta, gate):
    work = alpha.start(agent("a", str(hold := gate())), agent("b", "true", ["a"]))
    hold.reached()
    page = browse(alpha)
    page.goto(f"/agents?project={work['project']}")
    expect(page.get_by_role("article", name="b", exact=True)).to_contain_text("a has not finished")
    page.get_by_label("host", exact=True).select_option("alpha")
    page.reload()
    row = page.get_by_role("article", name="a", exact=True)
    expect(row).to_be_visible()
    expect(page.get_by_role("article", name="b", exact=True)).to_have_count(0)
    page.get_by_label("host", exact=True).select_option("")

    choose(page, row, "a", "Pause")
    press(row, "Resume")
    expect(row).to_contain_text("running")
    choose(page, row, "a", "Move")
    press(page.get_by_role("dialog"), "Move")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(row).to_contain_text("beta")
    choose(page, row, "a", "Stop")
    expect(row).to_contain_text("stopped")
    hold.open()
    choose(page, row, "a", "Start Again")

    eventually(lambda: alpha.work(work)["status"] == "combined")


def test_an_owner_consents_in_attention_and_cannot_approve_a_diff_that_no_host_shows(browse, machine):
    alpha, beta = machine("alpha"), machine("beta")
    alpha("up", "--name", "alpha")
    beta.join(alpha, "bob", "editor")
    beta.clone(alpha.project())
    work, page = alpha.start(agent("a", "echo new > a.txt", host="beta")), browse(alpha, "bob")

    press(page, "Agree for this work")

    alpha("wait")
    page.goto(f"/works/{work['id']}/review")
    expect(page.get_by_role("region", name="Diff")).to_contain_text("a.txt")
    alpha.kill(), beta.kill()
    expect(page.get_by_text("This is out of date. No host")).to_be_visible()
    page.reload()
    expect(page.get_by_text("This cannot be shown")).to_be_visible()
    expect(page.get_by_role("button", name="Approve", exact=True)).to_be_disabled()


def test_two_people_edit_a_draft_and_neither_loses_their_words(browse, alpha, member):
    project, first, second = alpha.json("link")["id"], browse(alpha), browse(alpha, member("editor"))
    first.goto(f"/new?project={project}")
    first.get_by_label("Request", exact=True).fill("Paginate orders")
    press(first, "Save as Draft")
    second.goto(f"/works?project={project}&q=paginate")
    second.get_by_role("link", name="Paginate orders").click()
    second.get_by_label("Request", exact=True).fill("Theirs")
    first.get_by_role("heading", name="Draft").wait_for()
    first.get_by_label("Request", exact=True).fill("Mine")

    press(first, "Save as Draft")

    expect(second.get_by_role("alert")).to_contain_text("while you were editing")
    expect(second.get_by_label("Request", exact=True)).to_have_value("Theirs")
    press(second, "Save mine over it")
    expect(first.get_by_label("Request", exact=True)).to_have_value("Theirs")
