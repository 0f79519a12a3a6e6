"""Work that travels between hosts, sealed."""

import base64
import shutil
import subprocess
import sys
import zlib
from dataclasses import replace

import psutil
import pytest

from plait_proto.wire import JoinCode
from tests.rig.machines import agent, eventually, named
from tests.rig.repos import commit, git, write

GIT = "git -c user.name=a -c user.email=a@example.invalid"


def packages(machine):
    return [path for path in (machine.home.coordinator / "packages").iterdir() if not path.suffix]


def test_in_a_diamond_across_two_hosts_the_last_agent_starts_once_with_each_change_once(alpha, beta, tmp_path):
    work = alpha.run(
        agent("a", "echo a >> app.txt", host="alpha"),
        agent("b", "echo b > b", ["a"], host="beta"),
        agent("c", "echo c > c", ["a"], host="alpha"),
        agent("d", f"echo d >> {tmp_path}/starts; cat app.txt b c > d", ["b", "c"], host="beta"),
    )
    assert [a["host"] for a in work["agents"][:4]] == ["alpha", "beta", "alpha", "beta"]
    assert (tmp_path / "starts").read_text() == "d\n"
    assert alpha.files(work)["d"] == beta.files(work)["d"] == "one\ntwo\nthree\na\nb\nc"


def test_the_final_files_arrive_exactly_whatever_the_agent_did_with_git(alpha, beta, tmp_path):
    commit(
        alpha.cwd, {".gitignore": "kept\n", "kept": "k", "gone": "g", "old": "o", "turned": "t", "crlf": "a\r\nb\r\n"}
    )
    make = (
        f"git checkout -qb side; echo 1 > committed; git add .; {GIT} commit -qm 1; {GIT} commit -q --amend -m 2; "
        "git checkout -q --detach; echo 2 > staged; git add staged; echo 3 >> staged; echo x > run; chmod +x run; "
        "ln -s nowhere dangling; ln -s /etc outward; rm gone; mv old new; rm turned; mkdir turned; : > turned/empty; "
        "printf '\\0\\1' > binary; printf 'A\\r\\nb\\r\\n' > crlf; echo n > \"$(printf -- '-a b\\n*\\377')\"; "
        "git init -q nested; echo n > nested/file; "
    )
    describe = 'echo "$0" $(ls -ld "$0" | head -c 4) $(readlink "$0" || cksum < "$0")'
    listing = f"find . -name .git -prune -o ! -type d -exec sh -c '{describe}' {{}} ';' | LC_ALL=C sort"
    alpha.run(
        agent("maker", f"{make}{listing} > {tmp_path}/made", host="alpha"),
        agent("receiver", f"{listing} > {tmp_path}/received", ["maker"], host="beta"),
    )
    assert (tmp_path / "received").read_bytes() == (tmp_path / "made").read_bytes()
    assert b"./nested/file" in (tmp_path / "received").read_bytes()
    patch = alpha("diff", text=False).stdout
    subprocess.run(["git", "apply", "--check"], cwd=alpha.cwd, input=patch, check=True, capture_output=True)


def test_line_endings_survive_a_host_that_converts_them(pair):
    alpha, beta = pair
    write(beta.folder, {".gitconfig": "[core]\nautocrlf = true\n"})
    commit(alpha.cwd, {"crlf": "1\r\n2\r\n3\r\n4\r\n5\r\n", "lf": "untouched\n"})
    edit = "sed 's/{}/x/' crlf > new; mv new crlf; git add -A"
    work = alpha.run(agent("a", edit.format(1), host="alpha"), agent("b", edit.format(5), host="beta"))
    assert (work["result"]["files"], alpha.files(work)["crlf"]) == (1, "x\r\n2\r\n3\r\n4\r\nx\r")


def test_every_attempt_starts_from_the_unpushed_commit_that_was_shown(alpha, beta, gate):
    git(alpha.cwd, "checkout", "-qb", "feature")
    base = commit(alpha.cwd, {"unpushed": "shown"})
    hold = gate()
    late = "cp unpushed seen; test $PLAIT_ATTEMPT = 2"
    work = alpha.start(agent("first", f"{hold}"), agent("late", late, ["first"], host="beta"))
    hold.reached()
    commit(alpha.cwd, {"unpushed": "moved"})
    hold.open()
    alpha("wait", expect=1)
    alpha("start", "late", "--fresh")

    assert (work["base"], alpha.files(alpha.json("wait"))["seen"]) == (base, "shown")
    assert git(beta.cwd, "cat-file", "-t", base, check=False) == ""


@pytest.mark.parametrize("options", [["--depth=1"], ["--filter=blob:none"]])
def test_a_shallow_or_partial_source_supplies_a_host_that_lacks_the_base(alpha, beta, options):
    git(alpha.cwd, "config", "uploadpack.allowFilter", "true")
    for version in "123":
        commit(alpha.cwd, {"version": version})
    alpha.clone(alpha.cwd, *options)
    git(alpha.cwd, "checkout", "-qb", "feature")
    work = alpha.run(agent("a", "cp version a", host="beta", harness="scripted"), agent("b", "cp version b"))
    assert alpha.files(work).items() >= {"a": "3", "b": "3"}.items()


def test_a_base_that_no_host_has_is_no_conflict_and_gets_its_remedy(alpha, beta):
    body = {"project": alpha.json("link")["id"], "request": "x", "base": "1" * 40, "preset": "solo"}
    work = alpha.json("wait", alpha.api.post("/api/works", body)["id"], expect=1)
    assert "no host has the base commit 111111111111: fetch it" in work["agents"][0]["reason"]


def test_secrets_reach_no_checkpoint_and_no_other_host(alpha, beta):
    write(alpha.cwd, {".git/info/exclude": "private.cfg\n"})
    script = (
        "c=CANARY; c=$c-7f3; echo $c > .env; echo $c > private.cfg; echo KEY= > .env.example; "
        f"echo $c > leaked; git add leaked; {GIT} commit -qm 1; git rm -q leaked; {GIT} commit -qm 2"
    )
    work = alpha.run(agent("a", script), agent("b", "test -e .env.example; test ! -e .env", ["a"], host="beta"))
    assert {entry["path"] for entry in named(work, "a")["omissions"]} == {".env", "private.cfg"}
    assert ".env: " in alpha("status").stdout
    alpha("apply")
    for repository in (alpha.cwd, *(each.home.host.store(work["project"]) for each in (alpha, beta))):
        assert "CANARY-7f3" not in git(repository, "cat-file", "--batch-all-objects", "--batch")


def test_no_code_path_or_transcript_rests_on_the_coordinator(machine):
    server, alpha, beta = machine("server"), machine("alpha"), machine("beta")
    with server.serving() as serving:
        alpha.join(server)
        beta.join(server)
        beta.clone(alpha.project())
        commit(alpha.cwd, {"canary-base-path": "canary-base-content"})
        # People's words are stored, so the briefs only spell the canaries out when they run.
        say = "c=can; c=${c}ary; echo $c-$PLAIT_AGENT > $c-path; echo $c-output; echo $c-error >&2; echo 1 > .env.$c"
        work = alpha.run(
            agent("a", say, host="alpha"), agent("b", say, host="beta"), agent("c", f"{say}; false"), expect=1
        )
        work = alpha.json("resolve", "--skip", "c", expect=3)
        assert work["result"]["conflict"]["paths"] == ["canary-path"]
        assert "canary-error" in server("logs", f"{work['id']}/c").stdout
        eventually(lambda: not packages(server))
        beta("down")
        alpha.run(agent("d", say))
        eventually(lambda: packages(server))
        listed = server.api.get("/api/works"), server.api.get("/api/events"), server.api.get("/api/attention")
        stored = b"".join(path.read_bytes() for path in server.home.path.rglob("*") if path.is_file())
        assert not server.home.host.root.exists()
        alpha("down")
        assert "No host that holds this is online" in server("logs", f"{work['id']}/a", expect=1).stderr
        assert server.json("status", work["id"])["result"]["conflict"].items() >= {"count": 1, "paths": None}.items()
        serving.terminate()
        stored += serving.stdout.read() + repr(listed).encode()
    assert b"Do it" in stored
    for form in (
        b"canary",
        b"canary".hex().encode(),
        base64.b64encode(b"canary"),
        b"PACK",
        zlib.compress(b"canary-d\n"),
    ):
        assert form not in stored


@pytest.mark.parametrize("mishap", ["truncated", "flipped", "swapped", "expired", "keys lost"])
def test_a_package_that_cannot_be_opened_is_sealed_again_without_rerunning_the_agent(pair, mishap, tmp_path):
    alpha, beta = pair
    alpha.run(agent("warm", "true", host="beta"))
    eventually(lambda: not packages(alpha))
    beta("down")
    work = alpha.start(agent("a", f"echo run >> {tmp_path}/runs; echo a > a"), agent("b", "cp a b", ["a"], host="beta"))
    alpha.until(work, "b", reason="beta is offline")
    waiting = eventually(lambda: len(found := packages(alpha)) == 3 and found)
    contents = [path.read_bytes() for path in waiting]
    for path, content, other in zip(waiting, contents, contents[1:] + contents[:1], strict=True):
        damaged = {"truncated": content[:-9], "flipped": content[:-1] + bytes([content[-1] ^ 1]), "swapped": other}
        path.write_bytes(damaged.get(mishap, content))
        if mishap == "expired":
            path.unlink()
    if mishap == "keys lost":
        shutil.rmtree(beta.home.host.keys)

    beta("up")

    assert alpha.files(alpha.json("wait"))["b"] == "a"
    assert (tmp_path / "runs").read_text() == "run\n"
    assert "did not get through" in (beta.home.host.root / "log").read_text()
    eventually(lambda: not packages(alpha))


def test_a_package_waits_for_a_sleeping_receiver_and_a_row_names_the_sender_that_it_waits_for(machine):
    server, alpha, beta = machine("server"), machine("alpha"), machine("beta")
    server("up", "--name", "server")
    alpha.join(server)
    beta.join(server)
    beta.clone(alpha.project())
    eventually(lambda: len(list(beta.home.host.keys.glob("[!.]*"))) == 64)
    alpha.run(agent("warm", "true", host="beta"))
    eventually(lambda: not packages(server))
    beta("down")
    commit(alpha.cwd, {"unpushed": "u"})
    kept = alpha.start(agent("a", "touch a"), agent("b", "cp unpushed b; test -e a", ["a"], host="beta"))
    eventually(lambda: len(packages(server)) == 3)
    lost = alpha.start(agent("a", "touch a"), agent("b", "test -e a", ["a"], host="beta"))
    eventually(lambda: len(packages(server)) == 6)
    alpha("down")
    for path in packages(server):
        if path.name.startswith(lost["id"]):
            path.unlink()

    beta("up")

    assert beta.files(beta.json("wait", kept["id"]))["b"] == "u"
    eventually(lambda: "from alpha, which is offline" in (named(beta.work(lost), "b")["reason"] or ""))
    alpha("up")
    assert named(beta.json("wait", lost["id"]), "a")["attempt"] == 1


def test_a_200_mb_change_passes_in_constant_memory(pair):
    alpha, beta = pair
    alpha.run(agent("warm", "touch w"), agent("up", "true", ["warm"], host="beta"))
    daemons = [psutil.Process(pid) for pid in (alpha.pid("coordinator"), alpha.pid(), beta.pid())]
    before, growth = [daemon.memory_info().rss for daemon in daemons], []
    work = alpha.start(
        agent("big", "head -c 200000000 /dev/urandom > big; cksum < big > sum", host="alpha"),
        agent("check", 'test "$(cksum < big)" = "$(cat sum)"', ["big"], host="beta"),
    )

    def done():
        growth.extend(daemon.memory_info().rss - start for daemon, start in zip(daemons, before, strict=True))
        return alpha.work(work)["status"] != "running"

    eventually(done, 240)
    assert alpha.work(work)["status"] == "combined"
    assert max(growth) < 60e6


def test_a_join_code_works_once_and_only_with_the_coordinator_that_made_it(shared, machine):
    gamma, delta = machine("gamma"), machine("delta")
    invitation = shared[0]("host", "invite")
    assert "only on this machine" in invitation.stderr
    code = invitation.stdout.split()[3]
    forged = replace(JoinCode.parse(code), authority="0" * 64)
    assert "fingerprint differs" in gamma("host", "join", forged, expect=1).stderr
    assert "named 'Beta' already" in gamma("host", "join", code, "--name", "Beta", expect=2).stderr
    gamma("host", "join", code, "--name", "gamma")
    assert "used already" in delta("host", "join", code, "--name", "delta", expect=2).stderr
    assert gamma.json("up")["url"] == shared[0].home.sign_in.url
    assert not gamma.home.coordinator.exists()
    assert delta.home.sign_in is None


def test_joining_from_a_home_in_use_needs_a_confirmation_and_deletes_nothing(shared, machine):
    lone = machine("lone")
    lone.project()
    work = lone.run(agent("a", "touch a; echo report"))
    code = shared[0].json("host", "invite")["code"]
    lone("host", "join", code, "--name", "lone", expect=3)
    lone("host", "join", code, "--name", "lone", "--yes")
    assert list(lone.home.path.glob(f"before-*/host/works/{work['id']}"))
    assert lone.run(agent("b", "touch b"))["agents"][0]["host"] == "lone"


def test_a_result_is_brought_to_a_host_that_is_no_keeper(alpha, beta):

    other = alpha.project()
    work = alpha.run(agent("a", "touch a"))
    assert work["keepers"] == ["alpha"]
    git(beta.folder, "clone", "-q", other, late := beta.folder / other.name)
    beta("apply", cwd=late)
    assert (late / "a").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a second loopback address by default")
def test_a_coordinator_with_an_address_speaks_only_tls_and_keeps_its_ports(machine):
    alpha, beta = machine("alpha"), machine("beta")
    plain = alpha.json("up", "--name", "alpha")
    secure = alpha.json("up", "--address", "127.0.0.2")
    assert (secure["url"], secure["token"]) == (plain["url"].replace("http:", "https:"), plain["token"])
    beta.join(alpha)
    assert beta.home.sign_in.url.startswith("https://127.0.0.2:")
    beta.clone(alpha.project())
    assert alpha.run(agent("a", "touch a", host="beta"))["result"]["files"] == 1


def test_a_whole_work_runs_on_postgresql(machine, postgres_url):
    alpha = machine("alpha")
    alpha.project()
    with alpha.serving("--database", postgres_url) as serving:
        work = alpha.run(agent("a", "touch a"), agent("b", "cp a b", ["a"]))
        alpha("down")
        assert (work["result"]["files"], serving.wait()) == (2, 0)
    assert not (alpha.home.coordinator / "plait.db").exists()
