"""Failures, Stop, Start Again and conflicts."""

import socket
import sys
from pathlib import Path
from unittest.mock import ANY

import pytest

from tests.rig.machines import agent, named, processes_in
from tests.rig.repos import write


def setting(line):
    return f"sed 's/^two.*/&{line}/' app.txt > new; mv new app.txt"


def test_waiters_name_a_failed_dependency_and_the_chain_picks_up_from_its_files(alpha):
    work = alpha.run(
        agent("api", "echo $PLAIT_ATTEMPT >> tries; echo it broke >&2; test $PLAIT_ATTEMPT = 2"),
        agent("tests", "cp tries seen", ["api"]),
        agent("docs", "touch docs", ["tests"]),
        expect=1,
    )
    api, tests, docs, integration = work["agents"]
    assert (api["status"], api["reason"], api["error"].strip()) == ("failed", "exited with status 1", "it broke")
    assert (tests["status"], tests["attempt"], tests["waiting_on"], tests["reason"]) == (
        "waiting",
        0,
        ["api"],
        "api failed",
    )
    assert (docs["waiting_on"], docs["reason"], integration["reason"]) == (["tests"], "api failed", "api failed")
    assert [entry["command"] for entry in alpha.json("attention")] == [f"plait start {work['id']}/api"]
    assert "no combined result" in alpha("apply", expect=1).stderr

    alpha("start", api["id"])

    assert alpha.files(alpha.json("wait"))["seen"] == "1\n2"
    assert alpha.json("attention") == []


def test_start_again_can_start_afresh(alpha):
    alpha.run(agent("api", "echo $PLAIT_ATTEMPT >> tries; test $PLAIT_ATTEMPT = 2"), expect=1)
    alpha("start", "api", "--fresh")
    assert alpha.files(alpha.json("wait"))["tries"] == "2"
    assert "+1" in alpha("diff", "--agent", "api", "--attempt", "1").stdout


def test_running_a_finished_agent_again_outdates_all_that_was_built_on_it(alpha, gate):
    hold = gate()
    first = alpha.run(
        agent("api", f"echo $PLAIT_ATTEMPT > version; test $PLAIT_ATTEMPT = 1 || {{ {hold}; }}"),
        agent("tests", "cp version tested", ["api"]),
        agent("review", "cat tested", ["tests"], "review"),
        agent("other", "touch other"),
    )
    alpha("start", "api")
    hold.reached()

    work = alpha.work(first)
    assert [a["name"] for a in work["agents"] if a["stale"]] == ["tests", "review"]
    assert (work["result"]["status"], work["result"]["commit"]) == ("waiting", None)
    alpha("apply", expect=1)
    assert "already" in alpha("start", "api", expect=1).stderr
    hold.open()

    work = alpha.json("wait")
    assert [a["attempt"] for a in work["agents"][:4]] == [2, 2, 2, 1]
    assert (alpha.files(work)["tested"], alpha("report", "review").stdout) == ("2", "2\n")


def test_stop_ends_stubborn_grandchildren_before_the_last_snapshot(alpha, gate, tmp_path):
    (stubborn := tmp_path / "stubborn.py").write_text(
        "import os, signal, socket, time\n"
        "os.setsid(); signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        "server = socket.create_server(('127.0.0.1', 0))\n"
        f"open('{tmp_path}/who', 'w').write(str(server.getsockname()[1]))\n"
        "while True:\n"
        f"    for name in ('ticks', '{tmp_path}/ticks'): open(name, 'a').write('.')\n"
        "    time.sleep(0.01)\n"
    )
    hold = gate()
    script = f"({sys.executable} {stubborn} &); until [ -s {tmp_path}/ticks ]; do sleep 0.01; done; {hold}"
    work = alpha.start(agent("api", script), agent("tests", "true", ["api"]))
    hold.reached()

    assert alpha.json("stop", "api")["status"] == "stopped"

    assert not processes_in(alpha.home.host.copies(work["project"]))
    socket.create_server(("127.0.0.1", int((tmp_path / "who").read_text()))).close()
    assert alpha("diff", "--agent", "api").stdout.count(".") >= len((tmp_path / "ticks").read_text())
    assert named(alpha.json("wait", work["id"], expect=1), "tests")["reason"] == "api was stopped"


def test_a_waiting_agent_can_be_stopped_and_started(alpha, gate):
    hold = gate()
    alpha.start(agent("api", f"{hold}"), agent("tests", "touch t", ["api"]))
    alpha("stop", "tests")
    hold.open()
    assert named(alpha.json("wait", expect=1), "tests")["attempt"] == 0
    alpha("start", "tests")
    assert "t" in alpha.files(alpha.json("wait"))


def test_an_agent_that_ends_in_the_middle_of_a_merge_needs_attention(alpha):
    git = "git -c user.name=a -c user.email=a@example.invalid"
    script = (
        "case $PLAIT_ATTEMPT in 2) exit;; 3) grep -A3 'conflict markers' | grep app.txt; "
        "echo merged > app.txt; exit;; esac; "
        f"{git} checkout -qb one; echo 1 > app.txt; {git} commit -qam 1; {git} checkout -qb two HEAD^; "
        f"echo 2 > app.txt; {git} commit -qam 2; {git} merge one || true"
    )
    work = alpha.run(
        agent("merger", script),
        agent("next", "true", ["merger"]),
        agent("fixture", "printf '<<<<<<< a\\n=======\\n>>>>>>> b\\n' > markers"),
        expect=1,
    )
    assert [a["status"] for a in work["agents"][:3]] == ["failed", "waiting", "finished"]
    assert "middle of a merge" in named(work, "merger")["reason"]
    assert "app.txt" in named(work, "merger")["error"]
    assert "+<<<<<<<" in alpha("diff", "--agent", "merger").stdout

    alpha("start", "merger")
    assert "middle of a merge" in named(alpha.json("wait", expect=1), "merger")["reason"]
    alpha("start", "merger")
    assert alpha.files(alpha.json("wait"))["app.txt"] == "merged"


@pytest.fixture
def conflict(alpha):
    return alpha.run(
        agent("api", setting("-api")),
        agent("ui", setting("-ui")),
        agent("ui-tests", "cp app.txt tested", ["ui"], "test"),
        agent("docs", "touch docs", responsibility="docs"),
        expect=3,
    )


def test_integration_stops_at_the_first_conflict_and_says_who_which_files_and_which_lines(alpha, conflict):
    assert (conflict["result"]["status"], conflict["result"]["combined"]) == ("conflict", ["api"])
    assert conflict["result"]["conflict"] == {
        "agent": "ui",
        "against": ["api"],
        "count": 1,
        "id": ANY,
        "in_lock_files": False,
        "paths": ["app.txt"],
        "files": [{"path": "app.txt", "kind": "text", "lines": [[2, 6]]}],
    }
    assert "ui conflicts with api in 1 file.\n  app.txt: lines 2-6" in alpha("status").stdout
    assert "--by-hand" in alpha("resolve", expect=3).stderr
    assert alpha.json("attention")[0]["kind"] == "conflict"


def test_leaving_a_writer_out_reruns_what_was_built_on_it(alpha, conflict):
    work = alpha.json("resolve", "--skip", "ui")
    assert work["result"]["combined"] == ["api", "ui-tests", "docs"]
    files = alpha.files(work)
    assert (files["app.txt"], files["tested"]) == ("one\ntwo-api\nthree", "one\ntwo\nthree")


def test_another_order_is_taken_unless_it_breaks_a_dependency(alpha, conflict):
    assert "ui-tests must come after ui" in alpha("resolve", "--order", "ui-tests,ui,api,docs", expect=2).stderr
    assert "every writer once" in alpha("resolve", "--order", "ui,api", expect=2).stderr
    result = alpha.json("resolve", "--order", "docs, ui, ui-tests, api", expect=3)["result"]
    assert (result["combined"], result["conflict"]["agent"]) == (["docs", "ui", "ui-tests"], "api")


def test_a_writer_can_redo_its_change_on_top_of_the_combination(alpha, conflict):
    work = alpha.json("resolve", "--redo", "ui")
    files = alpha.files(work)
    assert files["app.txt"] == files["tested"] == "one\ntwo-api-ui\nthree"
    assert [a["attempt"] for a in work["agents"][:4]] == [1, 2, 2, 1]


def test_a_resolution_by_hand_survives_a_restart_and_serves_when_the_conflict_returns(pair):
    alpha, beta = pair
    first = alpha.run(
        agent("api", "echo api > id; echo $PLAIT_ATTEMPT > version"),
        agent("ui", "echo ui > id", host="beta"),
        agent("docs", "touch docs"),
        expect=3,
    )
    folder = Path(beta.json("resolve", "--by-hand", expect=3)["path"])
    assert "id" in beta("resolve", "--by-hand", "--done", expect=1).stderr
    write(folder, {"id": "both\n"})
    for each in (beta, alpha):
        each("down")
    alpha("up")

    assert beta.json("resolve", "--by-hand", "--done")["result"]["combined"] == ["api", "ui", "docs"]

    alpha("down")
    alpha("start", f"{first['id']}/api")
    files = alpha.files(alpha.json("wait"))
    assert (files["id"], files["version"], "docs" in files) == ("both", "2", True)


def test_when_its_dependencies_conflict_an_agent_does_not_start_until_they_are_settled(alpha, beta):
    work = alpha.run(
        agent("b", setting("-b")),
        agent("c", setting("-c"), host="beta"),
        agent("d", setting("-d"), ["b", "c"], host="beta"),
        expect=3,
    )
    d = named(work, "d")
    assert (d["status"], d["attempt"], d["reason"]) == ("waiting", 0, "c conflicts with b")
    write(Path(alpha.json("resolve", "--by-hand", expect=3)["path"]), {"app.txt": "one\ntwo-bc\nthree\n"})
    assert alpha.files(alpha.json("resolve", "--done"))["app.txt"] == "one\ntwo-bc-d\nthree"


def test_odd_file_names_are_readable_and_inert_in_a_conflict(alpha, beta):
    script = "echo $PLAIT_AGENT > \"$(printf -- '-é *\\n\\033[2J\\377')\""
    work = alpha.run(agent("a", script), agent("b", script, host="beta"), expect=3)
    assert work["result"]["conflict"]["paths"] == ["-é *\n\x1b[2J\\xff"]
    assert "  -é *\\n\\x1b[2J\\xff: lines 1-5" in alpha("status").stdout


def test_a_resolution_in_progress_outlasts_another_writer_finishing(alpha, gate):
    hold = gate()
    work = alpha.start(
        agent("slow", f"{hold}; touch slow"),
        agent("b", setting("-b")),
        agent("c", setting("-c")),
        agent("review", "true", ["b", "c"], "review"),
    )
    alpha.until(work, "integration", status="needs_input")
    folder = alpha.json("resolve", "--by-hand", expect=3)["path"]
    write(Path(folder), {"app.txt": "both\n"})
    hold.open()
    alpha("wait", expect=3)
    assert alpha.json("resolve", "--by-hand", expect=3)["path"] == folder
    assert "by hand" in alpha("discard", expect=3).stderr
    assert alpha.files(alpha.json("resolve", "--done")).items() >= {"app.txt": "both", "slow": ""}.items()


def test_a_failed_reader_can_be_left_out_but_the_last_writer_cannot(alpha):
    alpha.run(agent("study", "false", responsibility="research"), agent("api", "touch api", ["study"]), expect=1)
    assert "last writer" in alpha("resolve", "--skip", "api", expect=1).stderr
    assert alpha.json("resolve", "--skip", "study")["result"]["files"] == 1
