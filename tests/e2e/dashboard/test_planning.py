"""A supervised plan in the dashboard. The planner, the writers and the verifier are scripted: shell commands."""

import json
import sys

import pytest
from playwright.sync_api import expect

from tests.e2e.dashboard.test_looks import faults
from tests.e2e.test_planning import PLAN, SPEC, fenced, verdict
from tests.rig.chromium import choose, press
from tests.rig.machines import SCRIPTED


def harness(name, sign, seen, otherwise):
    """Its answer depends on whether the sign is in its prompt."""
    code = f"import sys; print({fenced(seen)!r} if {sign!r} in sys.stdin.read() else {fenced(otherwise)!r})"
    return f"[harnesses.{name}]\ncommand = {json.dumps([sys.executable, '-ISc', code])}\n"


@pytest.fixture
def alpha(alpha):
    again = verdict("iterate", True, False, agents=["hello"], summary="Mind your manners.")
    strict = harness("strict", "\n+please", verdict("accept", True, True), again)
    alpha.configure(SCRIPTED + harness("planner", "allowed_paths", PLAN, SPEC) + strict)
    alpha("harnesses")  # which has the host offer them
    yield alpha
    alpha.configure(SCRIPTED)


def test_from_a_goal_through_both_approvals_and_a_raised_limit_to_the_evidence(browse, alpha):
    project, page = alpha.json("link")["id"], browse(alpha)
    page.goto(f"/new?project={project}")
    page.get_by_label("Request", exact=True).fill("Greet the visitor")
    page.get_by_label("Supervise").check()
    page.get_by_label("Verifier", exact=True).select_option("strict")
    page.locator("summary", has_text="Limits").click()
    page.get_by_label("Iterations, whole work").fill("1")
    press(page, "Propose a split…")
    page.get_by_label("Planner", exact=True).select_option("planner")
    page.get_by_label("The planned agents run with").select_option("scripted")
    page.get_by_label("Write a spec first").check()
    press(page, "Start the planner")

    expect(page.get_by_role("main")).to_contain_text("It is polite")
    press(page, "Edit")
    page.get_by_label("Acceptance criteria").fill("- There is a greeting\n2. It is polite")  # as pasted
    press(page, "Save as a new revision")
    press(page, "Approve the spec")
    page.get_by_role("heading", name="Plan, revision 3").wait_for()
    press(page, "Edit")
    hello = page.get_by_role("group", name="Agent hello")
    hello.get_by_label("Brief").fill("if [ -e greeting ]; then echo please >> greeting; else echo hi > greeting; fi")
    hello.get_by_text("Persona, permission and bounds").click()
    hello.get_by_label("Allowed paths").fill("greeting\nnotes.md")
    press(page, "Save as a new revision")
    expect(page.get_by_role("list", name="Overlapping bounds")).to_contain_text("hello and docs")
    assert faults(page, "plan") == []
    page.get_by_label("Compare with").select_option("3")
    expect(page.locator(".removed", has_text="echo")).to_have_text("-echo hello >> greeting")
    press(page, "Approve the plan…")
    expect(page.get_by_role("dialog")).to_contain_text("strict on alpha")
    press(page, "Approve and start the agents")

    criteria = page.get_by_role("list", name="Acceptance criteria").get_by_role("listitem")
    expect(criteria).to_have_text(["metThere is a greeting", "not metIt is polite"])
    press(page, "Limits")
    expect(page.get_by_role("group", name="Limits")).to_contain_text("Dollarsspent: unknown")
    page.get_by_label("Tokens, whole work").fill("0")
    press(page, "Save the limits")
    expect(page.get_by_role("alert")).to_contain_text("To lift it, empty the field")
    press(page, "Close")
    assert "--iterations N" in alpha("status").stdout
    assert "deletes" not in alpha("close", expect=1).stderr
    page.get_by_role("link", name="Attention").click()
    press(page, "Raise the limit…")
    press(page, "Go on")
    page.get_by_role("article", name="A result awaits review").get_by_role("link", name="Greet the visitor").click()
    expect(criteria).to_have_text(["metThere is a greeting", "metIt is polite"])
    page.get_by_role("navigation", name="This work").get_by_role("link", name="Agents").click()
    press(page, "prompt")
    expect(page.get_by_role("region", name="Prompt")).to_contain_text("Mind your manners.")
    assert faults(page, "iteration") == []
    press(page, "Earlier")
    page.get_by_role("heading", name="Iteration 1").wait_for()
    press(page, "diff")
    expect(page.get_by_role("region", name="Diff")).to_contain_text("+hi")

    with page.expect_download() as download:
        choose(page, page, "this work", "Download the evidence")
    alpha("evidence", "--verify", str(download.value.path()))
    with page.expect_popup() as evidence:
        page.get_by_role("link", name="Evidence").click()
    expect(evidence.value.locator("body")).to_contain_text("It is polite")
    evidence.value.close()

    alpha("apply")
    page.reload()
    choose(page, page, "this work", "Close…")
    expect(page.get_by_role("dialog")).to_contain_text("download its evidence first")
    press(page, "Close the work")
    expect(page.get_by_role("main")).to_contain_text("closed")
