"""Drafts, presets, attachments and webhooks, through the command."""

import httpx2

from tests.rig.machines import agent, eventually
from tests.rig.receiver import receiver

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
# Copies each file that its prompt names, and tries to change it.
LOOK = (
    """grep '^/.*/attachments/' | sort -u | while read -r f; do cp "$f" "./${f##*/f??????????-}"; ! touch "$f"; done"""
)
SCRIPTED = {"harness": "scripted"}


def test_a_draft_runs_once_and_its_files_reach_another_host_also_after_a_move(alpha, beta, gate, tmp_path):
    project, hold = alpha.json("link")["id"], gate()
    note = alpha.api.call("POST", f"/api/projects/{project}/attachments", b"note", name="../../a note`.txt")
    script = f'if [ "$PLAIT_ATTEMPT" = 1 ]; then {hold}; fi; {LOOK}; cksum < big.png > big.sum; rm big.png'
    body = {"project": project, "request": "Look", "agents": [agent("a", script, host="alpha", **SCRIPTED)]}
    draft = alpha.api.post("/api/drafts", body | {"attachments": [note["id"]]})
    assert draft["id"] in alpha("drafts").stdout
    (big := tmp_path / "big.png").write_bytes(PNG + bytes(5 << 20))

    work = alpha.json("run", "--draft", draft["id"], "--attach", big, "--yes", "--detach")
    assert [(each["name"], each["image"]) for each in work["attachments"]] == [(note["name"], False), ("big.png", True)]
    hold.reached()
    alpha.until(work, "a", status="running")
    alpha("move", "a", "beta")
    files = alpha.files(alpha.json("wait"))
    assert (files[".._.._a_note_.txt"], files["big.sum"].split()[1]) == ("note", str(big.stat().st_size))
    assert "There is no draft" in alpha("run", "--draft", draft["id"], "--yes", expect=2).stderr

    headers = {"Authorization": f"Bearer {alpha.home.sign_in.token}"}
    with httpx2.Client(base_url=alpha.api.url, headers=headers, trust_env=False) as client:
        served = [client.get(f"/api/attachments/{each['id']}").headers for each in work["attachments"]]
    kinds = [(each["content-type"], each["content-disposition"].partition(";")[0]) for each in served]
    assert kinds == [("application/octet-stream", "attachment"), ("image/png", "inline")]


def test_a_saved_preset_runs_and_a_webhook_hears_of_its_failure_without_any_code(alpha):
    split = alpha.team_file([agent("a", "echo can$((1))ary >&2; exit 1", **SCRIPTED)])
    assert "built in" in alpha("preset", "save", "solo", "--team", split, expect=1).stderr
    alpha("preset", "save", "Mine", "--team", split)
    assert alpha("preset", "list").stdout.splitlines()[-1].split() == ["Mine", "saved", "a"]
    with receiver() as hook:
        id = alpha.json("webhook", "add", hook.url)["id"]
        work = alpha.json("run", "Break it", "--preset", "mine", "--yes", expect=1)
        message = eventually(lambda: next((each for each in hook.got if work["id"] in each.body.decode()), None))
        alpha("webhook", "test", id)
        assert "delivered" in alpha("webhook", "list").stdout
        alpha("webhook", "remove", id)
    expected = {"kind": "failed", "agent": "a", "request": "Break it", "url": f"{alpha.api.url}/works/{work['id']}"}
    assert message.json["data"].items() >= expected.items()
    assert b"can1ary" not in message.body
    alpha("preset", "remove", "mine")
