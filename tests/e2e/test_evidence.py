"""Evidence of works that scripted agents did."""

import json

from plait_proto.evidence import file
from tests.e2e.test_planning import PLAN, answering, fenced, verdict
from tests.rig.machines import SCRIPTED, agent
from tests.rig.repos import git, write

TOKEN = "ghp_" + "a1" * 18


def test_a_result_with_a_resolution_a_formatter_and_uncommitted_edits_is_rebuilt_offline(alpha, beta, machine):
    write(alpha.cwd, {".git/info/exclude": ".env\n", ".env": "PASSWORD=hunter2hunter2\n", "draft": "mine\n"})
    write(alpha.cwd, {"plait.toml": 'format = "echo tidy >> app.txt"\nchecks = ["false"]\nlocal_files = [".env"]\n'})
    writers = agent("a", "echo a > app.txt; cat .env; echo NOI''SE >&2"), agent("b", "echo b > app.txt", host="beta")
    work = alpha.run(*writers, request=f"Use {TOKEN}", flags=["--include-uncommitted"], expect=3)
    assert "There is no combined result" in alpha("evidence").stdout
    assert alpha.json("evidence", "--verify", f"{work['id']}.evidence")["rebuilding"] == "no_result"
    how = {"conflict": work["result"]["conflict"]["id"], "files": [{"path": "app.txt", "take": "text", "text": "ab\n"}]}
    alpha.api.post(f"/api/works/{work['id']}/conflict", how)
    work = alpha.json("wait", expect=1)
    alpha("approve"), alpha("accept", "--override", "It always fails")

    written = beta.json("evidence", "--output", path := beta.cwd.with_suffix(".evidence"))

    content = path.read_text()
    assert all(secret not in content for secret in (TOKEN, "hunter2", "NOISE"))
    record = file.read(path.read_bytes()).record
    assert [(a.name, a.brief in t.prompt.text) for a, t in record.attempts()] == [("a", True), ("b", True)]
    assert [each.kind.removeprefix("command.") for each in record.decisions][-3:] == ["resolve", "approve", "accept"]
    assert (record.work.acceptance.override, record.work.acceptance.overridden) == ("It always fails", ["false fails"])
    assert written["signer"] in [host["fingerprint"] for host in alpha.json("hosts")]
    auditor, before = machine("auditor"), git(beta.cwd, "count-objects", "-v")
    found = auditor.json("evidence", "--verify", path, "--signer", written["signer"], cwd=beta.cwd)
    assert (found["rebuilt"], found["signer_checked"], found["commit"]) == (True, True, work["result"]["commit"])
    assert "formatter" in found["checked"][-1]
    assert (git(beta.cwd, "count-objects", "-v"), list(auditor.home.path.iterdir())) == (before, [auditor.home.config])
    alpha("discard", "--yes")
    assert "was discarded, and its hosts have deleted" in alpha("evidence", expect=1).stderr


def test_a_plan_and_its_iterations_are_recorded_shown_and_rebuilt(alpha):
    answering(alpha, planner=[fenced(PLAN)], strict=[fenced(verdict("iterate", False, summary="<b>Louder</b>"))])
    try:
        roles = "--planner", "planner", "--harness", "scripted", "--verifier", "strict", "--max-iterations", "2"
        id = alpha.json("plan", "Greet", *roles)["id"]
        edited = [agent("hello", "echo hi >> greeting"), agent("docs", "echo docs >> notes.md")]
        alpha("revise", id, "--file", alpha.team_file(edited))
        alpha("run", "--draft", id, "--yes", expect=3)
    finally:
        alpha.configure(SCRIPTED)

    alpha("evidence", id, "--output", "record")

    record = file.read((alpha.cwd / "record").read_bytes()).record
    briefs = [(json.loads(r.content.text)["agents"][0]["brief"], bool(r.approved_by)) for r in record.revisions]
    assert briefs == [("echo hello >> greeting", False), ("echo hi >> greeting", True)]
    said = alpha("evidence", "--verify", "record", "--output", "page.html").stdout
    assert "The verifier sent it back in its run 2, with 0 of 1 criteria met" in said
    assert "signer is unchecked" in said and "through 2 rounds" in said
    served = b"".join(alpha.api.stream(f"/api/works/{id}/evidence/page")).decode()
    assert all("&lt;b&gt;Louder" in page for page in (served, (alpha.cwd / "page.html").read_text()))
